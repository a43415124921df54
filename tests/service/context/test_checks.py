"""What features, tags and a context may be."""

import pytest

from tests.support.api import ok, refused
from tests.support.audiences import FEATURES, segments, serve
from tests.support.traffic import change

MISTAKES = [
    ({"city": "Rome"}, "city"),
    ({"age": "30"}, "context.age"),
    ({"age": True}, "context.age"),
    ({"age": 2e12}, "context.age"),
    ({"age": 10**400}, "context.age"),
    ({"plan": 1.5}, "context.plan"),
    ({"plan": ["free"]}, "context.plan"),
    ({"plan": "x" * 201}, "context.plan"),
    ({"plan": "a\0b"}, "context.plan"),
]
WITH_PLAN = FEATURES | {"plan": "category"}


def test_features_and_tags_are_checked(api):
    def create(**fields):
        return api.post("/experiments", json={"name": "ads", "arms": ["a"], **fields})

    many = [f"f{i}" for i in range(65)]
    for features in (
        {"age": "integer"},
        {"a b": "number"},
        {"Age": "number", "age": "number"},
        ["age"],
        dict.fromkeys(many, "number"),
    ):
        refused(create(features=features), 422, "invalid_request", "features")
    for tags in ({"tone": ""}, {"tone": ["calm"]}, dict.fromkeys(many[:17], "x")):
        refused(create(arms=[{"name": "a", "tags": tags}]), 422, "invalid_request", "tags")
    features = dict.fromkeys(many[:64], "number")
    assert ok(create(features=features), 201)["features"] == features


@pytest.mark.both_databases
def test_tags_can_change_on_a_used_arm_and_are_kept(worker, api):
    api.create(arms=[{"name": "a", "tags": {"tone": "calm"}}])
    api.select()
    change(api, "a", tags={"size": "wide"})
    change(api, "a", state="paused")
    worker.restart()
    assert api.arms()["a"]["tags"] == {"size": "wide"}


def test_with_a_key_a_mistake_is_refused_by_name(api):
    api.create(features=WITH_PLAN)
    for context, named in [*MISTAKES, ("phone", "context")]:
        call = {"experiment": "ads", "context": context}
        refused(api.post("/select", json=call), 422, "invalid_request", named)
        assert named in serve(api, [call])[0]["error"]["detail"]
    for value in ("NaN", "1e999", '"\\ud800"'):
        for name in ("age", "plan"):
            body = f'{{"experiment": "ads", "context": {{"{name}": {value}}}}}'
            assert api.post("/select", content=body).status_code == 422
    assert api.total("impressions") == 0


@pytest.mark.both_databases
def test_without_a_key_a_mistake_is_dropped_and_the_rest_is_kept(worker, api):
    api.create(features=WITH_PLAN, origins=["https://shop.example"])
    page = worker.browser()
    for context, _ in MISTAKES:
        assert page.select(context=context | {"device": "phone"})["decision"]
    assert page.select(context="phone")["decision"]
    assert segments(api)["phone"]["impressions"] == len(MISTAKES)
    assert [*segments(api, "plan")] == [*segments(api, "age")] == [None]


@pytest.mark.both_databases
def test_spellings_of_one_value_are_one_and_rare_values_are_pooled(api):
    api.create(features=FEATURES)
    values = [" Größe ", "GRÖSSE", 7, "7", 7.0, True, "true"] * 10 + ["rare", "", None]
    serve(api, [{"context": {"device": value}} for value in values])
    found = {value: segment["impressions"] for value, segment in segments(api).items()}
    assert found == {"grösse": 20, "7": 30, "true": 20, None: 3}
