import statistics

import numpy as np
import pytest

from tests.support.api import refused

RESTAURANTS = {"kind": "gaussian", "sigma": 1, "prior_mean": 0, "prior_sd": 100}


def observe(api, arm, values):
    choices = api.select_many(len(values), eligible=[arm])
    api.reward_many(
        [{"decision": c["decision"], "value": v} for c, v in zip(choices, values, strict=True)]
    )
    return choices


def play(api, means, sd, steps, per_step, seed=0):
    """The arms served, while rewards are drawn around `means`."""
    rng, served = np.random.default_rng(seed), []
    for _ in range(steps):
        choices = api.select_many(per_step)
        served += [choice["arm"] for choice in choices]
        api.reward_many(
            [{"decision": c["decision"], "value": rng.normal(means[c["arm"]], sd)} for c in choices]
        )
    return served


@pytest.mark.both_databases
def test_one_visit_gives_the_conjugate_posterior_and_a_silence_gives_nothing(api):
    api.create(reward=RESTAURANTS)
    observe(api, "a", [5])
    api.select_many(3, eligible=["a"])
    visited, unvisited = api.arms().values()
    assert (visited["impressions"], visited["observations"]) == (4, 1)
    assert (round(visited["mean"], 4), round(visited["sd"], 5)) == (4.9995, 0.99995)
    assert (unvisited["mean"], unvisited["sd"]) == (0, 100)


def test_the_better_restaurant_gets_most_of_a_thousand_visits(api):
    api.create(reward=RESTAURANTS, policy="thompson", seed=1)
    assert play(api, {"a": 5, "b": 6}, 1, 200, 5).count("b") > 900


def test_explore_keeps_the_worse_restaurant_at_half_its_share(api):
    api.create(reward=RESTAURANTS, policy="thompson", seed=1, explore=0.1)
    late = play(api, {"a": 5, "b": 6}, 1, 40, 100)[1000:]
    assert late.count("a") / len(late) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("policy", ["auto", "thompson", "ucb"])
@pytest.mark.parametrize(("base", "unit"), [(1000, 1), (1e9, 1), (-5e-7, 1e-9)])
def test_the_better_arm_wins_at_any_scale_with_nothing_given(api, policy, base, unit):
    api.create(reward={"kind": "gaussian"}, policy=policy, seed=2)
    served = play(api, {"a": base, "b": base + unit}, unit, 40, 10)
    assert "a" in served
    assert served[200:].count("b") > 170


@pytest.mark.both_databases
def test_values_near_a_billion_keep_their_variance(worker, api):
    api.create(arms=["a"], reward={"kind": "gaussian"})
    values = (1e9 + np.random.default_rng(0).normal(size=400)).tolist()
    observe(api, "a", values)
    worker.restart()
    arm = api.arms()["a"]
    assert arm["mean"] == pytest.approx(statistics.mean(values), abs=1e-6)
    assert arm["sd"] == pytest.approx(statistics.stdev(values) / 20, rel=1e-9)


def test_a_corrected_outlier_leaves_no_trace(api):
    api.create(arms=["a"], reward={"kind": "gaussian"})
    outlier, *_ = observe(api, "a", [1e12, 0.001, 0.002])
    refused(api.try_reward(outlier, value=0.003), 409, "conflict", "replace")
    assert api.reward(outlier, value=0.003, replace=True) == "counted"
    arm = api.arms()["a"]
    assert (arm["observations"], arm["mean"]) == (3, 0.002)
    assert arm["sd"] == pytest.approx(0.001 / 3**0.5)


@pytest.mark.parametrize("policy", ["auto", "thompson"])
@pytest.mark.parametrize("values", [[], [7], [7, 7, 7], [0, 0]])
def test_arms_with_few_or_equal_values_are_still_explored(api, policy, values):
    api.create(reward={"kind": "gaussian"}, policy=policy, seed=3)
    for arm in "ab":
        observe(api, arm, values)
    assert {choice["arm"] for choice in api.select_many(60)} == {"a", "b"}
    for arm in (*api.arms().values(), *api.report()["arms"]):
        assert arm["mean"] == (values[0] if values else None)
        assert arm["sd"] > 0 if values else arm["sd"] is None


@pytest.mark.parametrize("policy", ["thompson", "ucb"])
def test_an_unobserved_arm_goes_first_but_not_for_ever(api, policy):
    api.create(reward={"kind": "gaussian"}, policy=policy, seed=3)
    observe(api, "a", [1, 2, 3])
    assert {choice["arm"] for choice in api.select_many(100)} == {"b"}
    assert 60 < [choice["arm"] for choice in api.select_many(200)].count("b") < 140


@pytest.mark.parametrize("fields", [{}, {"value": True}, {"value": None}])
def test_a_gaussian_reward_needs_a_number(api, fields):
    api.create(reward={"kind": "gaussian"})
    refused(api.try_reward(api.select(), **fields), 422, "invalid_request", "value")
