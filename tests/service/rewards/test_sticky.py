"""In a sticky experiment the unit is the visitor."""

import numpy as np
import pytest

from tests.support.api import eventually, ok, refused
from tests.support.commands import assert_adds_up, count_rows
from tests.support.traffic import click, visit
from tests.support.uploads import lines, upload

pytestmark = pytest.mark.both_databases
REVENUE = {"kind": "revenue", "cap": 100}


@pytest.fixture(autouse=True)
def adds_up(worker):
    yield
    assert_adds_up(worker.settings)


def visits(api, clock, count, **fields):
    """One visitor's decisions, each after the last one's window has closed."""
    for _ in range(count):
        yield api.select(visitor="v", **fields)
        clock.skip(days=8)


def counts(api, *fields):
    return tuple(api.total(field) for field in ("impressions", *fields))


def test_orders_add_up_and_the_cap_and_a_nameless_order_are_per_window(api, clock):
    api.create(sticky=True, reward=REVENUE)
    choices = []
    for choice, value in zip(visits(api, clock, 3), (30, 30, 250), strict=True):
        assert [api.reward(choice, value=value) for _ in "12"] == ["counted", "duplicate"]
        choices.append(choice)
    assert counts(api, "purchases", "revenue") == (1, 1, 160)
    for choice in choices:
        api.reward(choice, value=0, replace=True)
    assert counts(api, "purchases", "revenue") == (1, 0, 0)


def test_a_click_counts_once_until_all_of_the_visitors_clicks_are_undone(api, clock):
    api.create(sticky=True)
    first, second = ((choice, api.reward(choice)) for choice in visits(api, clock, 2))
    assert (first[1], second[1], counts(api, "successes")) == ("counted", "duplicate", (1, 1))
    api.reward(first[0], value=0, replace=True)
    assert counts(api, "successes") == (1, 1)
    api.reward(second[0], value=0, replace=True)
    assert counts(api, "successes") == (1, 0)


def test_scores_are_averaged_within_and_across_windows(api, clock):
    api.create(arms=["a"], sticky=True, reward={"kind": "gaussian"})
    first = api.select(visitor="v")
    for id, value in (("one", 1), ("two", 2), ("two", 2)):
        api.reward(first, id=id, value=value)
    clock.skip(days=8)
    second = api.select(visitor="v")
    api.reward(second, value=9)
    refused(api.try_reward(second, value=8), 409, "conflict")
    assert (counts(api, "observations"), api.total("mean")) == ((1, 1), 4)
    api.reward(first, id="two", value=5, replace=True)
    assert api.total("mean") == 5
    assert upload(api, api.get("/experiments/ads/decisions").text)["counted"] == 0


def test_a_dry_run_sees_a_visitors_other_windows(api, clock):
    api.create(sticky=True)
    rows = [f"{choice['decision']},{clock.text()}" for choice in visits(api, clock, 3)]
    receipts = [upload(api, lines("decision,at", *rows), dry_run=dry) for dry in (True, False)]
    assert [(r["counted"], r["duplicate"]) for r in receipts] == [(1, 2)] * 2


def test_a_visitor_counts_once_on_each_arm_however_often_they_move(api):
    api.create(sticky=True, reward=REVENUE)
    for turn, arm in enumerate("abab"):
        api.select(visitor="v", eligible=[arm])
        api.reward(experiment="ads", visitor="v", id=turn, value=10**turn / 100)
    requests = [{"experiment": "ads", "visitor": "w", "eligible": [arm]} for arm in "abab"]
    ok(api.post("/select/batch", json={"requests": requests}))
    arms = api.arms().values()
    assert [(a["impressions"], a["revenue"]) for a in arms] == [(2, 1.01), (2, 10.1)]


def test_a_visitor_counts_from_their_first_view(api, clock):
    api.create(sticky=True, exposure="view")
    statuses = [
        turn and ok(api.post("/impression", json={"decision": choice["decision"]}))["status"]
        for turn, choice in enumerate(visits(api, clock, 3))
    ]
    assert (statuses, counts(api)) == ([0, "counted", "duplicate"], (1,))


def test_a_visitors_decisions_are_pruned_together(start_worker, api, clock):
    api.create(sticky=True, reward=REVENUE)
    for choice in visits(api, clock, 3):
        api.reward(choice, value=60)
    api.select(visitor="once")
    clock.skip(days=20)
    api.select(visitor="v")
    pruning = start_worker(retention_days=10)
    eventually(lambda: count_rows(pruning.settings, "decisions") == 4)
    clock.skip(days=20)
    pruning.restart()
    eventually(lambda: count_rows(pruning.settings, "decisions") == 0)
    assert counts(api, "purchases", "revenue") == (2, 1, 180)


def test_the_price_whose_customers_come_back_wins(api, clock):
    api.create(arms=["29", "39"], sticky=True, policy="uniform", reward=REVENUE, seed=2)
    rng, coming = np.random.default_rng(2), list(range(1500))
    for _ in range(12):
        choices = visit(api, coming)
        buyers = [c for c in choices.values() if rng.random() < 0.5]
        api.reward_many([{"decision": c["decision"], "value": int(c["arm"])} for c in buyers])
        assert api.report()["winner"] != {"arm": "39", "provisional": False}
        coming = [v for v in coming if rng.random() < {"29": 0.8, "39": 0.3}[choices[v]["arm"]]]
        clock.skip(days=8)
    report = api.report()
    assert (report["winner"], report["impressions"]) == ({"arm": "29", "provisional": False}, 1500)
    truth = [29 * 0.5 * (1 - 0.8**12) / 0.2, 39 * 0.5 / 0.7]
    for arm, mean in zip(report["arms"], truth, strict=True):
        assert arm["interval"][0] < mean < arm["interval"][1]


def test_a_winner_is_final_only_once_it_has_held_for_a_window(api, clock):
    def winner():
        found = api.report()["winner"]
        return found["arm"], found["provisional"]

    api.create(sticky=True, policy="uniform", seed=1)
    choices = list(visit(api, range(2000)).values())
    click(api, [c for c in choices if c["arm"] == "a"][::5])
    clock.skip(days=6)
    visit(api, range(2000))
    clock.skip(days=2)
    assert winner() == ("a", True)
    click(api, [c for c in choices if c["arm"] == "b"][::2])
    assert winner() == ("b", True)
    clock.skip(days=6, hours=12)
    assert winner() == ("b", True)
    clock.skip(hours=14)
    assert winner() == ("b", False)


def test_a_visitor_whose_visits_are_seen_out_of_order_counts_once(worker, api, clock):
    api.create(arms=["a"], sticky=True, exposure="view")
    first, then = api.select(visitor="v"), clock.text(hours=1)
    clock.skip(days=8)
    api.reward(api.select(visitor="v"))
    api.reward(first, at=then)
    assert (api.total("impressions"), api.total("successes")) == (1, 1)
    assert_adds_up(worker.settings)
