"""A key with a prefix learns nothing of other experiments."""

import pytest

from tests.support.api import ok, refused
from tests.support.traffic import activity
from tests.support.uploads import lines, tally, upload


@pytest.fixture
def team(worker, api):
    """Makes a client of a role."""
    api.create("shop-ads")
    api.create("Shop-secret", arms=[{"name": "a", "url": "https://example.com/"}])

    def client(role):
        made = ok(api.post("/keys", json={"name": role, "role": role, "prefix": "shop-"}), 201)
        return worker.client(made["key"])

    return client


def test_another_experiment_answers_as_one_that_does_not_exist(team):
    def answers(name):
        at, row = f"/experiments/{name}", {"id": 1, "arm": "a", "impressions": 1, "successes": 0}
        by_visitor = {"experiment": name, "visitor": "v", "id": 1}
        yield from (editor.get(at + page) for page in ("", "/report", "/history", "/decisions"))
        yield from (editor.request(method, at, json={}) for method in ("PATCH", "PUT"))
        yield editor.post("/experiments", json={"name": name, "arms": ["a"]})
        yield editor.post(f"{at}/arms", json={"name": "a"})
        yield editor.patch(f"{at}/arms/a", json={})
        yield editor.post(f"{at}/conclude")
        yield editor.get("/activity", params={"experiment": name})
        yield server.post("/select", json={"experiment": name})
        yield server.post("/select/slate", json={"experiment": name, "slots": 1})
        yield server.post("/select/batch", json={"requests": [{"experiment": name}]})
        yield server.post("/reward", json=by_visitor)
        yield server.post(
            "/reward/batch", json={"rewards": [by_visitor | {"at": "2026-01-01T00:00:00Z"}]}
        )
        yield server.post(f"{at}/observations", json={"observations": [row]})

    editor, server = team("edit"), team("serve")
    real, missing = ([r.text for r in answers(name)] for name in ("Shop-secret", "Shop-absent"))
    assert real == missing
    assert all("start with 'shop-'" in text for text in real)


def test_tokens_lists_activity_and_metrics_keep_to_the_prefix(api, team):
    reader, server = team("read"), team("serve")
    own, other = server.select("shop-ads"), api.select("Shop-secret")
    refused(server.try_reward(other), 404, "unknown_decision")
    refused(
        server.post("/impression", json={"decision": other["decision"]}), 404, "unknown_decision"
    )
    receipt = upload(server, lines("decision", own["decision"], other["decision"]))
    assert tally(receipt) == (1, 0, {"unknown_decision": 1})
    assert api.total("successes", "Shop-secret") == 0
    assert [item["name"] for item in ok(reader.get("/experiments"))["items"]] == ["shop-ads"]
    assert ok(reader.get("/experiments?prefix=S"))["items"] == []
    assert {item["experiment"] for item in activity(reader)} == {"shop-ads"}
    refused(reader.get("/metrics"), 403, "forbidden")
    assert [key["prefix"] for key in ok(api.get("/keys"))["items"]] == ["shop-"] * 2
    admin = {"name": "boss", "role": "admin", "prefix": "shop-"}
    refused(api.post("/keys", json=admin), 422, "invalid_request", "prefix")
