import asyncio
import time
from threading import Event

import pytest

from highdraw.service.watching.guardrails import Guardrails
from highdraw.store.queries import metric_periods, visitors
from tests.support.api import eventually, ok
from tests.support.commands import assert_adds_up, count_rows, execute
from tests.support.storage import held_lock
from tests.support.traffic import activity, change, click, visit


def states(api):
    return {name: arm["state"] for name, arm in api.arms().items()}


def refund(api, arm, shown, refunded, metric="refund"):
    choices = api.select_many(shown, eligible=[arm])
    click(api, [choices[i * shown // refunded] for i in range(refunded)], metric=metric)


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
    assert activity(api, "guardrail")[0]["after"]["mean"] == pytest.approx(0.05)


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
    worker, choices, looked, resume = start_worker(), {}, [], Event()
    for name in "1234":
        worker.api.create(name, metrics={"refund": {"max": 0.03}})
        choices[name] = worker.api.select_many(20, name, eligible=["a"])
    worker.stop()

    async def enforce(self, experiment, enforce=Guardrails.enforce):
        again = await enforce(self, experiment)
        looked.append(experiment.name)
        await asyncio.to_thread(resume.wait, 20)
        return again

    monkeypatch.setattr(Guardrails, "enforce", enforce)
    worker.start()
    # The stored ones come in any order, but the one that has had its turn would now be last.
    [first] = eventually(lambda: looked)
    for choice in choices[first]:
        worker.api.reward(choice, metric="refund")
    resume.set()
    eventually(lambda: len(looked) > 1)
    assert looked[1] == first
    assert worker.api.arms(first)["a"]["state"] == "paused"


@pytest.mark.parametrize("sticky", [False, True])
def test_a_few_heavy_visitors_neither_pause_an_arm_nor_shield_it(api, sticky):
    api.create(metrics={"refund": {"max": 0.03}}, sticky=sticky)

    def serve(people):
        return list(visit(api, people, eligible=["a"]).values())

    click(api, serve(range(500))[::50], metric="refund")
    for heavy in ("ann", "bo", "cy"):
        click(api, api.select_many(60, visitor=heavy, eligible=["a"]), metric="refund")
        assert states(api)["a"] == "active"
    click(api, serve(range(500, 1500))[::11], metric="refund")
    assert states(api)["a"] == "paused"


@pytest.mark.both_databases
def test_heavy_traffic_whose_refunds_have_yet_to_come_shields_no_arm(api, clock, monkeypatch):
    monkeypatch.setattr(visitors, "MOST_DECISIONS", 200)
    api.create(metrics={"refund": {"max": 0.03}}, reward_window=86_400)
    earlier = api.select_many(400, eligible=["a"])
    clock.skip(hours=5)
    api.select_many(400, eligible=["a"])
    click(api, earlier[::4], metric="refund")
    assert states(api)["a"] == "paused"


def test_a_crawler_that_never_opens_pauses_nothing(api, clock):
    api.create(metrics={"open": {"min": 0.2}}, reward_window=60)
    for _ in range(10):
        refund(api, "a", 40, 12, "open")
        api.select_many(60, visitor="crawler", eligible=["a"])
    clock.skip(hours=2)
    refund(api, "b", 4, 2, "open")
    assert states(api)["a"] == "active"


@pytest.mark.both_databases
def test_a_metric_that_is_silent_on_all_arms_pauses_none(start_worker, clock, monkeypatch):
    monkeypatch.setattr(metric_periods, "PARTS_AT_ONCE", 3)
    worker = start_worker()
    api, metrics = worker.api, {"open": {"min": 0.2}}
    api.create(arms=list("abc"), policy="uniform", metrics=metrics, reward_window=60, seed=1)

    def run(hours, **opens):
        """One in so many of each arm's impressions is opened. The reward always comes."""
        for _ in range(hours):
            choices = api.select_many(200)
            click(api, choices[::10])
            own = ([c for c in choices if c["arm"] == arm][::n] for arm, n in opens.items())
            if opened := [choice for each in own for choice in each]:
                click(api, opened, metric="open")
            clock.skip(hours=1)
        click(api, [api.select()])  # enforces at once
        return [arm for arm, state in states(api).items() if state == "paused"]

    for _ in range(2):  # before it first comes, and then once it has
        assert run(4) == []
        assert run(3, a=4, b=4, c=4) == []
    worker.stop()
    stored = count_rows(worker.settings, "metric_cells")
    api = start_worker().api  # which merges the closed periods
    eventually(lambda: count_rows(worker.settings, "metric_cells") < stored)
    assert run(6, a=4, b=4) == ["c"]


@pytest.mark.both_databases
@pytest.mark.parametrize("hours_heard", [0, 2])
def test_a_metric_that_stays_silent_is_merged_and_pauses_none(
    worker, clock, monkeypatch, hours_heard
):
    monkeypatch.setattr(metric_periods, "PARTS_AT_ONCE", 3)
    worker.api.create(policy="uniform", metrics={"open": {"min": 0.2}}, reward_window=60, seed=1)

    def run(hours, opened):
        for _ in range(hours):
            choices = worker.api.select_many(200)
            click(worker.api, choices[::10])
            if opened:
                click(worker.api, [c for c in choices if c["arm"] in opened][::4], metric="open")
            clock.skip(hours=1)
        click(worker.api, [worker.api.select()])  # enforces at once
        return [arm for arm, state in states(worker.api).items() if state == "paused"]

    run(hours_heard, "ab")
    periods = "SELECT count(DISTINCT period) FROM metric_cells"
    for _ in range(2):
        assert run(6, "") == []
        worker.restart()  # which merges the closed periods
        eventually(lambda: execute(worker.settings, periods) <= 5)
    assert run(3, "ab") == []
    assert_adds_up(worker.settings)
    assert run(5, "a") == ["b"]
