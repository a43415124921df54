"""Keeping an experiment's settings in a file."""

import pytest

from tests.support.api import ok, refused
from tests.support.traffic import activity, change, click

FILE = {
    "arms": ["a", {"name": "b", "payload": {"text": "B"}, "prior": {"alpha": 2, "beta": 3}}],
    "holdout": {"share": 0.1, "arm": "a"},
    "metrics": {"refund": {"max": 0.03}},
    "features": {"device": "category"},
    "ends_at": "2999-01-01T00:00:00Z",
}


def put(api, body, name="ads", **query):
    return api.put(f"/experiments/{name}", json=body, params=query)


@pytest.mark.both_databases
@pytest.mark.parametrize("reward", [{"kind": "binary"}, {"kind": "revenue", "cap": 9}])
def test_what_get_gives_can_be_put_back_or_elsewhere(api, reward):
    assert ok(put(api, FILE, dry_run=True))["changes"][0]["kind"] == "experiment_created"
    assert ok(api.get("/experiments"))["items"] == []
    fresh = ok(put(api, FILE | {"reward": reward}), 201)
    click(api, api.select_many(5), value=1)
    used = ok(api.get("/experiments/ads"))
    assert ok(put(api, used | {"seed": 1})) == used
    assert len(activity(api)) == 1
    copy = ok(put(api, used | {"name": "copy"}, "copy"), 201)
    assert copy == fresh | {"name": "copy", "created_at": copy["created_at"]}


def test_what_is_left_out_stays_and_a_dry_run_lists_the_rest(api):
    before = ok(put(api, FILE), 201)
    edit = {"default_arm": "c", "arms": [{"name": "b", "url": "https://example.com/"}, "c"]}
    changes = ok(put(api, edit, dry_run=True))["changes"]
    assert [each["kind"] for each in changes] == ["arm_changed", "arm_added", "experiment_changed"]
    assert ok(api.get("/experiments/ads")) == before
    after = ok(put(api, edit))
    assert [item["text"] for item in activity(api)[1:]] == [each["text"] for each in changes]
    assert (after["holdout"], after["arms"][1]["payload"]) == (FILE["holdout"], {"text": "B"})
    assert [arm["name"] for arm in after["arms"]] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ({"sticky": True}, 409, "conflict"),
        ({"reward": {"kind": "gaussian"}}, 409, "conflict"),
        ({"name": "other"}, 409, "conflict"),
        ({"arms": ["c", {"name": "b", "payload": 1}]}, 409, "arm_has_impressions"),
        ({"arms": ["c", "c"]}, 422, "invalid_request"),
        ({"features": {"device": "number"}}, 422, "invalid_request"),
        ({"explroe": 0.1}, 422, "invalid_request"),
    ],
)
def test_it_is_all_or_nothing(api, body, status, code):
    ok(put(api, FILE), 201)
    api.select(eligible=["b"])
    before = ok(api.get("/experiments/ads"))
    refused(put(api, {"explore": 0.5, "arms": ["c"]} | body), status, code)
    assert ok(api.get("/experiments/ads")) == before


@pytest.mark.parametrize("query", ["dry_run", "dry_run=", "dryrun"])
def test_a_dry_run_with_no_value_never_writes(api, query):
    api.create()
    rewards = {"rewards": [{"decision": api.select()["decision"]}]}
    before = ok(api.get("/experiments/ads"))
    for response in (
        api.put(f"/experiments/ads?{query}", json={"explore": 0.5}),
        api.post(f"/reward/batch?{query}", json=rewards),
    ):
        refused(response, 422, "invalid_request", "dry_run")
    assert ok(api.get("/experiments/ads")) == before
    assert ok(api.post("/reward/batch?timezone=&metric=", json=rewards))["counted"] == 1


def test_a_new_experiment_needs_a_sound_name_and_an_arm(api):
    refused(put(api, FILE, "no good"), 422, "invalid_request", "name")
    refused(put(api, {}), 422, "invalid_request", "arms")


def test_it_neither_reopens_nor_undoes_a_guardrail(api):
    file = ok(put(api, FILE), 201)
    click(api, api.select_many(50, eligible=["b"]), metric="refund")
    ok(api.post("/experiments/ads/conclude"))
    view = ok(put(api, file | {"metrics": {"refund": {"max": 0.5}}}))
    assert (view["state"], view["arms"][1]["state"]) == ("concluded", "paused")
    assert ok(put(api, view)) == view
    change(api, "b", state="active")
    change(api, "b", state="paused")
    assert ok(put(api, file))["arms"][1]["state"] == "active"
