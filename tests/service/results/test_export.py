import json
from collections import Counter

import pytest

from tests.support.api import AWKWARD_NAMES, ok, refused
from tests.support.traffic import change
from tests.support.traffic import export as rows
from tests.support.uploads import tally, tokens, upload


def export(api):
    response = api.get("/experiments/ads/decisions")
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    return response.content


@pytest.mark.both_databases
def test_every_decision_comes_once_in_order_and_no_name_is_a_formula(api):
    api.create(arms=[*AWKWARD_NAMES, 'a,"b"'], policy="uniform")
    assert rows(api) == []
    choices = api.select_many(4100)
    expected = [(c["decision"], c["arm"].replace("=", "'=")) for c in choices]
    assert [(row["decision"], row["arm"]) for row in rows(api)] == expected


def test_a_row_tells_what_became_of_its_decision(api):
    api.create(exposure="view")
    api.select(visitor="ann@example.com")
    api.reward(api.select(visitor="ann@example.com"))
    api.select()
    unseen, clicked, nameless = rows(api)
    assert (unseen["seen"], unseen["value"], unseen["rewarded_at"]) == ("0", "", "")
    assert (clicked["seen"], clicked["value"]) == ("1", "1")
    assert unseen["decided_at"] < clicked["decided_at"] < clicked["rewarded_at"]
    assert unseen["visitor_hash"] == clicked["visitor_hash"] != nameless["visitor_hash"] == ""
    assert b"ann" not in export(api)
    refused(api.get("/experiments/none/decisions"), 404, "unknown_experiment")


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("reward", "values"),
    [
        ({"kind": "binary"}, [1, 0]),
        ({"kind": "gaussian"}, [0.1 + 0.2, -1.234, 1e-300, 999999999999.9999, 0]),
        ({"kind": "revenue", "cap": 5}, [0.1, 1.234, 1000]),
    ],
)
def test_an_export_uploaded_again_changes_nothing(api, clock, reward, values):
    api.create(reward=reward, exposure="view")
    made = tokens(api, 8)
    for token, value in zip(made, values, strict=False):
        api.reward(decision=token, value=value, id=token)
    if "cap" in reward:
        api.reward(decision=made[0], value=0.2, id="a second order")
    clock.skip(days=30)
    before = export(api), api.arms()
    assert tally(upload(api, before[0])) == (0, 8, {})
    assert (export(api), api.arms()) == before


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {1}),
        ({"policy": "uniform"}, {0.25}),
        ({"policy": "uniform", "stream": "sequential"}, {0.25}),
        ({"explore": 0.2}, {0.85, 0.05}),
        ({"holdout": {"share": 0.2}}, {0.85, 0.05}),
        ({"holdout": {"share": 0.5, "arm": "a"}, "explore": 0.4}, {0.85, 0.55, 0.35, 0.05}),
    ],
)
def test_the_probability_is_that_of_the_arm_served(api, settings, expected):
    api.create(arms=list("abcd"), seed=1, **settings)
    api.select_many(4000)
    log = rows(api)
    assert {round(float(row["probability"]), 9) for row in log} == expected
    if expected != {1}:  # each arm's weights then add up to the number of rows
        weights = Counter()
        for row in log:
            weights[row["arm"]] += 1 / float(row["probability"]) / len(log)
        assert list(weights.values()) == pytest.approx([1] * 4, abs=0.2)


def test_a_slate_has_a_probability_only_under_an_even_split(api):
    api.create(arms=list("abcd"), explore=0.1)
    for policy in ("auto", "uniform"):
        change(api, policy=policy)
        ok(api.post("/select/slate", json={"experiment": "ads", "slots": 2}))
    assert [row["probability"] for row in rows(api)] == ["", "", "0.25", "0.25"]


@pytest.mark.both_databases
def test_candidates_follow_requests_pauses_schedules_and_new_arms(worker, api, clock):
    later = {"name": 'c, "d"', "starts_at": clock.text(hours=1)}
    api.create(arms=["a", "b", later, {"name": "never", "state": "retired"}], policy="uniform")
    api.select()
    clock.skip(hours=2)
    api.select(exclude=["a"])
    change(api, "b", state="paused")
    api.select()
    change(api, "b", state="active")
    api.select()
    ok(api.post("/experiments/ads/arms", json={"name": "e"}), 201)
    api.select_many(100)
    worker.restart()
    listed = [json.loads(row["candidates"] or "null") for row in rows(api)]
    c = later["name"]
    assert listed == [["a", "b"], ["b", c], ["a", c], ["a", "b", c], *[None] * 100]
    assert [row["probability"] for row in rows(api)[:3]] == ["0.5"] * 3


@pytest.mark.both_databases
def test_contexts_and_metrics_have_a_column_each(api):
    metrics = {"opened": {}, "cost": {"kind": "gaussian"}}
    api.create(features={"town": "category", "age": "number"}, metrics=metrics)
    choice = api.select(context={"town": '=Zürich, "Old"', "age": 19.99})
    api.select()
    api.reward(choice, metric="cost", value=0.1 + 0.2)
    told, bare = (dict(list(row.items())[7:]) for row in rows(api))
    assert told == {
        "probability": "1",
        "group": "",
        "candidates": "",
        "reward_kind": "binary",
        "reward_cap": "",
        "reward_count": "",
        "window_open": "1",
        "left_out": "0",
        "context.town": '\'=zürich, "old"',
        "context.age": "19.99",
        "metric.opened": "",
        "metric.cost": "0.30000000000000004",
        "rewarded_at.opened": "",
        "rewarded_at.cost": told["rewarded_at.cost"],
        "reward_cap.opened": "",
        "reward_cap.cost": "",
        "reward_kind.opened": "binary",
        "reward_kind.cost": "gaussian",
        "reward_count.opened": "",
        "reward_count.cost": "1",
    }
    assert told["rewarded_at.cost"] >= rows(api)[1]["decided_at"]
    fixed, kinds = ["1", "", "", "binary", "", "", "1", "0"], ["binary", "gaussian"]
    assert list(bare.values()) == [*fixed, *[""] * 8, *kinds, "", ""]
    assert tally(upload(api, export(api))) == (0, 2, {})


def test_since_and_until_cut_the_log_with_no_gap_or_overlap(api, clock):
    api.create()
    for _ in range(3):
        api.select_many(2100)
        clock.skip(days=1)
    whole = rows(api)
    middle = whole[2100]["decided_at"]
    assert (rows(api, until=middle), rows(api, since=middle)) == (whole[:2100], whole[2100:])
    assert rows(api, since=middle[:10], until=whole[-1]["decided_at"][:10]) == whole[2100:4200]
    unescaped = api.get(f"/experiments/ads/decisions?since={middle[:-1]}+00:00")
    assert unescaped.text.count("\n") == 4201
    for query, word in (("from=2027-01-01", "from"), ("since=May", "RFC 3339")):
        refused(api.get(f"/experiments/ads/decisions?{query}"), 422, "invalid_request", word)
