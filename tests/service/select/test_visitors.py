from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ok, refused

pytestmark = pytest.mark.both_databases
TEN = list("abcdefghij")


def test_two_first_selects_at_once_give_one_arm_and_one_impression(start_worker):
    one, two = start_worker().api, start_worker().api
    one.create(arms=TEN, sticky=True)
    with ThreadPoolExecutor(8) as pool:
        racing = [
            pool.submit(api.select, visitor=f"v{i}") for i in range(10) for api in (one, two) * 2
        ]
    assert len({(each.result()["arm"], each.result()["decision"]) for each in racing}) == 10
    assert len({choice["decision"] for choice in one.select_many(5, visitor="new")}) == 1
    assert one.total("impressions") == 11


def test_a_return_restarts_the_window(api, clock):
    api.create(arms=TEN, sticky=True)
    first = api.select(visitor=" Ann@Example.com ")
    clock.skip(days=6)
    assert api.select(visitor="ann@example.com") == first
    clock.skip(days=2)
    assert api.reward(experiment="ads", visitor="ANN@example.com", id="order") == "counted"
    arm = api.arms()[first["arm"]]
    assert (arm["impressions"], arm["successes"]) == (1, 1)


def test_after_the_window_a_new_decision_is_on_the_same_arm_and_no_new_impression(api, clock):
    api.create(arms=TEN, sticky=True, policy="uniform")
    visits = []
    for _ in range(5):
        visits.append(api.select(visitor="v"))
        clock.skip(days=8)
    assert len({visit["arm"] for visit in visits}) == 1
    assert len({visit["decision"] for visit in visits}) == 5
    assert api.total("impressions") == 1


def test_a_visitor_moves_only_when_their_arm_cannot_be_served(api):
    api.create(arms=TEN, sticky=True)
    first = api.select(visitor="v")["arm"]
    ok(api.patch(f"/experiments/ads/arms/{first}", json={"state": "paused"}))
    second = api.select(visitor="v")
    ok(api.patch(f"/experiments/ads/arms/{first}", json={"state": "active"}))
    assert second["arm"] != first
    assert api.select(visitor="v") == second


def test_a_reward_by_visitor_credits_their_latest_decision_before_it(api, clock):
    api.create()
    for arm in "ab":
        api.select(visitor="v", eligible=[arm])
        clock.skip(hours=1)
    api.reward(experiment="ads", visitor="v", at=clock.text(minutes=-62))
    assert [arm["successes"] for arm in api.arms().values()] == [1, 0]
    for fields in ({"visitor": "v", "at": clock.text(hours=-3)}, {"visitor": "V", "id": "x"}):
        refused(api.try_reward(experiment="ads", **fields), 404, "unknown_visitor")
    refused(api.try_reward(experiment="ads", visitor="v"), 422, "invalid_request", "id or at")


@pytest.mark.parametrize("field", ["id", "at"])
def test_a_repeat_by_visitor_does_not_credit_a_newer_decision(api, clock, field):
    api.create()
    reward = {"experiment": "ads", "visitor": "v", field: clock.text(minutes=4)}
    statuses = []
    for _ in range(2):
        api.select(visitor="v")
        statuses.append(api.reward(**reward))
    assert statuses == ["counted", "duplicate"]
