"""Who leads and who wins, as arms come and go and rewards come late."""

import numpy as np
import pytest

from tests.support.api import eventually, ok
from tests.support.commands import assert_adds_up
from tests.support.dashboard import ADS, sign_in, text_of
from tests.support.traffic import change, observe, play, visit

CLEAR = {"a": (521, 12_000), "b": (360, 12_000), "c": (300, 12_000)}


def verdict(api):
    report = api.report()
    return report["leader"], report["winner"] and report["winner"]["arm"]


def ratio_of_means(api):
    first, second = api.report()["arms"]
    return first["mean"] / second["mean"]


@pytest.fixture
def won(api, clock):
    api.create(arms=list(CLEAR))
    observe(api, clock.text(days=-10), **CLEAR)
    assert api.report()["winner"] == {"arm": "a", "provisional": False}


@pytest.mark.parametrize("policy", ["auto", "thompson", "ucb", "uniform"])
def test_an_arm_with_no_click_does_not_lead(api, policy):
    api.create(arms=list("abc"), policy=policy)
    observe(api, a=(2, 120), b=(1, 90), c=(0, 25))
    report = api.report()
    assert report["leader"] == "a"
    a, _, c = (arm["mean"] for arm in report["arms"])
    assert c == pytest.approx(1 / 27) if policy == "thompson" else c < a < 0.02
    assert (api.arms()["c"]["alpha"], api.arms()["c"]["beta"]) == (1, 26)
    change(api, state="stopped")
    assert api.select()["arm"] == "a"


def test_an_arms_own_prior_stands_in_the_report(api):
    api.create(arms=["a", {"name": "b", "prior": {"alpha": 30, "beta": 70}}])
    observe(api, a=(10, 1000), b=(1, 100))
    assert api.report()["arms"][1]["mean"] == pytest.approx(31 / 200)


@pytest.mark.parametrize("policy", ["auto", "thompson"])
def test_a_new_arm_is_not_yet_tried_and_the_best_stays_ahead(worker, api, won, policy):
    change(api, policy=policy)
    ok(api.post("/experiments/ads/arms", json={"name": "new"}), 201)
    report = api.report()
    assert (report["leader"], report["arms"][0]["prob_best"] > 0.99) == ("a", True)
    assert [arm["tried"] for arm in report["arms"]] == [True, True, True, False]
    page = text_of(sign_in(worker).get(ADS))
    assert "a is ahead" in page and "Not yet tried" in page


def test_the_only_tried_arm_is_not_sure_to_be_best(api):
    def chances():
        return [arm["prob_best"] for arm in api.report()["arms"]]

    api.create(arms=list("abc"))
    observe(api, a=(50, 1000))
    assert chances() == pytest.approx([1 / 3] * 3)
    observe(api, b=(10, 1000))
    change(api, "b", state="paused")
    assert chances() == pytest.approx([2 / 3, 0, 1 / 3])


def test_a_win_outlasts_the_losers(api, won):
    for arm in "bc":
        change(api, arm, state="paused")
        assert verdict(api) == ("a", "a")


def test_a_win_outlasts_the_end_of_all_arms(worker, api, clock, won):
    end = clock.text(hours=1)
    for arm in CLEAR:
        change(api, arm, ends_at=end)
    clock.skip(hours=2)
    assert verdict(api) == (None, "a")
    assert "a is the winner. Its success rate" in text_of(sign_in(worker).get(ADS))


def test_a_paused_arm_can_be_the_winner_and_a_retired_one_cannot(worker, api, clock):
    api.create(arms=list("abc"))
    observe(api, clock.text(days=-10), a=(900, 12_000), b=(600, 12_000), c=(300, 12_000))
    change(api, "a", state="paused")
    assert verdict(api) == ("b", "a")
    assert "It is not being shown now, and b is the best" in text_of(sign_in(worker).get(ADS))
    assert "a is the winner" in text_of(sign_in(worker).get(ADS))
    change(api, "a", state="retired")
    assert verdict(api) == ("b", "b")


@pytest.mark.parametrize(("clicks", "winner"), [(610, None), (590, "b")])
def test_a_paused_arm_denies_the_win_only_if_it_did_better(api, clicks, winner):
    api.create(arms=list("abc"))
    observe(api, a=(clicks, 12_000), b=(600, 12_000), c=(300, 12_000))
    change(api, "a", state="paused")
    assert verdict(api) == ("b", winner)


def test_neither_a_pause_nor_an_ending_turns_a_draw_into_a_win(api, clock):
    api.create(arms=list("abc"))
    observe(api, a=(610, 12_000), b=(600, 12_000), c=(300, 12_000))
    change(api, "c", state="paused")
    end = clock.text(hours=1)
    for arm in "ab":
        change(api, arm, ends_at=end)
    clock.skip(hours=2)
    assert verdict(api) == (None, None)
    api.create("pair")
    observe(api, experiment="pair", a=(610, 12_000), b=(600, 12_000))
    change(api, "b", "pair", state="paused")
    assert api.report("pair")["winner"] is None


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("policy", ["auto", "thompson"])
@pytest.mark.usefixtures("repeatable")
def test_constant_rates_are_not_said_to_have_shifted(api, policy, seed):
    rng = np.random.default_rng(seed)
    rates = {str(arm): rate for arm, rate in enumerate(rng.beta(4, 96, 300))}
    api.create(arms=list(rates), policy=policy, seed=seed)
    for _ in range(8):
        play(api, rates, 3, 1000, rng)
        assert not api.report()["adjusted"]


def alternating(hour):
    """The rate of both arms, and each one's share of 100 decisions."""
    return (0.4, {"a": 80, "b": 20}) if hour % 2 else (0.1, {"a": 20, "b": 80})


def merged_away(api):
    eventually(lambda: len(ok(api.get("/experiments/ads/history"))["periods"]) <= 48)


@pytest.mark.both_databases
@pytest.mark.parametrize(("edge", "winner"), [(1, None), (1.5, "b")])
def test_rewards_uploaded_after_the_merges_are_compared_within_periods(
    worker, api, clock, edge, winner
):
    api.create()
    rng, rewards = np.random.default_rng(1), []
    for hour in range(144):
        rate, split = alternating(hour)
        for arm, count in split.items():
            chance = rate * (edge if arm == "b" else 1)
            other = "b" if arm == "a" else "a"
            change(api, other, state="paused")
            choices = [c for c in api.select_many(count) if rng.random() < chance]
            change(api, other, state="active")
            rewards += [{"decision": c["decision"], "at": clock.text()} for c in choices]
        clock.skip(hours=1)
    merged_away(api)
    api.reward_many(rewards)
    clock.skip(days=8)
    for _ in range(2):  # the second time, from what was stored
        report = api.report()
        a, b = (arm["mean"] for arm in report["arms"])
        assert (report["winner"] and report["winner"]["arm"], report["adjusted"]) == (winner, True)
        assert b / a == pytest.approx(edge, rel=0.12)
        worker.restart()
    assert_adds_up(worker.settings)


@pytest.mark.both_databases
def test_observations_restated_after_the_merges_are_compared_within_periods(worker, api, clock):
    api.create()
    rows = [
        {
            "arm": arm,
            "at": clock.text(hours=hour - 400),
            "impressions": count,
            "successes": round(rate * count),
        }
        for hour in range(144)
        for rate, split in [alternating(hour)]
        for arm, count in split.items()
    ]
    path = "/experiments/ads/observations"
    ok(api.post(path, json={"observations": [row | {"successes": 0} for row in rows]}))
    merged_away(api)
    assert (
        ok(api.post(path, json={"observations": rows}, params={"replace": True}))["counted"] == 288
    )
    report = api.report()
    assert (report["winner"], report["arms"][0]["prob_best"]) == (None, pytest.approx(0.5, abs=0.3))
    assert_adds_up(worker.settings)


def shop(api, clock, rng, prices):
    """A day on which the same 1,000 visitors come, and 30% of them order."""
    choices = visit(api, range(1000))
    clock.skip(minutes=5)
    now = clock.text()
    orders = [
        {
            "experiment": "ads",
            "visitor": v,
            "id": f"{v} {now}",
            "at": now,
            "value": prices[c["arm"]],
        }
        for v, c in choices.items()
        if rng.random() < 0.3
    ]
    assert api.reward_many(orders)["rejected"] == 0
    clock.skip(days=1)


@pytest.mark.parametrize(
    "halt", [{"state": "stopped", "default_arm": "b"}, {"arm": "a", "state": "paused"}]
)
@pytest.mark.parametrize(("price", "winner"), [(40, "a"), (20, None)])
def test_the_arm_that_goes_on_does_not_win_by_going_on(api, clock, halt, price, winner):
    api.create(sticky=True, policy="uniform", reward={"kind": "revenue", "cap": 500}, seed=1)
    rng, prices = np.random.default_rng(1), {"a": price, "b": 20}
    shop(api, clock, rng, prices)
    change(api, **halt)
    for _ in range(4):
        shop(api, clock, rng, prices)
    clock.skip(days=16)
    assert verdict(api)[1] == winner
    assert ratio_of_means(api) == pytest.approx(price / 20, rel=0.25)


@pytest.mark.parametrize(("price", "winner"), [(20, None), (40, "a")])
def test_an_arm_that_is_resumed_does_not_lose_for_the_visitors_it_lost(api, clock, price, winner):
    api.create(sticky=True, policy="uniform", reward={"kind": "revenue", "cap": 500}, seed=1)
    rng, prices = np.random.default_rng(1), {"a": price, "b": 20}
    for state in ("active", "paused", "active", "active", "active"):
        change(api, "a", state=state)
        shop(api, clock, rng, prices)
    clock.skip(days=16)
    assert verdict(api)[1] == winner
    assert ratio_of_means(api) == pytest.approx(price / 20, rel=0.25)


def test_a_stopped_experiment_serves_the_better_arm_though_it_lost_visitors(api, clock):
    api.create(sticky=True, policy="uniform", reward={"kind": "revenue", "cap": 500}, seed=1)
    rng = np.random.default_rng(1)
    for state in ("active", "paused", "active", "active", "active"):
        change(api, "a", state=state)
        shop(api, clock, rng, {"a": 40, "b": 20})
    change(api, state="stopped")
    assert api.select(visitor="new")["arm"] == "a"


def test_later_visits_stay_out_of_the_contest_once_periods_are_merged(api, clock):
    api.create(sticky=True, policy="uniform", reward={"kind": "revenue", "cap": 500}, seed=1)

    ids = iter(range(10**6))

    def serve(visitors):
        tokens = [choice["decision"] for choice in visit(api, visitors).values()]
        api.reward_many([{"decision": each, "value": 20, "id": next(ids)} for each in tokens])
        clock.skip(hours=2)

    serve(range(100))
    change(api, "a", state="paused")
    for _ in range(6):
        serve(range(100))
    serve(range(1000, 6000))
    eventually(lambda: len(ok(api.get("/experiments/ads/history"))["periods"]) <= 48)
    assert (verdict(api)[1], ratio_of_means(api)) == (None, pytest.approx(1, rel=0.05))


def test_a_paused_best_arm_still_wins_after_the_others_change_places(api, clock):
    api.create(arms=list("abc"))
    for _ in range(10):
        observe(api, clock.text(), a=(300, 1000), b=(50, 1000), c=(100, 1000))
        clock.skip(hours=2)
    change(api, "a", state="paused")
    for _ in range(20):
        observe(api, clock.text(), b=(100, 1000), c=(50, 1000))
        clock.skip(hours=2)
    assert verdict(api) == ("b", "a")
    assert api.report()["arms"][0]["mean"] == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(("clicks", "winner"), [(3, "a"), (12, None)])
def test_a_lucky_click_of_a_paused_arm_does_not_block_the_winner(api, clock, clicks, winner):
    api.create(arms=list("abc"))
    observe(api, clock.text(), a=(2, 20), b=(1, 20), c=(clicks, 20))
    change(api, "c", state="paused")
    clock.skip(hours=3)
    observe(api, clock.text(), a=(10_000, 50_000), b=(1000, 50_000))
    assert verdict(api) == ("a", winner)
