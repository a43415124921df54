"""Metrics, which are measured beside the reward under the same rules."""

import random

import pytest

from highdraw.store.queries import metric_periods
from tests.support.api import eventually, ok, refused
from tests.support.commands import assert_adds_up, count_rows, execute, run
from tests.support.traffic import change, click, observe
from tests.support.uploads import OBSERVATIONS, lines, send, tally, tokens, upload

METRICS = {"open": {}, "cost": {"kind": "gaussian"}, "refund": {"kind": "revenue", "cap": 100}}


def measured(api, metric, arm=0):
    return api.report()["arms"][arm]["metrics"][metric]


@pytest.mark.both_databases
def test_each_metric_is_counted_apart_and_none_steers(worker, api):
    api.create(arms=["a"], metrics=METRICS)
    first, second, *_ = api.select_many(10)
    for metric, value in {"open": 1, "cost": 1e9 + 1, "refund": 30, None: 1}.items():
        sent = {"metric": metric, "value": value, "id": "same"}
        assert [api.reward(first, **sent) for _ in range(2)] == ["counted", "duplicate"]
    api.reward(first, metric="refund", value=90, id="another")
    api.reward(second, metric="COST", value=1e9 + 3)
    opened, cost, refund = (measured(api, name) for name in METRICS)
    assert (opened["impressions"], opened["successes"], opened["mean"]) == (10, 1, 0.1)
    assert (cost["observations"], cost["mean"]) == (2, 1e9 + 2)
    assert (refund["purchases"], refund["revenue"], refund["mean"]) == (1, 100, 10)
    for each in (opened, cost, refund):
        assert each["interval"][0] < each["mean"] < each["interval"][1]
    assert api.total("successes") == 1
    assert_adds_up(worker.settings)
    execute(worker.settings, "UPDATE measurements SET value = 0 WHERE metric = 1")
    assert "arm 'a', open: the counters have" in run(worker.settings, "check").output


def test_the_window_conflicts_and_corrections_apply(api, clock):
    api.create(arms=["a"], metrics=METRICS, reward_window=60)
    choice = api.select(visitor="ann")
    api.reward(experiment="ads", visitor="ann", metric="cost", value=5, id=1)
    refused(api.try_reward(choice, metric="cost", value=6), 409, "conflict")
    refused(api.try_reward(choice, metric="open", value=6), 422, "invalid_request", "metric open")
    refused(api.try_reward(choice, metric="opne"), 422, "invalid_request", "open, cost, refund")
    clock.skip(hours=1)
    refused(api.try_reward(choice, metric="open"), 410, "expired")
    assert api.reward(choice, metric="cost", value=7, replace=True) == "counted"
    assert api.reward(choice, metric="cost", value=5) == "duplicate"
    assert measured(api, "cost")["mean"] == 7


def test_a_file_names_the_metric_in_a_column_or_for_all_its_rows(api):
    api.create(arms=["a"], metrics=METRICS, exposure="view")
    a, b, c = (choice["decision"] for choice in api.select_many(3))
    mixed = lines("decision,Metric,value", f"{a},Open,1", f"{a},,1", f"{b},cost,2.5", f"{a},open,1")
    assert tally(upload(api, mixed, dry_run=True)) == tally(upload(api, mixed)) == (3, 1, {})
    assert tally(upload(api, lines("decision", a, c), metric="open")) == (1, 1, {})
    assert tally(api.reward_many([{"decision": c, "metric": "cost", "value": 3.5}])) == (1, 0, {})
    assert (measured(api, "open")["successes"], measured(api, "cost")["mean"]) == (2, 3)
    assert (api.total("impressions"), api.total("successes")) == (3, 1)


@pytest.mark.both_databases
def test_a_metric_that_is_added_counts_later_decisions_only(worker, api):
    api.create(arms=["a"], metrics={"open": {}}, exposure="view")
    earlier = api.select_many(6)
    change(api, metrics={"bounce": {}})
    later = api.select_many(4)
    observe(api, a=(5, 1000))
    click(api, earlier + later, metric="open")
    assert [api.reward(c, metric="bounce") for c in (earlier[0], later[0])] == [
        "ignored",
        "counted",
    ]
    assert [measured(api, name)["impressions"] for name in ("open", "bounce")] == [10, 4]
    assert measured(api, "bounce")["mean"] == 0.25
    assert_adds_up(worker.settings)


@pytest.mark.both_databases
def test_a_sticky_visitor_counts_once_and_pruning_keeps_the_totals(start_worker, clock):
    first = start_worker()
    api = first.api
    guarded = METRICS | {"open": {"min": 0.1}, "cost": {"kind": "gaussian", "max": 9}}
    api.create(arms=["a"], metrics=guarded, sticky=True, reward_window=60)
    for visit in range(3):
        choice = api.select(visitor="ann")
        for metric, value in {"open": 1, "cost": visit, "refund": 10}.items():
            api.reward(choice, metric=metric, value=value, id=visit)
        clock.skip(hours=1)
    before = api.report()["arms"][0]["metrics"]
    assert [before[name]["mean"] for name in METRICS] == [1, 1, 30]
    assert_adds_up(first.settings)
    first.stop()
    clock.skip(days=3)
    pruning = start_worker(retention_days=1)
    tables = "decisions", "measurements"
    eventually(lambda: not any(count_rows(first.settings, table) for table in tables))
    assert pruning.api.report()["arms"][0]["metrics"] == before
    assert_adds_up(first.settings)


def test_metrics_compare_arms_within_periods_also_once_merged(start_worker, clock, monkeypatch):
    """`b` does better on both days, but is shown mostly on the poor one."""
    monkeypatch.setattr(metric_periods, "PARTS_AT_ONCE", 20)
    worker = start_worker()
    api, rng = worker.api, random.Random(1)
    api.create(metrics=METRICS, reward_window=60)
    for level, usual in ((0.5, "a"), (0.1, "b")):
        for _ in range(7):
            arms = [rng.choice("ab") if rng.random() < 0.4 else usual for _ in range(200)]
            requests, sent = [{"experiment": "ads", "eligible": [arm]} for arm in arms], []
            for choice in ok(api.post("/select/batch", json={"requests": requests}))["results"]:
                mean = level * {"a": 1, "b": 1.5}[choice["arm"]]
                values = {"cost": rng.gauss(level + 0.15 * (choice["arm"] == "b"), 0.3)}
                values |= {"open": 1, "refund": 10} if rng.random() < mean else {}
                own = {"decision": choice["decision"]}
                sent += [own | {"metric": name, "value": value} for name, value in values.items()]
            api.reward_many(sent)
        clock.skip(days=1)

    def assert_true_means(api):
        arms = api.report()["arms"]
        for name, unit in {"open": 1, "cost": 1, "refund": 10}.items():
            a, b = (arm["metrics"][name] for arm in arms)
            assert [a["mean"], b["mean"]] == pytest.approx([0.3 * unit, 0.45 * unit], rel=0.12)
            assert a["adjusted"] and a["interval"][1] < b["interval"][0]
        a, b = (arm["metrics"]["open"] for arm in arms)
        assert a["successes"] / a["impressions"] > b["successes"] / b["impressions"]

    assert_true_means(api)
    worker.stop()
    api = start_worker().api
    eventually(lambda: count_rows(worker.settings, "metric_cells") == 0)
    assert_true_means(api)


@pytest.mark.parametrize("heading", ["Open", "metric.open"])
def test_a_column_for_a_metric_is_never_taken_for_clicks(api, heading):
    api.create(arms=["a"], metrics=METRICS)
    first, second = tokens(api, 2)
    file, own = lines(f"decision,{heading}", f"{first},1", f"{second},0"), f"value:{heading}"
    for options in ({}, {"metric": "open"}):
        refused(send(api, file, **options), 422, "invalid_file", f"metric=open and columns={own}")
    upload(api, file, metric="open", columns=own)
    assert (measured(api, "open")["successes"], api.total("successes")) == (1, 0)
    assert upload(api, file, columns="value:-")["counted"] == 2
    opened = lines(f"decision,{heading}", f"{second},2026-03-31 09:00")
    assert upload(api, opened, metric="open")["counted"] == 1


def test_observations_of_a_metric_are_never_taken_for_the_reward(api):
    api.create(metrics=METRICS)
    file = lines("id,arm,Metric,impressions,successes", "1,a,open,10,5")
    refused(send(api, file, OBSERVATIONS), 422, "invalid_file", "the reward only")


def test_a_click_metric_takes_the_clicks_of_links_and_pages(worker, api):
    metrics = {"click": {}, "refund": {"max": 0.1}, "cost": {"kind": "gaussian"}}
    arms, page = [{"name": "a", "url": "https://example.com/"}], worker.browser()
    revenue = {"kind": "revenue", "cap": 9}
    api.create(arms=arms, metrics=metrics, origins=["https://shop.example"], reward=revenue)
    linked, scripted = page.select(), page.select()
    assert linked["click_metric"] is True
    assert page.get(f"/click/{linked['decision']}").status_code == 302
    assert page.reward(scripted, metric="click") == "counted"
    refused(page.try_reward(scripted, metric="refund"), 401, "unauthorized", "guardrail")
    refused(page.try_reward(scripted, metric="cost", value=1), 401, "unauthorized")
    assert (measured(api, "click")["successes"], api.total("purchases")) == (2, 0)


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        ({"click": {}}, "only at creation"),
        ({"open": {"kind": "gaussian"}}, "only min and max"),
        ({"Open": {}}, "letter case"),
        ({"open": {"max": 3}}, "3% is 0.03"),
        ({"open": {"max": 0.1}}, "min must not be above max"),
        ({f"m{i}": {} for i in range(16)}, "at most 16"),
    ],
)
def test_a_change_to_the_metrics_that_cannot_hold_is_refused(api, metrics, words):
    before = api.create(metrics={"open": {"min": 0.2}})
    refused(api.patch("/experiments/ads", json={"metrics": metrics}), 422, "invalid_request", words)
    assert ok(api.get("/experiments/ads")) == before


def test_a_change_sets_only_the_limits_that_it_names(api):
    api.create(metrics={"cost": {"kind": "gaussian", "min": -1}, "open": {}})
    changed = change(api, metrics={"cost": {"max": 2}})["metrics"]
    assert changed["cost"] == {"kind": "gaussian", "min": -1, "max": 2}
    assert change(api, metrics={"cost": {"min": None}})["metrics"]["cost"]["min"] is None
    guarded_click = {"name": "other", "arms": ["a"], "metrics": {"click": {"min": 0.01}}}
    refused(api.post("/experiments", json=guarded_click), 422, "invalid_request", "guardrail")
