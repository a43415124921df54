from collections import Counter

import numpy as np
import pytest

from tests.support.api import ok, refused


def slate(api, slots, experiment="ads", **fields):
    body = {"experiment": experiment, "slots": slots, **fields}
    return ok(api.post("/select/slate", json=body))["choices"]


@pytest.mark.both_databases
def test_a_slate_holds_distinct_arms_each_with_its_own_decision(api):
    api.create(arms=list("abcd"), explore=0.5)
    for _ in range(10):
        choices = slate(api, 9, exclude=["d"])
        assert sorted(choice["arm"] for choice in choices) == ["a", "b", "c"]
    assert {api.reward(choice) for choice in choices} == {"counted"}
    assert (api.total("impressions"), api.total("successes")) == (30, 3)


def test_the_best_arms_come_in_random_order(api):
    arms = [{"name": n, "prior": {"alpha": 1e4 * r, "beta": 1e5}} for r, n in enumerate("dcba", 1)]
    api.create(arms=arms, seed=1)
    orders = Counter("".join(choice["arm"] for choice in slate(api, 2)) for _ in range(80))
    assert orders.keys() == {"ab", "ba"} and min(orders.values()) > 25


def test_the_best_ad_wins_though_the_slots_are_seen_unequally(api):
    # Ten times the usual rates, so that a short run can tell the arms apart.
    rates = dict(zip("abcdef", (0.06, 0.07, 0.08, 0.09, 0.09, 0.16), strict=True))
    api.create(arms=list(rates), seed=5, policy="thompson")
    rng = np.random.default_rng(5)
    for _ in range(15):
        pages = [zip(slate(api, 3), (1, 0.5, 0.25), strict=True) for _ in range(100)]
        clicked = [c for page in pages for c, seen in page if rng.random() < seen * rates[c["arm"]]]
        api.reward_many([{"decision": choice["decision"]} for choice in clicked])
    assert api.report()["leader"] == "f"


@pytest.mark.parametrize("fields", [{"sticky": True}, {"stream": "sequential", "policy": "ucb"}])
def test_sticky_and_sequential_experiments_serve_no_slates(api, fields):
    api.create(**fields)
    response = api.post("/select/slate", json={"experiment": "ads", "slots": 1})
    refused(response, 422, "invalid_request", "Use /select")


@pytest.mark.both_databases
def test_with_view_exposure_a_decision_counts_once_it_is_seen_or_rewarded(api, clock):
    api.create(arms=list("abc"), exposure="view")
    seen, clicked, unseen = slate(api, 3)
    assert api.total("impressions") == 0

    def confirm(choice):
        return api.post("/impression", json={"decision": choice["decision"]})

    assert [ok(confirm(seen))["status"] for _ in range(2)] == ["counted", "duplicate"]
    assert (api.reward(clicked), ok(confirm(clicked))["status"]) == ("counted", "duplicate")
    clock.skip(days=8)
    refused(confirm(unseen), 410, "expired")
    assert (api.total("impressions"), api.total("successes")) == (2, 1)
