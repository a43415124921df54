"""What `auto` sends where, when rewards come in waves and fits come rarely."""

from collections import Counter

import numpy as np
import pytest

from tests.support.traffic import play

WAVE = {"a": 0.1, "b": 0.1, "c": 0.2}


def assign(api, count):
    return Counter(c["arm"] for _ in range(count // 1000) for c in api.select_many(1000))


def first_wave(api, seed):
    api.create(arms=list(WAVE), seed=seed)
    play(api, WAVE, 1, 3000, np.random.default_rng(seed))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("repeatable")
def test_later_waves_go_to_the_arm_that_the_first_proved(api, clock, seed):
    first_wave(api, seed)
    for _ in range(2):
        clock.skip(hours=20)
        assert assign(api, 20_000)["c"] > 0.99 * 20_000
    assert api.report()["leader"] == "c"


def test_auto_learns_from_the_counts_while_no_fit_runs(api, monkeypatch):
    monkeypatch.setattr("highdraw.bandit.policies.auto.Auto.fit", lambda evidence: None)
    api.create(arms=list(WAVE), seed=1)
    assert play(api, WAVE, 40, 50, np.random.default_rng(1))["c"] > 40


@pytest.mark.parametrize("policy", ["auto", "thompson"])
@pytest.mark.usefixtures("repeatable")
def test_near_zero_orders_do_not_hide_the_arm_that_earns_more(api, policy):
    for seed in range(4):
        rng, name = np.random.default_rng(seed), f"shop{seed}"
        api.create(name, policy=policy, seed=seed, reward={"kind": "revenue", "cap": 500})
        for _ in range(25):
            choices = api.select_many(200, name)
            amounts = {
                "a": lambda r=rng: r.normal(50, 5),
                "b": lambda r=rng: r.normal(100, 10) if r.random() < 0.7 else 0.01,
            }
            buyers = [c for c in choices if rng.random() < 0.2]
            api.reward_many(
                [{"decision": c["decision"], "value": amounts[c["arm"]]()} for c in buyers]
            )
        report = api.report(name)
        assert (report["leader"], report["arms"][1]["mean"]) == ("b", pytest.approx(14, rel=0.15))
        assert report["arms"][1]["impressions"] > 2500
