"""Concluded experiments, of which a worker keeps only a few unpacked."""

import pytest

from highdraw.service.experiments import archive
from highdraw.service.runtime import upkeep
from tests.support.api import eventually, ok, refused
from tests.support.commands import count_rows
from tests.support.storage import held_lock
from tests.support.traffic import change

NAMES = [f"story-{i}" for i in range(4)]


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr(archive, "MOST_UNPACKED", 1)
    monkeypatch.setattr(upkeep, "PACK_SECONDS", 0.02)


def conclude_all(api):
    """Returns a choice of each, from before it concluded."""
    choices = []
    for name in NAMES:
        arms = [
            "a",
            {"name": name, "payload": {"text": "é"}, "prior": {"alpha": 0.1 + 0.2, "beta": 3}},
        ]
        api.create(name, arms, origins=[f"https://{name}.example"])
        choices.append(api.select(name))
        ok(api.post(f"/experiments/{name}/conclude", json={"arm": name}))
    return choices


def unpacked(worker):
    return len(worker.app.app.state.service.catalog.by_id)


@pytest.mark.both_databases
def test_they_read_the_same_and_follow_every_change(start_worker):
    api = start_worker().api
    choices = conclude_all(api)
    views = [ok(api.get(f"/experiments/{name}")) for name in NAMES]
    worker = start_worker()
    other = worker.api
    assert unpacked(worker) == 0
    assert [ok(other.get(f"/experiments/{name}")) for name in NAMES] == views
    assert [
        item["name"] for item in ok(other.get("/experiments?state=concluded"))["items"]
    ] == NAMES
    for clicks in (0, 1):
        for name in NAMES:
            eventually(lambda: sum(a["successes"] for a in other.report(name)["arms"]) == clicks)  # noqa: B023
        api.reward_many([{"decision": choice["decision"]} for choice in choices])
        eventually(lambda: unpacked(worker) == 1)
    change(api, experiment=NAMES[0], state="running")
    ok(api.delete(f"/experiments/{NAMES[1]}"), 204)
    eventually(lambda: other.select(NAMES[0])["decision"])
    eventually(lambda: len(ok(other.get("/experiments"))["items"]) == 3)
    refused(other.post("/experiments", json={"name": NAMES[2], "arms": ["a"]}), 409, "name_taken")
    assert worker.browser(f"https://{NAMES[2]}.example").select(NAMES[2])["arm"] == NAMES[2]


def test_they_are_served_while_storage_is_down_and_are_still_pruned(start_worker, clock):
    first = start_worker()
    conclude_all(first.api)
    first.restart()
    with held_lock(first.settings):
        for name in NAMES * 2:
            assert first.browser(f"https://{name}.example").select(name)["arm"] == name
    first.stop()
    clock.skip(days=30)
    start_worker(retention_days=1)
    eventually(lambda: count_rows(first.settings, "decisions") == 0)
