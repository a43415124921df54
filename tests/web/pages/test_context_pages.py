"""Features, tags and who prefers what, in the dashboard."""

import re

import pytest

from tests.support.api import ok
from tests.support.dashboard import ADS, done, filled_in, observe, sign_in, text_of
from tests.support.traffic import differing_tastes

FEATURES = {"plan": "category", "device": "category"}


@pytest.fixture
def person(worker):
    return sign_in(worker)


def features(api):
    return ok(api.get("/experiments/ads"))["features"]


def ticked(response):
    return dict.fromkeys(re.findall(r'name="(feature-\w+)" checked', response.text), "on")


def test_features_are_ticked_or_typed_and_survive_a_save(api, person):
    form = {"name": "ads", "arms": "a", "features": " plan\r\n\r\nlanguage : Number"}
    done(person.post("/dashboard/new", data=form | {"feature-device": "on", "feature-hour": "on"}))
    expected = FEATURES | {"hour": "number", "language": "number"}
    assert features(api) == expected
    page = person.get(f"{ADS}/settings")
    assert list(ticked(page)) == ["feature-device", "feature-hour"]
    done(person.post(f"{ADS}/settings", data=filled_in(page) | ticked(page)))
    assert features(api) == expected
    done(person.post(f"{ADS}/settings", data={"features": ""}))
    assert features(api) == {}


def test_refused_features_and_tags_are_explained_and_kept(api, person):
    api.create(features=FEATURES)
    for path, field, typed, words in [
        ("settings", "features", "plan: number", "Your own features, plan: has been a category"),
        ("settings", "features", "a\na", "Your own features: 'a' is given twice"),
        ("settings", "features", "age: years", "Your own features, age: "),
        ("settings", "features", "two words", "Your own features, two words: must be 1 to 64"),
        ("settings", "features", "cart-size: big", "Your own features, cart-size: "),
        ("settings", "features", "url: big", "Your own features, url: "),
        ("arms/0", "tags", "topic", "Tags, topic: must be text"),
    ]:
        response = person.post(f"{ADS}/{path}", data={field: typed})
        assert words in text_of(response, 422)
        assert re.search(f'id="{field}"[^>]* aria-invalid="true"', response.text)
        assert (filled_in(response)[field], ticked(response)) == (typed, {})
    assert features(api) == FEATURES


def test_tags_are_set_shown_as_text_and_cleared(api, person):
    api.create()
    page = done(person.post(f"{ADS}/arms", data={"name": "c", "tags": "topic: <b>x: y\nsize:2"}))
    assert api.arms()["c"]["tags"] == {"topic": "<b>x: y", "size": "2"}
    assert "topic: <b>x: y" in text_of(person.get(page))
    assert filled_in(person.get(page))["tags"] == "topic: <b>x: y\nsize: 2"
    done(person.post(f"{ADS}/arms/2", data={"tags": ""}))
    assert api.arms()["c"]["tags"] == {}


@pytest.mark.usefixtures("repeatable")
def test_the_results_say_what_matters_and_who_prefers_what(api, person):
    arms = ["<i>a", "b"]
    api.create(arms=[*arms, "c"], features=FEATURES, explore=0.3, seed=1)  # or c is hardly shown
    assert "no feature makes a clear difference" in text_of(person.get(ADS))
    differing_tastes(api, arms=arms, devices=["<b>phone", "desktop"])
    text = text_of(person.get(ADS))
    assert re.search(r"device matters: choosing by it adds about [12]\d\.\d+ percentage", text)
    assert "No clear difference so far: plan." in text
    assert "<i>a does best where device is <b>phone." in text
    assert "b does best where device is desktop." in text
    assert "compared on like traffic" in text and "Results have shifted" not in text
    columns = re.search(r"device Impressions (\S+) (\S+) (\S+)", text).groups()
    cells = re.search(r"<b>phone 1,500 (\S+)% (\S+)% (\S+)%", text).groups()
    means = dict(zip(columns, map(float, cells), strict=True))
    assert means == pytest.approx({"<i>a": 50, "b": 10, "c": 10}, abs=10)
    by_plan = text_of(person.get(f"{ADS}?by=plan"))
    assert "paid 1,500" in by_plan and "does best" not in by_plan
    assert "success rate by device" in text_of(person.get(f"{ADS}?by=gone"))


def test_a_feature_that_was_never_sent_or_arms_that_are_paused_break_nothing(api, person):
    api.create(features=FEATURES | {"hour": "number"}, policy="uniform")
    observe(api, {"a": (1000, 10), "b": (1000, 300)})
    text = text_of(person.get(f"{ADS}?by=hour"))
    assert "no feature makes a clear" in text and "Traffic does not follow" in text
    differing_tastes(api)
    for arm in "ab":
        ok(api.patch(f"/experiments/ads/arms/{arm}", json={"state": "paused"}))
        assert "does best" not in text_of(person.get(f"{ADS}?by=device"))


def test_the_embed_page_says_whether_device_is_on(api, person):
    api.create()
    assert "Tick Device in the settings" in text_of(person.get(f"{ADS}/embed"))
    ok(api.patch("/experiments/ads", json={"features": FEATURES, "policy": "ucb"}))
    text = text_of(person.get(f"{ADS}/embed"))
    assert "This is on" in text and "also choose Automatic" in text
