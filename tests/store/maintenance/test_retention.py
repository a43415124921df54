"""Clocks that jump, and decisions that grow old."""

from unittest.mock import Mock

import pytest

from highdraw.service.runtime import upkeep
from highdraw.store.maintenance import retention
from tests.support.api import eventually, ok, refused
from tests.support.commands import assert_adds_up, count_rows

pytestmark = pytest.mark.both_databases


@pytest.mark.parametrize("days", [1, -1])
def test_a_jump_of_the_clock_loses_and_doubles_nothing(worker, api, clock, days):
    api.create(sticky=True)
    choices = []
    for jump in (days, -days, 0):
        choices += [*api.select_many(150), api.select(visitor="v")]
        clock.skip(days=jump)
        worker.restart()
    receipt = api.reward_many([{"decision": choice["decision"]} for choice in choices])
    assert (receipt["counted"], receipt["duplicate"], api.total("impressions")) == (451, 2, 451)
    assert_adds_up(worker.settings)


def test_a_jump_of_the_clock_prunes_nothing(start_worker, clock, monkeypatch):
    monkeypatch.setattr(upkeep, "PRUNE_SECONDS", 0.01)
    looks = Mock(wraps=retention.has_decision_before)
    monkeypatch.setattr(retention, "has_decision_before", looks)
    api = start_worker(retention_days=0.5).api
    api.create(reward_window=60)
    choice = api.select()
    clock.skip(days=1)
    # One pass may have read the clock already. The next has ended when a third begins.
    passes = looks.call_count
    eventually(lambda: looks.call_count >= passes + 3)
    clock.skip(days=-1)
    assert api.reward(choice) == "counted"


def test_old_decisions_are_pruned_outside_their_window_and_the_counts_stay(start_worker, clock):
    first = start_worker()
    api = first.api
    api.create(reward_window=86_400, exposure="view", reward={"kind": "revenue", "cap": 5})
    api.create("patient", reward_window=100 * 86_400)
    api.create("sticky", sticky=True, reward_window=30 * 86_400)
    old, waiting = api.select_many(4500), api.select("patient")
    api.reward_many(
        [{"decision": c["decision"], "id": i, "value": i % 7} for i, c in enumerate(old[::2])]
    )
    api.select("sticky", visitor="v")
    clock.skip(days=25)
    returning, young = api.select("sticky", visitor="v"), api.select()
    clock.skip(days=9)
    before = api.arms()
    first.restart()
    assert count_rows(first.settings, "decisions") == 4503
    first.stop()

    worker = start_worker(retention_days=10)
    eventually(lambda: count_rows(worker.settings, "decisions") == 3)
    assert (worker.api.arms(), count_rows(worker.settings, "events")) == (before, 2250)
    refused(worker.api.try_reward(old[0], value=1, replace=True), 404, "unknown_decision")
    assert [worker.api.reward(choice) for choice in (waiting, returning)] == ["counted"] * 2
    refused(worker.api.try_reward(young, id=0, value=1, replace=True), 404, "unknown_decision")
    assert worker.api.reward(young, value=1, replace=True) == "counted"
    assert_adds_up(worker.settings)


def test_old_tombstones_go_and_a_worker_that_missed_them_still_forgets(
    start_worker, clock, monkeypatch
):
    one, cut_off = start_worker(), start_worker()
    one.api.create("old")
    ok(cut_off.api.get("/experiments/old"))
    writer = cut_off.app.app.state.service.writer
    with monkeypatch.context() as patch:
        patch.setattr(writer, "_poll_is_due", lambda: False)
        for name in ("old", "new"):
            one.api.post("/experiments", json={"name": name, "arms": ["a"]})
            ok(one.api.delete(f"/experiments/{name}"), 204)
            eventually(lambda: count_rows(one.settings, "arms") == 0)
            clock.skip(days=2)
        assert count_rows(one.settings, "experiments") == 1
        ok(cut_off.api.get("/experiments/old"))
    eventually(lambda: cut_off.api.get("/experiments/old").status_code == 404)
