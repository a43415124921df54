import asyncio
import time
from threading import Event

import pytest

from highdraw.service.watching.guardrails import Guardrails
from tests.support.api import eventually, ok
from tests.support.storage import held_lock
from tests.support.traffic import activity, change, click


def states(api):
    return {name: arm["state"] for name, arm in api.arms().items()}


def refund(api, arm, shown, refunded, metric="refund"):
    click(api, api.select_many(shown, eligible=[arm])[:refunded], metric=metric)


@pytest.mark.both_databases
def test_an_arm_surely_past_max_is_paused_until_someone_resumes_it(worker, api):
    api.create(arms=["fine", "dear"], metrics={"refund": {"max": 0.03}})
    refund(api, "fine", 500, 19)
    refund(api, "dear", 500, 45)
    assert states(api) == {"fine": "active", "dear": "paused"}
    assert api.arms()["dear"]["paused_by"] == "refund"
    [notice] = activity(api, "guardrail")
    assert notice["by"] is None
    assert "averages 9.00%, which is surely above the limit of 3.00%" in notice["text"]
    assert change(api, "dear", state="active")["paused_by"] is None
    worker.restart()
    refund(api, "dear", 500, 200)
    assert states(api)["dear"] == "active"
    change(api, metrics={"refund": {"max": 0.05}})
    eventually(lambda: states(api) == {"fine": "active", "dear": "paused"})


def test_single_rewards_trip_it_once_though_two_workers_see_them(start_worker):
    api, other = start_worker().api, start_worker().api
    api.create(metrics={"cost": {"kind": "gaussian", "max": 2}})
    for i, choice in enumerate(api.select_many(40, eligible=["b"])):
        (api, other)[i % 2].reward(choice, metric="cost", value=5 + i % 3)
    eventually(lambda: states(api) == states(other) == {"a": "active", "b": "paused"})
    assert len(activity(api, "guardrail")) == 1


def test_the_last_arm_that_can_be_served_is_spared_until_there_is_another(api, clock):
    arms = ["bad", "worse", {"name": "later", "starts_at": clock.text(days=1)}]
    api.create(arms=arms, metrics={"refund": {"max": 0.03}})
    bad, worse = (api.select_many(200, eligible=[arm]) for arm in arms[:2])
    click(api, bad[:60] + worse[:90], metric="refund")
    assert states(api) == {"bad": "active", "worse": "paused", "later": "active"}
    ok(api.post("/experiments/ads/arms", json={"name": "new"}), 201)
    eventually(lambda: states(api)["bad"] == "paused")


@pytest.mark.both_databases
def test_min_waits_for_windows_to_close(api, clock):
    api.create(metrics={"open": {"min": 0.2}}, reward_window=86_400)
    refund(api, "a", 400, 120, "open")
    refund(api, "b", 400, 20, "open")
    clock.skip(hours=20)
    refund(api, "a", 5000, 1, "open")  # a wave that has only just been sent
    assert states(api) == {"a": "active", "b": "active"}
    clock.skip(hours=5)
    eventually(lambda: states(api) == {"a": "active", "b": "paused"})
    assert activity(api, "guardrail")[0]["after"]["mean"] == 0.05


def test_a_wait_for_storage_does_not_put_the_guardrails_to_sleep(worker, api, clock):
    api.create(arms=list("abc"), metrics={"open": {"min": 0.2, "max": 0.5}}, reward_window=3600)
    refund(api, "a", 400, 1, "open")
    with held_lock(worker.settings):
        clock.skip(hours=2)
        time.sleep(1.2)
    eventually(lambda: states(api)["a"] == "paused")
    for choice in api.select_many(30, eligible=["b"]):
        api.reward(choice, metric="open")
    eventually(lambda: states(api)["b"] == "paused")


def test_after_a_restart_a_new_breach_goes_before_the_stored_experiments(start_worker, monkeypatch):
    worker = start_worker()
    for name in "1234":
        worker.api.create(name, metrics={"refund": {"max": 0.03}})
        worker.api.select(name)
    worker.api.create(metrics={"refund": {"max": 0.03}}, exposure="view")  # with no counts, so last
    choices, looked, resume = worker.api.select_many(20, eligible=["a"]), [], Event()
    worker.stop()

    async def enforce(self, experiment, enforce=Guardrails.enforce):
        looked.append(experiment.name)
        await asyncio.to_thread(resume.wait, 20)
        return await enforce(self, experiment)

    monkeypatch.setattr(Guardrails, "enforce", enforce)
    worker.start()
    eventually(lambda: looked)
    for choice in choices:
        worker.api.reward(choice, metric="refund")
    resume.set()
    eventually(lambda: states(worker.api)["a"] == "paused")
    assert looked[1] == "ads"
