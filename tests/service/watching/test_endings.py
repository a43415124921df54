"""Concluding, and the winner that is announced with nobody asking."""

from contextlib import nullcontext

import pytest

from tests.support.api import eventually, ok, refused
from tests.support.audiences import FAVOURITES, FEATURES, favourites_served, teach
from tests.support.storage import held_lock
from tests.support.traffic import activity, change, click, observe


def conclude(api, **body):
    return ok(api.post("/experiments/ads/conclude", json=body))


def served(api, **fields):
    choices = api.select_many(20, **fields)
    assert {(c["decision"], c["unrecorded"]) for c in choices} == {(None, "stopped")}
    return {choice["arm"] for choice in choices}


@pytest.mark.both_databases
def test_everyone_gets_the_best_arm_for_good_whatever_its_schedule(worker, api, clock):
    api.create(arms=["a", {"name": "b", "ends_at": clock.text(hours=1)}, "c", "d"])
    late = api.select_many(400, eligible=["a"])
    observe(api, a=(50, 1000), b=(300, 1000), c=(150, 1000), d=(600, 1000))
    change(api, "d", state="retired")
    clock.skip(hours=2)
    view = ok(api.post("/experiments/ads/conclude"))
    conclusion = view["conclusion"]
    assert (view["state"], conclusion["arm"], conclusion["reason"]) == ("concluded", "b", "manual")
    assert conclusion["winner"] == {"arm": "b", "provisional": True}
    click(api, late)
    clock.skip(days=400)
    worker.restart()
    assert (served(api), served(api, eligible=["c"])) == ({"b"}, {"c"})
    assert conclude(api)["conclusion"] == conclusion
    assert [item["by"] for item in activity(api, "concluded")] == ["admin"]
    with held_lock(worker.settings) if not worker.settings.database_url else nullcontext():
        assert api.select()["arm"] == "b"


def test_a_named_arm_must_be_active(api):
    api.create(arms=["a", "b", {"name": "c", "state": "paused"}])
    path = "/experiments/ads/conclude"
    refused(api.post(path, json={"arm": "c"}), 409, "no_eligible_arm", "'c' is paused")
    refused(api.post(path, json={"arm": "z"}), 422, "unknown_arm")
    assert (conclude(api, arm="b")["conclusion"]["winner"], served(api)) == (None, {"b"})
    conclude(api, arm="a")
    assert served(api) == {"a"}
    change(api, "a", state="paused")
    assert served(api) == {"b"}


def test_it_ends_at_its_time_and_can_be_reopened(start_worker, clock):
    api, other = start_worker().api, start_worker().api
    ends_at = api.create(ends_at=clock.text(hours=1), conclude_on_winner=True)["ends_at"]
    api.create("untouched", ends_at=ends_at, default_arm="b")
    observe(api, a=(10, 200), b=(14, 200))
    eventually(lambda: other.total("impressions") == 400)
    clock.skip(hours=1)
    assert served(other) == {"b"}
    conclusion = ok(api.get("/experiments/ads"))["conclusion"]
    assert conclusion == {"arm": "b", "reason": "ends_at", "at": ends_at, "winner": None}
    eventually(lambda: len(activity(api, "concluded")) == 2)
    eventually(lambda: served(other, experiment="untouched") == {"b"})
    view = change(api, state="running")
    assert [view[f] for f in ("conclusion", "ends_at", "conclude_on_winner")] == [None, None, False]
    eventually(lambda: other.select()["decision"])
    assert len(activity(api, "concluded")) == 2


def test_it_does_not_conclude_before_it_began(api):
    created_at = api.create(ends_at="2020-01-01T00:00:00Z")["created_at"]
    assert ok(api.get("/experiments/ads"))["conclusion"]["at"] == created_at


@pytest.mark.parametrize("reopened", [False, True])
def test_an_end_time_in_the_past_concludes_it_now(api, clock, reopened):
    past = clock.text(hours=1)
    api.create(ends_at=past if reopened else None)
    clock.skip(hours=5)
    ok(api.get("/experiments/ads"))
    served_at = clock.text()
    change(api, ends_at=past, state="running")
    view = ok(api.get("/experiments/ads"))
    assert view["ends_at"] < served_at[:19] <= view["conclusion"]["at"]


@pytest.mark.parametrize("states", [[], ["paused"], ["paused", "active"]])
def test_an_arm_given_an_end_in_the_past_competes_until_now(api, clock, states):
    api.create(arms=["a", "b", "c"])
    observe(api, a=(305, 1000), b=(300, 1000), c=(50, 1000))
    clock.skip(hours=2)
    change(api, "a", state="paused")
    change(api, "b", ends_at=clock.text(hours=-1))
    for state in states:
        change(api, "b", state=state)
    assert api.report()["winner"] is None  # since a has not beaten b, which outlasted it


def test_a_winner_is_announced_concludes_once_final_and_stays_on_record(start_worker, clock):
    api, _ = start_worker().api, start_worker()
    api.create(conclude_on_winner=True, reward_window=3600)
    observe(api, a=(50, 1000), b=(150, 1000))
    eventually(lambda: activity(api, "winner"))
    assert api.select()["decision"]
    clock.skip(hours=2)
    eventually(lambda: activity(api, "concluded"))
    assert [item["after"]["provisional"] for item in activity(api, "winner")] == [True, False]
    assert eventually(lambda: ok(api.get("/experiments/ads"))["conclusion"])["reason"] == "winner"
    change(api, state="running")
    ok(api.post("/experiments/ads/arms", json={"name": "c"}), 201)
    report = api.report()
    assert (report["winner"], report["last_winner"]["arm"]) == (None, "b")


def test_an_experiment_that_personalises_goes_on_doing_so(worker, api):
    api.create(features=FEATURES)
    teach(api)
    assert conclude(api)["conclusion"]["arm"] is None
    for _ in range(2):
        assert [favourites_served(api) for _ in range(10)] == [FAVOURITES] * 10
        assert served(api, context={"device": "phone"}, exclude=["a"]) == {"b"}
        worker.restart()
    conclude(api, arm="b")
    assert set(favourites_served(api).values()) == {"b"}


def test_one_that_has_learned_nothing_to_personalise_by_takes_its_default_arm(api):
    api.create(features=FEATURES, default_arm="b")
    assert conclude(api)["conclusion"]["arm"] == "b"
    assert served(api, context={"device": "phone"}) == {"b"}


def test_the_list_is_filtered_by_state_and_prefix_on_every_page(api):
    for name in ("ads", "news-1", "news-2", "news-3", "news-4", "other"):
        api.create(name)
    conclude(api)
    change(api, experiment="news-2", state="stopped")

    def listed(address):
        page = ok(api.get(address))
        return [item["name"] for item in page["items"]] + (
            listed(page["next"]) if page["next"] else []
        )

    assert listed("/experiments?state=concluded") == ["ads"]
    assert listed("/experiments?state=running&prefix=news&limit=1") == [
        "news-1",
        "news-3",
        "news-4",
    ]
