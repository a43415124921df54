from collections import Counter

import numpy as np
import pytest

from highdraw.bandit.merging import most_periods
from tests.support.api import eventually, ok
from tests.support.commands import assert_adds_up
from tests.support.traffic import observe, play


def show(api, arm, impressions, clicks):
    """Returns the decisions that were not clicked."""
    choices = api.select_many(impressions, eligible=[arm])
    api.reward_many([{"decision": choice["decision"]} for choice in choices[:clicks]])
    return choices[clicks:]


def periods(api):
    return ok(api.get("/experiments/ads/history"))["periods"]


@pytest.mark.both_databases
def test_the_report_holds_every_acknowledged_write(api):
    api.create(policy="thompson")
    assert (api.report()["leader"], api.report()["winner"]) == (None, None)
    show(api, "a", 8, 5)
    [unclicked] = show(api, "b", 2, 1)
    a, b = api.report()["arms"]
    assert (a["impressions"], a["successes"], round(a["mean"], 3), round(a["sd"], 3)) == (
        8,
        5,
        0.6,
        0.148,
    )
    rng = np.random.default_rng(0)
    draws = rng.beta([6, 2], [4, 2], (400_000, 2))
    assert a["prob_best"] == pytest.approx((draws.argmax(1) == 0).mean(), abs=0.005)
    assert b["expected_loss"] == pytest.approx((draws.max(1) - draws[:, 1]).mean(), abs=0.002)
    assert a["interval"] == pytest.approx(np.quantile(draws[:, 0], [0.025, 0.975]), abs=0.003)
    api.reward(unclicked)
    assert api.report()["leader"] == "b"


def test_only_arms_that_can_be_served_compete(api):
    api.create()
    observe(api, a=(900, 1000), b=(100, 1000))
    ok(api.patch("/experiments/ads/arms/a", json={"state": "paused"}))
    report = api.report()
    assert (report["leader"], [arm["prob_best"] for arm in report["arms"]]) == ("b", [0, 1])


@pytest.mark.parametrize("counts", [(100, 50_000), (1_000_000, 5_000_000)])
def test_equal_arms_have_equal_chances(api, counts):
    api.create()
    observe(api, a=counts, b=counts)
    report = api.report()
    assert [arm["prob_best"] for arm in report["arms"]] == pytest.approx([0.5, 0.5], abs=0.005)
    assert report["winner"] is None


@pytest.mark.both_databases
def test_an_arm_that_is_behind_on_each_day_does_not_lead(api, clock):
    api.create()
    observe(api, clock.text(days=-10), a=(90, 900), b=(11, 100))
    observe(api, clock.text(days=-9), a=(2, 100), b=(27, 900))
    report = api.report()
    assert (report["leader"], report["winner"]) == ("b", None)


def test_a_barely_tried_arm_does_not_lead_on_the_strength_of_the_default_prior(api):
    api.create(arms=["a", "b", "new"], policy="thompson")
    observe(api, a=(600, 10_000), b=(300, 10_000), new=(1, 7))
    report = api.report()
    assert (report["leader"], report["arms"][2]["mean"]) == ("a", pytest.approx(2 / 9))
    ok(api.patch("/experiments/ads", json={"state": "stopped"}))
    assert api.select()["arm"] == "a"


@pytest.mark.usefixtures("repeatable")
def test_among_many_arms_the_leader_is_the_likeliest_and_no_lucky_start(api):
    rates = {str(i): 0.02 for i in range(200)} | {"best": 0.3}
    api.create(arms=list(rates), seed=1)
    play(api, rates, 30, 300, np.random.default_rng(1))
    report = api.report()
    assert (
        report["leader"] == max(report["arms"], key=lambda arm: arm["prob_best"])["name"] == "best"
    )


@pytest.mark.usefixtures("repeatable")
def test_after_a_change_the_report_agrees_with_auto_and_keeps_the_lifetime_counts(api):
    api.create(seed=1)
    rng = np.random.default_rng(1)
    assert play(api, {"a": 0.2, "b": 0.1}, 60, 200, rng)["a"] > 150
    assert play(api, {"a": 0.03, "b": 0.1}, 30, 200, rng)["b"] > 150
    report = api.report()
    a, b = report["arms"]
    assert (report["leader"], report["adjusted"], report["impressions"]) == ("b", True, 18_000)
    assert a["successes"] / a["impressions"] > b["successes"] / b["impressions"]


def test_a_new_arm_gets_a_fair_trial_while_rewards_come_in_batches(api):
    api.create(arms=["a", "b", "c"], seed=1)
    observe(api, a=(100, 10_000), b=(105, 10_000), c=(95, 10_000))
    ok(api.post("/experiments/ads/arms", json={"name": "new"}), 201)
    assert 100 < Counter(choice["arm"] for choice in api.select_many(5000))["new"] < 3500


def test_a_winner_is_provisional_until_the_window_has_passed(api, clock):
    api.create(policy="uniform", seed=1)
    choices = api.select_many(4000)
    clicks = [c for i, c in enumerate(choices) if i % (3 if c["arm"] == "a" else 20) == 0]
    api.reward_many([{"decision": choice["decision"]} for choice in clicks])
    assert api.report()["winner"] == {"arm": "a", "provisional": True}
    clock.skip(days=8)
    assert api.report()["winner"] == {"arm": "a", "provisional": False}


def test_an_arm_that_only_converts_sooner_is_no_final_winner(api, clock):
    api.create(policy="uniform", seed=1)
    late = []
    for _ in range(12):
        buyers = api.select_many(1000)[::5]
        api.reward_many([{"decision": c["decision"]} for c in buyers if c["arm"] == "a"] + late)
        late = [{"decision": c["decision"]} for c in buyers if c["arm"] == "b"]
        winner = api.report()["winner"]
        assert winner is None or winner["provisional"]
        clock.skip(days=1)


@pytest.mark.both_databases
def test_a_reward_belongs_to_the_period_of_its_decision(api, clock):
    api.create(arms=["a"])
    early = api.select()
    clock.skip(minutes=61)
    api.select_many(2)
    api.reward(early)
    counts = [(p["arms"][0]["impressions"], p["arms"][0]["successes"]) for p in periods(api)]
    assert counts == [(1, 1), (2, 0)]


@pytest.mark.both_databases
def test_old_periods_merge_and_still_take_late_rewards(start_worker, clock):
    one, two = start_worker(), start_worker()
    one.api.create(reward_window=10**8)
    choices = []
    for hour in range(most_periods(2) + 40):
        choices += (one, two)[hour % 2].api.select_many(3)
        clock.skip(hours=1)
    eventually(lambda: len(periods(one.api)) <= most_periods(2))
    assert one.api.reward_many([{"decision": c["decision"]} for c in choices])["counted"] == len(
        choices
    )
    cells = [arm for period in periods(two.api) for arm in period["arms"]]
    assert sum(cell["impressions"] for cell in cells) == len(choices)
    assert all(cell["successes"] == cell["impressions"] for cell in cells)
    assert_adds_up(one.settings)
