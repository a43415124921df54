"""Who is held out, and the lift that the report works out from them."""

import random
from collections import defaultdict

import numpy as np
import pytest

from highdraw.bandit.analysis.lift import estimate_lift
from scripts.error_rates import KINDS, group
from tests.support.api import eventually, ok, refused
from tests.support.commands import count_rows
from tests.support.dashboard import ADS, sign_in, text_of
from tests.support.traffic import change, click, export, observe, play, visit

PEOPLE = [f"v{i}" for i in range(1000)]


def create(api, share=0.2, **fields):
    """The policy will hardly ever choose `old`."""
    api.create(arms=["old", "new"], holdout={"share": share, "arm": "old"}, seed=3, **fields)
    observe(api, old=(0, 5000), new=(2500, 5000))


def held(api, visitors, **fields):
    return {v for v, choice in visit(api, visitors, **fields).items() if choice["arm"] == "old"}


@pytest.mark.usefixtures("repeatable")
def test_the_lift_finds_what_the_starved_arm_cannot_tell(api):
    api.create(arms=["old", "new", "poor"], holdout={"share": 0.1, "arm": "old"}, seed=1)
    assert api.report()["lift"] is None
    rates = {"old": 0.1, "new": 0.3, "poor": 0.05}
    play(api, rates, 12, 1000, random.Random(1))
    log, lift = export(api), api.report()["lift"]
    inside = [row["arm"] for row in log if row["group"] == "holdout"]
    outside = [rates[row["arm"]] - rates["old"] for row in log if not row["group"]]
    assert (set(inside), len(inside)) == ({"old"}, pytest.approx(1200, abs=100))
    assert 0.1 < lift["interval"][0] < np.mean(outside) < lift["interval"][1] < 0.3
    assert lift["total"] == pytest.approx(lift["mean"] * len(outside))
    assert lift["relative"] == pytest.approx(np.mean(outside) / rates["old"], rel=0.3)
    assert api.arms()["old"]["impressions"] >= len(inside)
    *_, last = ok(api.get("/experiments/ads/history"))["lift"]
    assert last == lift | {"at": last["at"]}


@pytest.mark.parametrize("returning", [False, True])
def test_the_lift_leaves_out_broken_tracking(api, clock, returning):
    api.create(arms=["old", "new"], holdout={"share": 0.3, "arm": "old"}, policy="uniform", seed=1)
    rng, rates = random.Random(1), {"old": 0.1, "new": 0.5}
    for hour in range(20):
        choices = visit(api, [f"{i} {0 if returning else hour}" for i in range(600)]).values()
        if not 5 <= hour < 15:
            click(api, [each for each in choices if rng.random() < rates[each["arm"]]])
        clock.skip(hours=1)
    lift = api.report()["lift"]
    assert 0 < lift["interval"][0] < 0.2 < lift["interval"][1]
    assert lift["mean"] == pytest.approx(0.2, abs=0.03)
    assert lift["impressions"] == pytest.approx(0.7 * 6000, rel=0.15)


def test_a_silence_from_before_the_holdout_takes_nothing_from_its_lift(api, clock):
    api.create(arms=["old", "new"], policy="uniform", seed=1)
    for hour in range(12):
        choices = api.select_many(200)
        if not 3 <= hour < 9:
            click(api, choices[::4])
        clock.skip(hours=1)
    assert api.report()["left_out"]
    change(api, holdout={"share": 0.5, "arm": "old"})
    click(api, api.select_many(200)[::4])
    assert api.report()["lift"]["impressions"] == pytest.approx(100, abs=25)


def test_a_loss_that_only_a_delay_explains_is_never_called_sure(worker, api, clock):
    create(api, reward_window=3 * 86_400)
    person = sign_in(worker)

    def earned():
        page = text_of(person.get(ADS))
        return api.report()["lift"]["provisional"], "It has earned" in page, "reverse that" in page

    def wave():
        """The old arm's clicks come at once. Returns the new arm's, which are twice as likely."""
        choices = api.select_many(2000)
        click(api, [each for each in choices if each["arm"] == "old"][::4])
        return [each for each in choices if each["arm"] == "new"][::2]

    slow = wave()
    assert api.report()["lift"]["interval"][1] < 0
    assert earned() == (True, False, True)
    clock.skip(days=2)
    click(api, slow)
    clock.skip(days=2)
    person = sign_in(worker)
    assert api.report()["lift"]["interval"][0] > 0
    assert earned() == (False, True, False)
    click(api, wave())
    assert earned() == (False, True, False)


@pytest.mark.both_databases
def test_a_visitor_stays_in_one_group_and_a_new_share_is_for_new_visitors(start_worker):
    api, other = start_worker().api, start_worker().api
    create(api)
    first = held(api, PEOPLE)
    assert len(first) == pytest.approx(200, abs=40)
    change(api, holdout={"share": 0.6, "arm": "old"})
    eventually(lambda: ok(other.get("/experiments/ads"))["holdout"]["share"] == 0.6)
    assert held(other, PEOPLE) == first
    assert len(held(other, [f"new {v}" for v in PEOPLE])) == pytest.approx(600, abs=50)
    change(api, holdout={"share": 0.01, "arm": "old"})
    assert held(api, PEOPLE) == first


def test_earlier_visitors_and_requests_that_bar_its_arm_are_in_neither_group(api):
    create(api)
    change(api, holdout=None)
    assert held(api, PEOPLE[:500]) == set()
    change(api, holdout={"share": 0.5, "arm": "old"})
    assert held(api, PEOPLE[:500]) == set()
    assert held(api, PEOPLE[500:], exclude=["old"]) == set()
    ok(api.post("/select/slate", json={"experiment": "ads", "slots": 2}))
    assert api.report()["lift"] is None
    inside = held(api, PEOPLE[500:])
    assert api.report()["lift"]["impressions"] == 500 - len(inside) == pytest.approx(250, abs=40)


def test_another_arm_begins_another_holdout(api):
    create(api)
    visit(api, PEOPLE)
    assert api.report()["lift"]
    change(api, holdout={"share": 0.2, "arm": "new"})
    visit(api, PEOPLE)
    assert api.report()["lift"] is None


def test_a_new_share_alone_keeps_the_arm_and_the_lift(api):
    create(api)
    visit(api, PEOPLE)
    lift = api.report()["lift"]
    for method, share in (("PATCH", 0.3), ("PUT", 0.4)):
        view = ok(api.request(method, "/experiments/ads", json={"holdout": {"share": share}}))
        assert (view["holdout"], api.report()["lift"]) == ({"share": share, "arm": "old"}, lift)
    assert change(api, holdout={"share": 0.4, "arm": None})["holdout"]["arm"] is None


def test_a_pause_of_its_arm_costs_the_sticky_holdout_nothing(api):
    create(api, sticky=True)
    inside = held(api, PEOPLE)
    change(api, "old", state="paused")
    click(api, visit(api, PEOPLE).values())
    change(api, "old", state="active")
    assert held(api, PEOPLE) == inside
    click(api, visit(api, PEOPLE).values())
    lift = api.report()["lift"]
    assert (lift["mean"], lift["impressions"]) == (0, len(PEOPLE) - len(inside))


def test_an_even_holdout_takes_whole_slates(api):
    api.create(arms=list("abcd"), holdout={"share": 0.5}, seed=1)
    for _ in range(40):
        slate = ok(api.post("/select/slate", json={"experiment": "ads", "slots": 3}))["choices"]
        assert len({choice["arm"] for choice in slate}) == 3
    groups = defaultdict(set)
    for row in export(api):
        groups[row["visitor_hash"]].add(row["group"])
    assert (len(groups), {len(own) for own in groups.values()}) == (40, {1})
    assert api.report()["lift"]["impressions"] == 3 * list(groups.values()).count({""})


@pytest.mark.both_databases
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sticky", [False, True])
def test_the_lift_is_what_the_log_gives_and_outlives_it(start_worker, clock, kind, sticky):
    """With returning and nameless visitors, views, corrections and a new share."""
    worker, rng = start_worker(), random.Random(2)
    api, reward = worker.api, {"kind": kind, **({"cap": 5000} if kind == "revenue" else {})}
    api.create(reward=reward, sticky=sticky, exposure="view", holdout={"share": 0.3}, seed=1)
    units, offset = defaultdict(dict), 1e9 * (kind == "gaussian")
    for step in range(4):
        if step == 2:
            change(api, holdout={"share": 0.5})
        visitors = rng.sample(PEOPLE[: 100 + 50 * step], 80)
        choices = [*visit(api, visitors).values(), *api.select_many(40)]
        for replace in (False, True):
            values = (
                rng.randrange(2) if kind == "binary" else offset + rng.randrange(9) for _ in choices
            )
            sent = {"id": None, "at": clock.text(), "replace": replace}
            rewards = [
                {"decision": c["decision"], "value": v, **sent}
                for c, v in zip(choices, values, strict=True)
            ]
            api.reward_many(rng.sample(rewards, 80))
        clock.skip(hours=1)
        for row in export(api):
            unit = units[row["visitor_hash"] or row["decision"]]
            unit.setdefault("cohort", (step >= 2, row["group"]))
            unit[row["decision"]] = float(row["value"]) - offset if row["value"] else None
    cohorts = defaultdict(list)
    for unit in units.values():
        cohort, values = unit.pop("cohort"), [v for v in unit.values() if v is not None]
        cohorts[cohort] += [(len(values), sum(values))] * bool(values)
    pairs = [
        [group(*np.array(cohorts[s, g], float).T) for g in ("", "holdout")] for s in (False, True)
    ]
    expected, lift = estimate_lift(KINDS[kind], pairs), api.report()["lift"]
    assert [lift["mean"], *lift["interval"]] == pytest.approx(expected[:3], abs=1e-3)
    worker.stop()
    clock.skip(days=30)
    pruning = start_worker(retention_days=1)
    eventually(lambda: count_rows(worker.settings, "members") == 0)
    assert pruning.api.report()["lift"] == lift | {"provisional": False}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"holdout": {"share": 10}}, "holdout.share"),
        ({"holdout": {"share": 0.1, "arm": "z"}}, "no arm is named 'z'"),
        ({"holdout": {"share": 0.1}, "policy": "uniform", "stream": "sequential"}, "holdout"),
    ],
)
def test_a_holdout_that_cannot_be_is_refused(api, fields, words):
    response = api.post("/experiments", json={"name": "ads", "arms": ["a"], **fields})
    refused(response, 422, "invalid_request", words)
