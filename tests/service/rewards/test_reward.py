from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ok, refused


@pytest.fixture
def choice(api):
    api.create(arms=["a"])
    return api.select()


@pytest.mark.both_databases
def test_a_reward_counts_once(api, choice):
    assert [api.reward(choice), api.reward(choice, value=True)] == ["counted", "duplicate"]
    arm = api.arms()["a"]
    assert (arm["impressions"], arm["successes"], arm["alpha"], arm["beta"]) == (1, 1, 2, 1)


@pytest.mark.both_databases
def test_rewards_that_race_through_two_workers_count_once(start_worker):
    one, two = start_worker().api, start_worker().api
    one.create()
    choices = one.select_many(20)
    with ThreadPoolExecutor(8) as pool:
        racing = [pool.submit(api.reward, c) for c in choices for api in (one, two, one, two)]
    assert [each.result() for each in racing].count("counted") == 20
    assert start_worker().api.total("successes") == 20


def test_a_zero_only_restates_the_silence(api, choice):
    statuses = [api.reward(choice, value=value, id="e") for value in (0, False, 1, 0)]
    assert statuses == ["counted", "duplicate", "counted", "duplicate"]
    assert (api.total("successes"), api.total("impressions")) == (1, 1)


@pytest.mark.both_databases
def test_an_id_counts_once_within_an_experiment(api, choice):
    api.create("other")
    assert api.reward(choice, id=17) == "counted"
    assert api.reward(api.select(), id="17") == "duplicate"
    assert api.reward(api.select("other"), id="17") == "counted"
    assert api.total("successes") == 1


@pytest.mark.parametrize("value", [2, -1, 0.5, "1", [1], 1e13])
def test_a_binary_reward_is_zero_or_one(api, choice, value):
    refused(api.try_reward(choice, value=value), 422, "invalid_request", "value")
    assert api.total("successes") == 0


def test_no_altered_or_invented_token_counts(api, choice):
    token = choice["decision"]
    altered = [token[:i] + ("0" if c != "0" else "1") + token[i + 1 :] for i, c in enumerate(token)]
    for forged in [*altered[::3], "", "d", token.upper(), token + "0", "é" * len(token)]:
        refused(api.try_reward(decision=forged), 404, "unknown_decision")
    assert api.total("successes") == 0


@pytest.mark.both_databases
def test_a_token_does_not_outlive_its_experiment(api, choice):
    ok(api.delete("/experiments/ads"), 204)
    api.create(arms=["a"])
    refused(api.try_reward(choice), 404, "unknown_decision")
    assert (api.total("impressions"), api.total("successes")) == (0, 0)


def test_an_arm_alone_is_refused_with_directions(api, choice):
    response = api.try_reward(experiment="ads", arm="a")
    refused(response, 422, "invalid_request", "decision", "observations")
    refused(api.try_reward(value=1), 422, "invalid_request", "decision")
    refused(api.try_reward(choice, experiment="else"), 422, "invalid_request", "belongs to ads")


@pytest.mark.both_databases
def test_the_window_is_judged_by_when_it_happened(api, clock):
    api.create(reward_window=3600)
    prompt, late = api.select_many(2)
    clock.skip(hours=2)
    refused(api.try_reward(late), 410, "expired", "reward_window")
    assert api.reward(prompt, at=clock.text(minutes=-70)) == "counted"
    assert api.reward(prompt) == "duplicate"
    assert api.total("successes") == 1


def test_five_minutes_of_skew_are_allowed_either_way(api, clock):
    api.create()
    for minutes in (-4, 4):
        assert api.reward(api.select(), at=clock.text(minutes=minutes)) == "counted"
    for minutes, cause in ((-6, "before the decision"), (6, "future")):
        response = api.try_reward(api.select(), at=clock.text(minutes=minutes))
        refused(response, 422, "invalid_request", cause)


@pytest.mark.parametrize(
    "at", ["2027-01-01T10:00:00", "2027-01-01", 1800000000, "soon", "0001-01-01T00:00:00+01:00"]
)
def test_a_time_needs_its_offset(api, choice, at):
    refused(api.try_reward(choice, at=at), 422, "invalid_request", "at:", "RFC 3339")


@pytest.mark.both_databases
def test_a_fraudulent_click_is_set_back_until_a_later_correction(api, choice, clock):
    api.reward(choice)
    clock.skip(days=30)
    assert api.reward(choice, value=0, replace=True, at=clock.text(days=-2)) == "counted"
    assert api.reward(choice) == "duplicate"
    assert api.reward(choice, value=1, replace=True, at=clock.text(days=-3)) == "duplicate"
    assert api.total("successes") == 0
    assert api.reward(choice, value=1, replace=True) == "counted"
    assert (api.total("successes"), api.total("impressions")) == (1, 1)


@pytest.mark.both_databases
def test_a_batch_reports_each_rejected_row_and_is_safe_to_repeat(api, clock):
    api.create()
    a, b, c = (choice["decision"] for choice in api.select_many(3))
    rewards = [
        {"decision": a},
        {"decision": a},
        {"decision": "nonsense"},
        {"decision": b, "value": 3},
        {"decision": b, "replace": True},
        {"decision": c, "at": clock.text()},
    ]
    receipt = api.reward_many(rewards)
    assert [(p["row"], p["code"]) for p in receipt.pop("problems")] == [
        (3, "unknown_decision"),
        (4, "invalid_request"),
        (5, "invalid_request"),
    ]
    by_code = {"unknown_decision": 1, "invalid_request": 2}
    assert receipt == {"counted": 2, "duplicate": 1, "rejected": 3, "by_code": by_code}
    assert api.reward_many(rewards)["counted"] == 0
    assert api.total("successes") == 2


def test_a_malformed_batch_changes_nothing(api, choice):
    rewards = [{"decision": choice["decision"]}, {"decision": choice["decision"], "value": "yes"}]
    refused(
        api.post("/reward/batch", json={"rewards": rewards}), 422, "invalid_request", "[1].value"
    )
    assert api.total("successes") == 0


def test_only_the_first_hundred_problems_are_listed(api):
    receipt = api.reward_many([{"decision": "x"}] * 2500)
    assert (receipt["rejected"], len(receipt["problems"])) == (2500, 100)
