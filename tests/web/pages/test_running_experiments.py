"""Holdouts, metrics, endings, activity and confined keys, in the dashboard."""

import re

import pytest

from highdraw.web import dashboard
from tests.support.api import eventually, ok
from tests.support.dashboard import ADS, done, filled_in, observe, sign_in, text_of
from tests.support.traffic import change


@pytest.fixture
def person(worker):
    return sign_in(worker)


def test_a_new_experiment_takes_a_holdout_metrics_and_an_ending(api, person):
    form = {
        **{"name": "ads", "arms": "old\nnew", "holdout": "12.5", "holdout_arm": "0"},
        **{"new-metric:0:name": "refund", "new-metric:0:max": "2.9"},
        **{"new-metric:2:name": "cost", "new-metric:2:kind": "revenue", "new-metric:2:cap": "5"},
        **{"conclude_at": "2099-01-01T09:00", "timezone": "Asia/Tokyo", "conclude_on_winner": "on"},
    }
    for wrong, words in [
        ({"holdout": "100"}, "Traffic held out (%): must be less than 100"),
        ({"new-metric:0:max": "300"}, "Metrics, refund: must be between 0 and 100"),
        ({"new-metric:0:min": "50"}, "Metrics, refund: the lower limit must not be above the"),
        ({"new-metric:0:name": ""}, "Metrics: a new one needs a name"),
        ({"new-metric:2:cap": ""}, "Metrics, cost: give the most that it counts"),
        ({"conclude_at": "2020-01-01T00:00"}, "Conclude at: has passed"),
    ]:
        assert words in text_of(person.post("/dashboard/new", data=form | wrong), 422)
    done(person.post("/dashboard/new", data=form))
    assert {
        "holdout": {"share": 0.125, "arm": "old"},
        "metrics": {
            "refund": {"kind": "binary", "min": None, "max": 0.029},
            "cost": {"kind": "revenue", "cap": 5, "min": None, "max": None},
        },
        "ends_at": "2099-01-01T00:00:00Z",
        "conclude_on_winner": True,
    }.items() <= ok(api.get("/experiments/ads")).items()
    assert "on 2099-01-01 00:00 UTC , or as soon as a winner is final" in text_of(person.get(ADS))


def test_changing_one_guardrail_leaves_the_others_exactly_as_they_were(api, person):
    api.create(metrics={"refund": {"max": 1 / 3}, "speed": {"kind": "gaussian", "sigma": 2}})
    form = filled_in(person.get(f"{ADS}/settings")) | {"metric:speed:min": "-4"}
    done(person.post(f"{ADS}/settings", data=form))
    metrics = ok(api.get("/experiments/ads"))["metrics"]
    assert (metrics["refund"]["max"], metrics["speed"]["min"]) == (1 / 3, -4)


def test_a_winner_stays_on_record_after_the_arms_change(api, person):
    api.create(policy="uniform")
    observe(api, {"a": (9000, 450), "b": (9000, 900)})
    eventually(lambda: api.report()["last_winner"])
    assert "On record" not in text_of(person.get(ADS))
    ok(api.post("/experiments/ads/arms", json={"name": "c"}), 201)
    assert "On record: b was the winner so far on" in text_of(person.get(ADS))


def test_a_concluded_experiment_names_what_it_serves_and_no_old_button_reopens_it(
    api, person, clock
):
    api.create(
        arms=["a", "b", {"name": "c", "ends_at": clock.text(hours=1)}], ends_at=clock.text(hours=2)
    )
    observe(api, {"a": (100, 1), "b": (100, 9), "c": (100, 6)})
    clock.skip(hours=3)
    assert "Everyone sees b. It reached its end time" in text_of(person.get(ADS))
    change(api, "b", state="paused")
    assert api.select()["arm"] == "c"
    for page in ("", "/arms/0"):
        assert "Everyone sees c." in text_of(person.get(ADS + page))
    assert "has concluded" in text_of(person.post(f"{ADS}/state", data={"state": "stopped"}), 409)
    done(person.post(f"{ADS}/settings", data=filled_in(person.get(f"{ADS}/settings"))))
    assert ok(api.get("/experiments/ads"))["state"] == "concluded"


def test_the_list_opens_on_the_live_ones_and_keeps_its_filter(api, person):
    def listed(query):
        return re.findall(r"test-\d+", text_of(person.get(f"/?{query}")))

    for i in range(28):
        api.create(f"test-{i}", state="stopped" if i == 1 else "running")
    for i in range(2, 28):
        ok(api.post(f"/experiments/test-{i}/conclude", json={}))
    assert listed("") == ["test-0", "test-1"] and listed("state=stopped") == ["test-1"]
    assert "Live 0 Running 0 Stopped 0 Concluded 1 All 1" in text_of(person.get("/?q=27"))
    assert "?state=concluded&amp;page=2" in person.get("/?state=concluded").text
    assert listed("state=concluded&page=2") == ["test-2"]


def test_activity_is_paged_and_names_who_did_it(worker, api, person):
    api.create()
    api.create("other")
    ann = sign_in(worker, ok(api.post("/keys", json={"name": "<Ann>", "role": "edit"}), 201)["key"])
    for share in range(1, 50):
        change(api, explore=share / 100)
    done(ann.post(f"{ADS}/arms/0/state", data={"state": "paused"}))
    newest = person.get(f"{ADS}/activity")
    assert 'state "active" "paused" <Ann>' in text_of(newest)
    older = text_of(person.get(f"{ADS}/activity" + re.search(r"\?before=\d+", newest.text)[0]))
    assert "ads was created" in older and "other" not in older
    assert "other was created" in text_of(
        person.get("/dashboard/activity" + re.search(r"\?before=\d+", newest.text)[0])
    )


def test_a_confined_key_learns_nothing_of_other_experiments_on_any_page(worker, api, person):
    api.create("shop-ads")
    api.create("secret")
    made = person.post("/dashboard/keys", data={"name": "x", "role": "edit", "prefix": "shop-"})
    assert "Only shop-…" in text_of(made)
    confined = sign_in(worker, re.search(r'id="secret"[^>]*>(.*?)<', made.text)[1])
    routes = [route for part in dashboard.PARTS for route in part.pages.router.routes]
    for route in routes:
        method = "POST" if "POST" in route.methods else "GET"
        path = route.path_format.replace("{position}", "0")
        if "{name}" in path:
            real, unreal = (
                confined.request(method, path.format(name=name), data={"state": "stopped"})
                for name in ("secret", "absent")
            )
            assert (real.status_code, real.text) == (unreal.status_code, unreal.text), path
            assert real.status_code in (303, 403), path
        elif method == "GET":
            assert "secret" not in confined.get(path, params={"state": "all"}).text, path
    assert "All 1" in text_of(confined.get("/"))
    assert "shop-ads was created" in text_of(confined.get("/dashboard/activity"))
    for name in ("secret", "absent"):
        assert confined.post("/dashboard/new", data={"name": name, "arms": "a"}).status_code == 403
    assert ok(api.get("/experiments/secret"))["state"] == "running"
