"""Rewards of visitors who were served an arm with no decision."""

import pytest

from tests.support.api import eventually, refused
from tests.support.commands import assert_adds_up, execute
from tests.support.storage import held_lock
from tests.support.traffic import change, visit
from tests.support.uploads import lines, upload

REVENUE = {"kind": "revenue", "cap": 500}


def order(api, visitor, id, **fields):
    return api.reward(experiment="ads", visitor=visitor, id=id, value=10, **fields)


@pytest.mark.both_databases
@pytest.mark.parametrize("sticky", [True, False])
@pytest.mark.parametrize("in_batch", [True, False])
def test_orders_at_another_price_do_not_go_to_the_old_one(worker, api, clock, sticky, in_batch):
    api.create(arms=["usual", "higher"], sticky=sticky, reward=REVENUE)
    visit(api, ["moved", "away"], eligible=["usual"])
    api.select(visitor="same", eligible=["higher"])
    assert order(api, "moved", "early") == "counted"
    clock.skip(hours=2)
    change(api, state="stopped", default_arm="higher")
    served = ["moved", "same", "new"]
    visit(api, served) if in_batch else [api.select(visitor=visitor) for visitor in served]
    statuses = [order(api, visitor, visitor) for visitor in (*served, "away")]
    assert statuses == ["ignored", "ignored", "ignored", "counted"]
    assert order(api, "moved", "sent late", at=clock.text(hours=-1)) == "counted"
    assert (
        api.reward(experiment="ads", visitor="moved", id="early", value=4, replace=True)
        == "counted"
    )
    assert [arm["revenue"] for arm in api.arms().values()] == [24, 0]

    change(api, state="running")
    assert order(api, "moved", "still at the higher price") == "ignored"
    refused(
        api.try_reward(experiment="ads", visitor="new", id="x", value=1), 404, "unknown_visitor"
    )
    api.select(visitor="moved", eligible=["usual"])
    assert order(api, "moved", "back") == "counted"
    assert api.arms()["usual"]["impressions"] == (2 if sticky else 3)
    assert_adds_up(worker.settings)


def test_while_stopped_an_upload_ignores_what_has_no_decision_and_counts_late_opens(api, clock):
    api.create(sticky=True)
    api.select(visitor="long ago")
    clock.skip(days=8)
    api.select(visitor="reader")
    change(api, state="stopped")
    rows = [f"{visitor},{clock.text()}" for visitor in ("reader", "long ago", "stranger")]
    receipt = upload(api, lines("visitor,at", *rows), experiment="ads")
    assert (receipt["counted"], receipt["ignored"], receipt["rejected"]) == (1, 2, 0)


def test_an_arm_served_during_an_outage_is_noted_afterwards(worker, api):
    api.create(arms=["usual", "higher"], sticky=True, reward=REVENUE, default_arm="higher")
    api.select(visitor="v", eligible=["usual"])
    with held_lock(worker.settings):
        assert api.select(visitor="v")["arm"] == "higher"
    eventually(lambda: execute(worker.settings, "SELECT count(left_at) FROM decisions"))
    assert order(api, "v", "during") == "ignored"
    assert api.select(visitor="v")["arm"] == "usual"
    assert (order(api, "v", "after"), api.total("impressions")) == ("counted", 1)


def test_the_refund_of_an_ignored_order_is_ignored_too(worker, api, clock):
    api.create(arms=["usual", "higher"], sticky=True, reward=REVENUE)
    api.select(visitor="v", eligible=["usual"])
    clock.skip(hours=2)
    change(api, state="stopped", default_arm="higher")
    api.select(visitor="v")
    assert [order(api, "v", id) for id in ("during", "before")] == ["ignored"] * 2
    assert order(api, "v", "before", at=clock.text(hours=-1)) == "counted"
    change(api, state="running")
    api.select(visitor="v")
    assert [order(api, "v", "during", replace=again) for again in (True, False)] == ["ignored"] * 2
    assert order(api, "v", "before") == "duplicate"
    assert api.total("revenue") == 10
    assert_adds_up(worker.settings)
