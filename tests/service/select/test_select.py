from collections import Counter
from unittest.mock import Mock
from urllib.parse import quote

import numpy as np
import pytest

from highdraw.bandit.policies import POLICIES
from highdraw.bandit.policies.auto import Auto
from tests.support.api import AWKWARD_NAMES, eventually, ok, refused

TEN = [f"ad {i}" for i in range(10)]


def arms_of(choices):
    return [choice["arm"] for choice in choices]


@pytest.mark.both_databases
def test_a_decision_is_an_impression_at_once(api):
    api.create(arms=[{"name": "a", "payload": {"text": "Hi"}, "url": "https://example.com/a"}])
    response = api.post("/select", json={"experiment": "ads"})
    choice = ok(response)
    token = choice.pop("decision")
    assert choice == {
        "experiment": "ads",
        "arm": "a",
        "payload": {"text": "Hi"},
        "url": "https://example.com/a",
        "unrecorded": None,
    }
    assert token.isalnum() and token.islower() and token[0].isalpha()
    assert response.headers["cache-control"] == "no-store"
    arm = api.arms()["a"]
    assert (arm["impressions"], arm["successes"], arm["alpha"], arm["beta"]) == (1, 0, 1, 2)


@pytest.mark.parametrize("content_type", ["text/plain", "application/x-www-form-urlencoded", ""])
def test_a_body_is_json_whatever_its_label(api, content_type):
    api.create()
    headers = {"content-type": content_type}
    assert ok(api.post("/select", content=b'{"experiment":"ads"}', headers=headers))["decision"]


@pytest.mark.parametrize("policy", POLICIES)
def test_eligible_and_exclude_narrow_the_choice(api, policy):
    api.create(arms=["a", "b", "c", 4], policy=policy)
    assert set(arms_of(api.select_many(60, eligible=["c", "b", 4], exclude=["b"]))) == {"c", "4"}
    assert "a" not in arms_of(api.select_many(60, exclude=["a"]))


def test_nothing_to_serve_is_refused_and_counts_nothing(api):
    api.create()
    for fields in (
        {"eligible": []},
        {"exclude": ["a", "b"]},
        {"eligible": ["a"], "exclude": ["a"]},
    ):
        refused(api.post("/select", json={"experiment": "ads", **fields}), 409, "no_eligible_arm")
    response = api.post("/select", json={"experiment": "ads", "eligible": ["a", "z"]})
    refused(response, 422, "unknown_arm", "eligible", "'z'")
    refused(api.post("/select", json={"experiment": "adz"}), 404, "unknown_experiment", "'adz'")
    assert api.total("impressions") == 0


def test_a_requests_seed_draws_with_numpys_default_generator(api):
    api.create(arms=TEN, policy="thompson")
    for seed in range(20):
        alpha, beta = ([arm[field] for arm in api.arms().values()] for field in ("alpha", "beta"))
        expected = TEN[np.random.default_rng(seed).beta(alpha, beta).argmax()]
        choice = api.select(seed=seed)
        assert choice["arm"] == expected
        api.reward(choice, value=seed % 2)


@pytest.mark.parametrize("policy", ["thompson", "ucb", "uniform"])
@pytest.mark.parametrize("stream", ["per_request", "sequential"])
def test_one_seed_gives_one_sequence_singly_or_in_a_batch(api, policy, stream):
    for name in ("single", "batch"):
        api.create(name, TEN, policy=policy, stream=stream, seed=7)
    singles = [api.select("single")["arm"] for _ in range(40)]
    assert singles == arms_of(api.select_many(40, "batch"))
    assert len(set(singles)) > 5


def test_another_seed_gives_another_sequence(api):
    api.create("one", TEN, policy="uniform", seed=7)
    api.create("two", TEN, policy="uniform", seed=7 + (5 << 32))
    assert arms_of(api.select_many(30, "one")) != arms_of(api.select_many(30, "two"))


@pytest.mark.both_databases
def test_a_batch_item_fails_alone_and_in_its_place(api):
    api.create()
    requests = [
        {"experiment": "ads", "eligible": ["b"]},
        {"experiment": "none"},
        {"experiment": "ads", "seed": "x"},
        {"experiment": "ads", "eligible": []},
        {"experiment": "ads", "eligible": ["a"]},
    ]
    results = ok(api.post("/select/batch", json={"requests": requests}))["results"]
    assert [result.get("arm") or result["error"]["code"] for result in results] == [
        "b",
        "unknown_experiment",
        "invalid_request",
        "no_eligible_arm",
        "a",
    ]
    assert api.total("impressions") == 2


@pytest.mark.both_databases
def test_the_largest_batch_gives_distinct_decisions(api):
    api.create()
    assert len({choice["decision"] for choice in api.select_many(10_000)}) == 10_000
    assert api.total("impressions") == 10_000


@pytest.mark.parametrize("policy", ["auto", "thompson", "ucb"])
@pytest.mark.usefixtures("repeatable")
def test_explore_keeps_its_share_for_a_hopeless_arm(api, policy):
    api.create(policy=policy, explore=0.2, seed=1)
    api.select_many(2000, eligible=["b"])
    clicked = api.select_many(2000, eligible=["a"])
    api.reward_many([{"decision": choice["decision"]} for choice in clicked])
    assert Counter(arms_of(api.select_many(1000)))["b"] == pytest.approx(100, abs=35)


@pytest.mark.parametrize("policy", ["auto", "thompson"])
def test_an_arms_own_prior_steers_the_traffic(api, policy):
    strong, weak = {"alpha": 9000, "beta": 1000}, {"alpha": 1000, "beta": 9000}
    api.create(arms=[{"name": "a", "prior": weak}, {"name": "b", "prior": strong}], policy=policy)
    assert set(arms_of(api.select_many(100))) == {"b"}
    assert (api.arms()["b"]["alpha"], api.arms()["b"]["beta"]) == (9000, 1100)


@pytest.mark.both_databases
def test_any_text_names_an_arm(api):
    api.create(arms=AWKWARD_NAMES)
    for name in AWKWARD_NAMES:
        choice = api.select(eligible=[name])
        assert choice["arm"] == name
        api.reward(choice)
        arm = ok(
            api.patch(f"/experiments/ads/arms/{quote(name, safe='')}", json={"state": "paused"})
        )
        assert (arm["name"], arm["successes"], arm["state"]) == (name, 1, "paused")
    assert [arm["name"] for arm in api.report()["arms"]] == AWKWARD_NAMES


@pytest.mark.both_databases
def test_ten_thousand_arms_are_served(api):
    api.create(arms=list(range(10_000)))
    assert len(set(arms_of(api.select_many(50)))) > 40
    refused(api.post("/experiments/ads/arms", json={"name": "x"}), 422, "invalid_request", "10,000")
    ok(api.patch("/experiments/ads/arms/7", json={"state": "retired"}))
    ok(api.post("/experiments/ads/arms", json={"name": "x"}), 201)
    refused(api.patch("/experiments/ads/arms/7", json={"state": "paused"}), 422, "invalid_request")


def test_a_schedule_opens_and_closes_by_itself(api, clock):
    window = {"starts_at": clock.text(hours=1), "ends_at": clock.text(hours=2)}
    api.create(arms=["always", {"name": "sale", **window}], policy="uniform")
    served = []
    for _ in range(3):
        served.append("sale" in arms_of(api.select_many(40)))
        clock.skip(minutes=61)
    assert served == [False, True, False]


@pytest.mark.both_databases
def test_a_stopped_experiment_serves_its_leader_or_default_and_records_nothing(api):
    api.create(arms=["a", "b", "c"], explore=0.5)
    api.select_many(20, eligible=["a"])
    earlier = api.select_many(20, eligible=["b"])
    api.reward_many([{"decision": choice["decision"]} for choice in earlier[:10]])
    ok(api.patch("/experiments/ads", json={"state": "stopped"}))
    served = [api.select(), *api.select_many(9)]
    assert {(c["arm"], c["decision"], c["unrecorded"]) for c in served} == {("b", None, "stopped")}
    ok(api.patch("/experiments/ads", json={"default_arm": "c"}))
    assert (api.select()["arm"], api.select(exclude=["c"])["arm"]) == ("c", "b")
    assert api.reward(earlier[-1]) == "counted"
    assert (api.total("impressions"), api.report()["unrecorded"]["stopped"]) == (40, 12)
    ok(api.patch("/experiments/ads", json={"state": "running"}))
    assert api.select()["decision"]


def test_a_refused_batch_leaves_no_mark_on_autos_beliefs(api):
    big = [{"name": name, "payload": "x" * 65_000} for name in "ab"]
    api.create(arms=big, seed=1)
    requests = [{"experiment": "ads", "eligible": ["a"]}] * 2000
    refused(api.post("/select/batch", json={"requests": requests}), 413, "too_large")
    assert 10 < arms_of(api.select_many(40)).count("a") < 30


def test_a_fit_that_fails_keeps_the_last_one_and_learning_resumes(api, monkeypatch, caplog):
    api.create(seed=1)
    clicked = [choice for choice in api.select_many(600) if choice["arm"] == "b"]
    monkeypatch.setattr(Auto, "fit", fit := Mock(wraps=Auto.fit, side_effect=ZeroDivisionError))
    api.reward(clicked[0])
    eventually(lambda: "Could not fit ads" in caplog.text)
    assert api.select()["decision"]
    fit.reset_mock(side_effect=True)
    for choice in clicked[1:100]:
        api.reward(choice)
    eventually(lambda: fit.called and {api.select()["arm"] for _ in range(20)} == {"b"})
