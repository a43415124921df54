"""`auto` learns who prefers what, and the report says so."""

import numpy as np
import pytest

from tests.support.api import eventually, ok, refused
from tests.support.audiences import (
    FAVOURITES,
    FEATURES,
    REWARDS,
    favourites_served,
    leaders,
    segments,
    send_values,
    serve,
    teach,
    visit,
)
from tests.support.traffic import change, differing_tastes


@pytest.mark.both_databases
@pytest.mark.parametrize("kind", REWARDS)
@pytest.mark.usefixtures("repeatable")
def test_each_visitor_gets_their_favourite(api, kind):
    api.create(arms=["a", "b", "c"], features=FEATURES, reward=REWARDS[kind], seed=1)
    teach(api, kind, steps=8)
    assert np.mean(visit(api, 200, np.random.default_rng(2))[1]) > 0.85
    assert leaders(api) == FAVOURITES


@pytest.mark.parametrize(("kind", "gain"), [("binary", 0.2), ("revenue", 4.5), ("gaussian", 0.5)])
def test_a_features_gain_is_what_choosing_by_it_adds(api, kind, gain):
    features = {"age": "number", "device": "category"}
    api.create(features=features, reward=REWARDS[kind], policy="uniform", seed=1)
    teach(api, kind, steps=10)
    device, age = api.report()["features"]
    assert device == {"name": "device", "gain": pytest.approx(gain, rel=0.2)}
    assert age["gain"] < gain / 10


def test_single_selects_learn_with_no_batch_or_report_to_prompt_a_fit(api):
    api.create(features=FEATURES, seed=1)

    def all_suited():
        suited = 0
        for device, favourite in [*FAVOURITES.items()] * 10:
            if (choice := api.select(context={"device": device}))["arm"] == favourite:
                suited += api.reward(choice) == "counted"
        return suited == 20

    eventually(all_suited)


@pytest.mark.usefixtures("repeatable")
def test_the_mean_is_what_an_arm_would_earn_from_everyone(api):
    api.create(features=FEATURES, explore=0.2, seed=1)
    teach(api, steps=10)
    report = api.report()
    assert all(arm["successes"] / arm["impressions"] > 0.4 for arm in report["arms"])
    assert [arm["mean"] for arm in report["arms"]] == pytest.approx([0.3, 0.3], abs=0.05)
    assert (report["adjusted"], report["winner"], "segments" in report) == (True, None, False)


def test_another_policy_only_logs_the_context(api):
    api.create(features=FEATURES, policy="uniform", seed=1)
    assert (segments(api), api.report()["features"][0]["gain"]) == ({}, 0)
    teach(api)
    phone = segments(api)["phone"]
    assert [arm["mean"] for arm in phone["arms"]] == pytest.approx([0.5, 0.1], abs=0.06)
    assert phone["impressions"] == pytest.approx(500, abs=50)
    assert not api.report()["adjusted"]
    assert np.mean(visit(api, 400, np.random.default_rng(2))[1]) == pytest.approx(0.5, abs=0.1)
    refused(api.get("/experiments/ads/report?by=city"), 422, "invalid_request", "city", "device")


def test_a_number_is_reported_in_ranges(api):
    api.create(features=FEATURES, policy="uniform", seed=1)
    ages = [*range(20, 80)] * 20
    choices = serve(api, [{"context": {"age": age}} for age in ages] + [{}] * 100)[:-100]
    suited = [(age < 50) == (c["arm"] == "a") for age, c in zip(ages, choices, strict=True)]
    send_values(api, choices, suited)
    *ranges, unknown = segments(api, "age").values()
    assert (ranges[0]["leader"], ranges[-1]["leader"]) == ("a", "b")
    assert [each["range"][0] for each in ranges] + [None] == [None] + [
        each["range"][1] for each in ranges
    ]
    assert (unknown["value"], unknown["impressions"]) == (None, 100)


def test_a_new_arm_starts_from_its_tags(api):
    arms = [{"name": f"{tone}{i}", "tags": {"tone": tone}} for tone in "ab" for i in range(4)]
    api.create(arms=arms, features=FEATURES, policy="uniform", seed=1)
    devices = [*FAVOURITES] * 500
    choices = serve(api, [{"context": {"device": device}} for device in devices])
    suited = [FAVOURITES[d] == c["arm"][0] for d, c in zip(devices, choices, strict=True)]
    send_values(api, choices, suited)
    change(api, policy="auto")
    for tone in "ab":
        ok(api.post("/experiments/ads/arms", json={"name": tone, "tags": {"tone": tone}}), 201)
    for device, favourite in FAVOURITES.items():
        choices = api.select_many(10, context={"device": device}, eligible=["a", "b"])
        assert {choice["arm"] for choice in choices} == {favourite}


def test_a_slate_suits_its_visitor(api):
    api.create(features=FEATURES, seed=1)
    teach(api)
    for device, favourite in FAVOURITES.items():
        call = {"experiment": "ads", "slots": 1, "context": {"device": device}}
        assert ok(api.post("/select/slate", json=call))["choices"][0]["arm"] == favourite


@pytest.mark.both_databases
def test_features_can_be_added_reordered_removed_and_brought_back(api):
    api.create(features=FEATURES, seed=1)
    teach(api)
    for features in ({"city": "category"} | FEATURES, {"age": "number", "device": "category"}):
        change(api, features=features)
        assert (favourites_served(api), leaders(api)) == (FAVOURITES, FAVOURITES)
    change(api, features={})
    call = {"experiment": "ads", "context": {"device": "phone"}}
    refused(api.post("/select", json=call), 422, "invalid_request", "device")
    assert api.select()["decision"]
    assert api.report()["features"] == []
    retyped = api.patch("/experiments/ads", json={"features": {"device": "number"}})
    refused(retyped, 422, "invalid_request", "features.device", "never changes")
    change(api, features={"device": "category"})
    assert favourites_served(api) == FAVOURITES


@pytest.mark.usefixtures("repeatable")
def test_a_running_experiment_can_begin_to_personalise(api):
    api.create(seed=1)
    send_values(api, api.select_many(300), [1, None, None] * 100)
    change(api, features=FEATURES)
    teach(api)
    assert favourites_served(api) == FAVOURITES


@pytest.mark.parametrize("kind", ["binary", "revenue"])
def test_an_arms_own_prior_counts_as_so_many_impressions(api, kind):
    arms = [{"name": "a", "prior": {"alpha": 10, "beta": 990}}, {"name": "b"}]
    api.create(arms=arms, features=FEATURES, reward=REWARDS[kind], seed=1)
    phone = {"context": {"device": "phone"}}
    choices = serve(api, [phone] * 200)
    assert {choice["arm"] for choice in choices} == {"b"}
    choices += serve(api, [phone | {"eligible": ["a"]}] * 1000)
    send_values(api, choices, [1, None] * 600)
    assert api.report()["arms"][0]["mean"] == pytest.approx((10 + 500) / 2000, abs=0.01)


def scored_once(api, **settings):
    """The report on the arm that has one score of 10, and on the arm that has none."""
    api.create(features=FEATURES, reward={"kind": "gaussian", **settings})
    [choice] = serve(api, [{"context": {"device": "phone"}}])
    send_values(api, [choice], [10])
    return sorted(api.report()["arms"], key=lambda arm: arm["name"] != choice["arm"])


def test_one_score_says_little_of_its_arm_and_nothing_of_another(api):
    scored, other = scored_once(api)
    assert scored["mean"] == pytest.approx(10) and other["mean"] is None
    assert scored["interval"][0] < 0


def test_gaussian_settings_hold_with_context(api):
    scored, other = scored_once(api, sigma=2, prior_mean=4, prior_sd=2)
    assert (scored["mean"], other["mean"]) == pytest.approx((7, 4))
    assert scored["interval"] == pytest.approx([7 - 2.77, 7 + 2.77], abs=0.05)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.usefixtures("repeatable")
def test_an_audience_that_comes_after_the_first_has_chosen_gets_its_own_arm(api, seed):
    api.create(features={"device": "category", "plan": "category"}, seed=seed)
    differing_tastes(api)
    for device, liked in (("phone", "a"), ("desktop", "b")):
        choices = api.select_many(50, context={"device": device, "plan": "free"})
        assert sum(choice["arm"] == liked for choice in choices) > 40
