import pytest

from tests.support.api import eventually, ok, refused
from tests.support.commands import assert_adds_up, count_rows


@pytest.mark.both_databases
def test_a_name_and_arms_are_enough(api):
    created = api.create(arms=["z", 7, {"name": "a", "prior": {"alpha": 2, "beta": 50}}])
    assert created == ok(api.get("/experiments/ads"))
    defaults = {
        "policy": "auto",
        "reward": {"kind": "binary"},
        "explore": 0,
        "stream": "per_request",
        "reward_window": 604800,
        "exposure": "select",
        "sticky": False,
        "origins": [],
        "state": "running",
        "default_arm": None,
    }
    assert {field: created[field] for field in defaults} == defaults
    arms = [(arm["name"], arm["alpha"], arm["beta"]) for arm in created["arms"]]
    assert arms == [("z", 1, 1), ("7", 1, 1), ("a", 2, 50)]
    refused(api.post("/experiments", json={"name": "ads", "arms": ["x"]}), 409, "name_taken", "ads")


def arm(**fields):
    return {"arms": ["ok", {"name": "x", **fields}]}


BAD_DEFINITIONS = [
    ({"name": "-ads"}, "name: must be 1 to 64"),
    ({"name": "ads\n"}, "name:"),
    ({"name": "a" * 65}, "name:"),
    ({"arms": []}, "arms:"),
    ({"arms": list(range(10_001))}, "10000"),
    ({"arms": ["1", 1]}, "arms[1].name: '1' is given twice"),
    ({"arms": [""]}, "arms[0].name: must be text of 1 to 200"),
    ({"arms": ["x" * 201]}, "arms[0].name"),
    ({"arms": [True]}, "arms[0].name"),
    ({"arms": ["a\0"]}, "U+0000"),
    ({"arms": [{"name": "a", "state": "retired"}]}, "at least one"),
    ({"polcy": "ucb"}, "polcy: is not a field here; the nearest is 'policy'"),
    ({"policy": "greedy"}, "'thompson'"),
    ({"explore": 1.5}, "explore: must be less than or equal to 1"),
    ({"explore": "0.1"}, "explore:"),
    ({"seed": -1}, "seed:"),
    ({"reward_window": 0}, "reward_window:"),
    ({"default_arm": "c"}, "default_arm: no arm is named 'c'"),
    ({"origins": ["*"]}, "origins[0]"),
    ({"origins": ["https://%2A.example.com"]}, "origins[0]"),
    ({str(i): 0 for i in range(2000)}, "2,000 unknown"),
    ({"origins": ["https://example.com/shop"]}, "no path"),
    ({"reward": {"kind": "revenue"}}, "cap is required"),
    ({"reward": {"sigma": 1}}, "sigma belongs to"),
    ({"reward": {"kind": "gaussian", "sigma": 0}}, "reward.sigma"),
    ({"reward": {"kind": "gaussian", "prior_mean": 5}}, "needs prior_sd"),
    ({"reward": {"kind": "gaussian"}, **arm(prior={"alpha": 1, "beta": 1})}, "arms[1].prior"),
    ({"stream": "sequential"}, "policy 'auto'"),
    ({"stream": "sequential", "policy": "ucb", "explore": 0.1}, "explore"),
    ({"stream": "sequential", "policy": "ucb", "sticky": True}, "sticky"),
    ({"stream": "sequential", "policy": "ucb", "seed": 2**32}, "seed"),
    (arm(prior={"alpha": 0, "beta": 1}), "arms[1].prior.alpha"),
    (arm(prior={"alpha": 1, "beta": 2e12}), "arms[1].prior.beta"),
    (arm(url="javascript:alert(1)"), "arms[1].url"),
    (arm(url="https://example.com/\r\nSet-Cookie:a=b"), "arms[1].url"),
    (arm(payload="x" * 65_535), "64 KiB"),
    (arm(starts_at="2027-02-01T00:00:00Z", ends_at="2027-01-01T00:00:00Z"), "later than"),
]


def test_a_bad_definition_names_its_field_and_creates_nothing(api):
    for fields, words in BAD_DEFINITIONS:
        response = api.post("/experiments", json={"name": "ads", "arms": ["a", "b"], **fields})
        refused(response, 422, "invalid_request", words)
    assert ok(api.get("/experiments")) == {"items": [], "next": None}


@pytest.mark.both_databases
def test_a_payload_comes_back_as_it_was_sent(worker, api):
    payload = {"n": [10**30, 0.1, None, True], "text": '春\0 "%s" $1', "": {}}
    api.create(arms=[{"name": "a", "payload": payload}])
    worker.restart()
    assert api.select()["payload"] == payload


def test_origins_are_spelled_as_a_browser_sends_them(api):
    origins = ["HTTPS://Shop.Example:443/", "http://localhost:3000", "https://bücher.example"]
    expected = ["https://shop.example", "http://localhost:3000", "https://xn--bcher-kva.example"]
    assert api.create(origins=origins)["origins"] == expected


def test_the_list_comes_in_pages(api):
    for name in "edcba":
        api.create(name)
    names, address = [], "/experiments?limit=2"
    while address:
        page = ok(api.get(address))
        names.append([item["name"] for item in page["items"]])
        address = page["next"]
    assert names == [["a", "b"], ["c", "d"], ["e"]]
    refused(api.get("/experiments?limit=0"), 422, "invalid_request", "limit")


@pytest.mark.both_databases
def test_no_edit_resets_a_count(worker, api):
    api.create()
    for name in "aab":
        api.reward(api.select(eligible=[name]))
    assert ok(api.post("/experiments/ads/arms", json={"name": "c"}), 201)["impressions"] == 0
    changed = ok(api.patch("/experiments/ads", json={"policy": "ucb", "reward_window": 60}))
    assert (changed["policy"], changed["reward_window"], changed["explore"]) == ("ucb", 60, 0)
    ok(api.patch("/experiments/ads/arms/a", json={"prior": {"alpha": 5, "beta": 5}}))
    ok(api.patch("/experiments/ads/arms/b", json={"state": "retired"}))
    before = ok(api.get("/experiments/ads"))
    assert [(a["successes"], a["alpha"]) for a in before["arms"]] == [(2, 7), (1, 2), (0, 1)]
    worker.restart()
    assert ok(api.get("/experiments/ads")) == before


def test_fixed_fields_and_clashing_edits_are_refused(api):
    api.create(policy="thompson", stream="sequential")
    before = ok(api.get("/experiments/ads"))
    for field in ("name", "reward", "seed", "stream", "exposure", "sticky"):
        response = api.patch("/experiments/ads", json={field: before[field], "state": "stopped"})
        refused(response, 422, "invalid_request", f"{field}: is fixed")
    for patch in ({"policy": "auto"}, {"explore": 0.1}, {"default_arm": "z"}, {"policy": None}):
        refused(api.patch("/experiments/ads", json=patch), 422, "invalid_request", *patch)
    refused(
        api.post("/select", json={"experiment": "ads", "seed": 1}), 422, "invalid_request", "seed"
    )
    refused(api.post("/experiments/ads/arms", json={"name": "a"}), 409, "name_taken")
    refused(api.patch("/experiments/ads/arms/z", json={}), 404, "unknown_arm")
    refused(api.patch("/experiments/adz", json={}), 404, "unknown_experiment")
    assert ok(api.get("/experiments/ads")) == before


@pytest.mark.both_databases
def test_a_new_creative_needs_a_new_arm_once_there_are_impressions(api):
    api.create(arms=[{"name": "a", "payload": "Shoos"}])
    ok(api.patch("/experiments/ads/arms/a", json={"payload": {"text": "Shoos", "size": 1}}))
    api.select()
    for patch in ({"payload": {"text": "Shoos", "size": True}}, {"url": "https://example.com"}):
        refused(
            api.patch("/experiments/ads/arms/a", json=patch),
            409,
            "arm_has_impressions",
            "keep_counts",
        )
    ok(api.patch("/experiments/ads/arms/a", json={"payload": {"size": 1, "text": "Shoos"}}))
    fixed = ok(api.patch("/experiments/ads/arms/a", json={"payload": "Shoes", "keep_counts": True}))
    assert (fixed["impressions"], api.select()["payload"]) == (1, "Shoes")


@pytest.mark.both_databases
def test_deleting_removes_every_row_even_across_a_restart(worker, api):
    api.create("kept")
    api.reward(api.select("kept"), id="1")
    api.create()
    api.reward_many(
        [{"decision": c["decision"], "id": i} for i, c in enumerate(api.select_many(7000))]
    )
    ok(api.delete("/experiments/ads"), 204)
    refused(api.get("/experiments/ads"), 404, "unknown_experiment")
    worker.restart()
    eventually(lambda: count_rows(worker.settings, "arms") == 2)
    assert [count_rows(worker.settings, t) for t in ("decisions", "events", "cells")] == [1, 1, 1]
    assert_adds_up(worker.settings)


@pytest.mark.both_databases
def test_an_arm_with_no_impressions_can_be_deleted_and_its_name_used_again(api, start_worker):
    api.create(arms=["shown", "junk", "default"], default_arm="default", exposure="view")
    other, arms = start_worker().api, "/experiments/ads/arms"
    api.reward(api.select(eligible=["shown"]))
    unseen = api.select(eligible=["junk"])
    refused(api.delete(f"{arms}/shown"), 409, "arm_has_impressions", "Retire")
    refused(api.delete(f"{arms}/default"), 409, "conflict", "while stopped")
    ok(api.delete(f"{arms}/junk"), 204)
    refused(api.delete(f"{arms}/junk"), 404, "unknown_arm")
    assert list(api.arms()) == [arm["name"] for arm in api.report()["arms"]] == ["shown", "default"]
    assert {choice["arm"] for choice in api.select_many(50)} <= {"shown", "default"}
    ok(other.post(arms, json={"name": "junk"}), 201)
    assert other.select(eligible=["junk"])["arm"] == "junk"

    assert other.reward(unseen) == "counted"  # and so it is listed again, to hold that count
    _, back, _, again = other.arms().values()
    assert back["name"].startswith("junk (deleted") and back["state"] == "retired"
    assert (back["successes"], again["successes"]) == (1, 0)
