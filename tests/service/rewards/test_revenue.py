import pytest

from tests.support.api import refused

pytestmark = pytest.mark.both_databases


@pytest.fixture
def choice(api):
    api.create(arms=["a"], reward={"kind": "revenue", "cap": 100})
    return api.select(visitor="ann@example.com")


def earned(api):
    return api.total("purchases"), api.total("revenue")


def test_two_orders_add_up_and_a_refund_stands_when_the_file_comes_again(api, choice, clock):
    by = {"experiment": "ads", "visitor": "ann@example.com", "at": clock.text()}
    orders = [{**by, "id": "A", "value": 19.99}, {**by, "id": "B", "value": 5.01}]
    assert api.reward_many(orders)["counted"] == 2
    assert earned(api) == (1, 25)
    clock.skip(days=20)
    assert api.reward(**{**orders[0], "value": 0, "replace": True, "at": clock.text()}) == "counted"
    assert api.reward_many(orders)["duplicate"] == 2
    assert earned(api) == (1, 5.01)
    api.reward(choice, id="B", value=0, replace=True)
    assert earned(api) == (0, 0)


def test_the_cap_applies_to_the_sum_and_a_refund_to_the_uncapped_amounts(api, choice):
    api.reward(choice, id="A", value=80)
    api.reward(choice, id="B", value=70)
    assert earned(api) == (1, 100)
    api.reward(choice, id="A", value=10, replace=True)
    assert earned(api) == (1, 80)


def test_another_amount_is_a_conflict(api, choice):
    assert [api.reward(choice, id="A", value=30) for _ in range(2)] == ["counted", "duplicate"]
    assert api.reward(choice, value=30) == "duplicate"
    for fields in ({"id": "A", "value": 31}, {"id": "A", "value": 0}, {"value": 31}):
        refused(api.try_reward(choice, **fields), 409, "conflict", "30", "replace")
    refused(api.try_reward(choice, id="B", value=-5), 422, "invalid_request", "never negative")
    assert earned(api) == (1, 30)


def test_a_correction_finds_its_order_by_id_or_as_the_only_one(api, choice):
    api.reward(choice, id="A", value=30)
    api.reward(choice, value=20, replace=True)
    assert earned(api) == (1, 20)
    api.reward(api.select(), id="A", value=10, replace=True)
    assert earned(api) == (1, 10)
    api.reward(choice, id="B", value=1)
    refused(api.try_reward(choice, value=0, replace=True), 409, "conflict", "2 orders")


def test_a_refund_that_overtakes_its_order_stands(api, choice):
    api.reward(choice, id="A", value=10, replace=True)
    assert api.reward(choice, id="A", value=30) == "duplicate"
    assert earned(api) == (1, 10)


def test_the_refund_of_an_order_that_came_too_late_counts_nothing(api, choice, clock):
    clock.skip(days=8)
    refused(api.try_reward(choice, id="A", value=30), 410, "expired")
    refused(api.try_reward(choice, id="A", value=10, replace=True), 410, "expired")
    assert earned(api) == (0, 0)
