"""The batches that a web page sends without a key."""

from uuid import uuid4

import pytest

from tests.support.api import ok, refused

ORIGIN = "https://shop.example"


@pytest.fixture
def page(worker, api):
    api.create(arms=list("abc"), origins=[ORIGIN], exposure="view")
    return worker.browser()


def select(page, *requests):
    return page.post("/select/batch", json={"requests": requests})


def codes(response):
    return [each.get("error", {}).get("code") for each in ok(response)["results"]]


@pytest.mark.both_databases
def test_a_page_selects_and_confirms_in_two_calls(api, page):
    api.create("label", origins=[ORIGIN], sticky=True)
    sticky = {"experiment": "label", "visitor": str(uuid4()), "context": {"undeclared": 1}}
    response = select(page, {"experiment": "ads", "slots": 5}, sticky, sticky)
    assert response.headers["access-control-allow-origin"] == ORIGIN
    slate, label, again = ok(response)["results"]
    assert sorted(choice["arm"] for choice in slate["choices"]) == list("abc")
    assert label == again
    assert (api.total("impressions"), api.total("impressions", "label")) == (0, 1)

    api.create("private", exposure="view")
    first, second, _ = (choice["decision"] for choice in slate["choices"])
    tokens = [first, "cut off", second, first, api.select("private")["decision"]]
    views = page.post("/impression/batch", json={"requests": [{"decision": t} for t in tokens]})
    outcomes = [each.get("status") or each["error"]["code"] for each in ok(views)["results"]]
    assert outcomes == ["counted", "unknown_decision", "counted", "duplicate", "unauthorized"]
    assert (api.total("impressions"), api.total("impressions", "private")) == (2, 0)


def test_each_request_is_held_to_the_keyless_rules_and_fails_alone(api, page):
    api.create("private")
    needs_key = [{"seed": 1}, {"eligible": ["a"]}, {"visitor": "ann"}, {"slots": 21}]
    needs_key += [{"experiment": "private"}, {"experiment": "none"}]
    requests = [{"experiment": "ads"} | fields for fields in needs_key]
    wrong = [{"experiment": "ads", "slots": slots} for slots in (0, "2", [], 1.5)] + [None, {}]
    response = select(page, *requests, *wrong, {"experiment": "ads"})
    assert codes(response) == ["unauthorized"] * 6 + ["invalid_request"] * 6 + [None]
    private, unknown = response.json()["results"][4:6]
    assert private == unknown
    assert api.total("impressions", "private") == 0


def test_bots_and_rate_limits_apply_to_each_choice(start_worker):
    worker = start_worker(decisions_per_minute=3)
    worker.api.create(origins=[ORIGIN])
    for caller, reasons in [
        (worker.browser(user_agent="Googlebot/2.1"), ["bot"] * 5),
        (worker.browser(address="203.0.113.7"), [None] * 3 + ["rate_limit"] * 2),
    ]:
        results = ok(select(caller, *[{"experiment": "ads"}] * 5))["results"]
        assert [choice["unrecorded"] for choice in results] == reasons
    assert worker.api.total("impressions") == 3


def test_the_limits_of_a_batch(api, page):
    one, slate = {"experiment": "ads"}, {"experiment": "ads", "slots": 20}
    assert codes(select(page, slate, slate, *[one] * 10)) == [None] * 12
    refused(select(page, slate, slate, *[one] * 11), 401, "unauthorized", "50 choices")
    refused(select(page, one | {"context": {"a": "x" * (1 << 20)}}), 413, "too_large", "128 KiB")
    views = {"requests": [{"decision": "d"}] * 51}
    refused(page.post("/impression/batch", json=views), 422, "invalid_request", "50")

    api.create("large", [{"name": "a", "payload": "x" * 60_000}], origins=[ORIGIN])
    response = select(page, *[{"experiment": "large"}] * 20, one)
    assert codes(response) == [None] * 17 + ["too_large"] * 3 + [None]
    assert len(response.content) <= 1 << 20
    assert api.total("impressions", "large") == 17


def test_a_batch_with_a_key_takes_slates_too(api):
    api.create(arms=list("abc"))
    one, slate = {"experiment": "ads"}, {"experiment": "ads", "slots": 5, "exclude": ["c"]}
    first, both, wrong, last = ok(select(api, one, slate, one | {"slots": 0}, one))["results"]
    assert sorted(choice["arm"] for choice in both["choices"]) == ["a", "b"]
    assert wrong["error"]["detail"].startswith("slots")
    assert [api.reward(choice) for choice in (first, *both["choices"], last)] == ["counted"] * 4
    refused(select(api, one, one | {"slots": 10_000}), 413, "too_large", "10,000 choices")
    assert api.total("impressions") == 4
