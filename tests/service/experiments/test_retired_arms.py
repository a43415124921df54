"""Experiments that have retired far more arms than they serve."""

import numpy as np
import pytest

from tests.support.api import ok
from tests.support.commands import assert_adds_up
from tests.support.traffic import play

RATES = {"good": 0.3, "poor": 0.1}


@pytest.fixture(autouse=True)
def few_tracked(monkeypatch):
    monkeypatch.setattr("highdraw.service.experiments.state.TRACKED_RETIRED", 2)


def set_state(api, arm, state, experiment="ads"):
    ok(api.patch(f"/experiments/{experiment}/arms/{arm}", json={"state": state}))


def retired(count):
    return [{"name": f"old {i}", "state": "retired"} for i in range(count)]


@pytest.mark.parametrize("fields", [{}, {"policy": "thompson"}, {"policy": "ucb"}])
def test_old_retired_arms_are_left_out_of_learning_and_reports(api, fields):
    api.create(arms=[*retired(3), "poor", *retired(6)[3:], "good"], seed=1, **fields)
    assert play(api, RATES, 30, 100, np.random.default_rng(1))["good"] > 80
    report = api.report()
    assert [arm["name"] for arm in report["arms"]] == ["poor", "old 4", "old 5", "good"]
    assert (report["leader"], report["impressions"], len(api.arms())) == ("good", 3000, 8)
    history = ok(api.get("/experiments/ads/history"))["periods"]
    assert {arm["name"] for period in history for arm in period["arms"]} == set(RATES)
    ok(api.patch("/experiments/ads", json={"state": "stopped"}))
    assert api.select()["arm"] == "good"


def test_retired_arms_do_not_shorten_the_horizon_of_auto(api):
    """The arm that is barely tried gets the same draws, whatever else has been retired."""
    served = []
    for name, old in (("plain", []), ("aged", retired(2))):
        api.create(name, [*RATES, *old])
        rows = [{"id": "a", "arm": "good", "impressions": 150, "successes": 30}]
        rows.append({"id": "b", "arm": "poor", "impressions": 20, "successes": 1})
        ok(api.post(f"/experiments/{name}/observations", json={"observations": rows}))
        requests = [{"experiment": name, "seed": seed} for seed in range(300)]
        results = ok(api.post("/select/batch", json={"requests": requests}))["results"]
        served.append([choice["arm"] for choice in results])
    assert served[0] == served[1] and set(served[0]) == set(RATES)


@pytest.mark.both_databases
def test_an_arm_that_is_brought_back_is_compared_as_if_it_had_never_left(worker, api, clock):
    rng, rows = np.random.default_rng(0), []
    for hour in range(120):
        level = 0.05 if hour % 24 < 12 else 0.2
        for arm, shown in (("day", 40 if level < 0.1 else 400), ("even", 200), ("other", 200)):
            row = {"arm": arm, "impressions": shown, "successes": int(rng.binomial(shown, level))}
            rows.append(row | {"at": clock.text(hours=hour - 200)})
    means = []
    for name in ("stayed", "left"):
        api.create(name, ["day", "even", "other", *retired(2)])
        set_state(api, "day", "retired" if name == "left" else "active", name)
        ok(api.post(f"/experiments/{name}/observations", json={"observations": rows}))
        assert ("day" in [arm["name"] for arm in api.report(name)["arms"]]) == (name == "stayed")
        set_state(api, "day", "active", name)
        report = api.report(name)
        assert report["adjusted"] and report["winner"] is None
        means.append([arm["mean"] for arm in report["arms"][:3]])
    assert means[1] == pytest.approx(means[0], rel=0.003)
    assert_adds_up(worker.settings)


def observe_tastes(api, experiment, arms):
    """On each of eight pages, the arms take turns to be the best."""
    rows = [
        {"id": f"{arm} {page}", "arm": arm, "context": {"page": f"p{page}"}, "impressions": 300}
        | {"successes": 90 if page % len(arms) == place else 75 if page < 2 else 15}
        for page in range(8)
        for place, arm in enumerate(arms)
    ]
    ok(api.post(f"/experiments/{experiment}/observations", json={"observations": rows}))


def leaders(api, experiment):
    report = ok(api.get(f"/experiments/{experiment}/report", params={"by": "page"}))
    for segment in report["segments"]:
        assert [a["name"] for a in segment["arms"]] == [a["name"] for a in report["arms"]]
    return {segment["value"]: segment["leader"] for segment in report["segments"]}


def test_retired_arms_change_nothing_that_the_contextual_model_learns_or_serves(api):
    served, old = [], retired(5000)
    for name, arms in (("plain", ["a", "b"]), ("aged", [*old[:9], "a", *old[9:], "b"])):
        api.create(name, arms, features={"page": "category"})
        observe_tastes(api, name, "ab")
        assert leaders(api, name) == {f"p{page}": "ab"[page % 2] for page in range(8)}
        requests = [{"experiment": name, "seed": i, "context": {"page": "new"}} for i in range(100)]
        results = ok(api.post("/select/batch", json={"requests": requests}))["results"]
        served.append([choice["arm"] for choice in results])
    assert served[0] == served[1] and set(served[0]) == {"a", "b"}


def test_a_new_arm_starts_from_the_tastes_that_retired_ones_showed_for_its_tag(api):
    arms = [{"name": name, "tags": {"topic": "xy"[i % 2]}} for i, name in enumerate("abcdef")]
    api.create(arms=[*retired(3), *arms], features={"page": "category"})
    observe_tastes(api, "ads", "ab")
    observe_tastes(api, "ads", "cd")
    for arm in "abcd":
        set_state(api, arm, "retired")
    api.report()  # waits for a fit
    for page, liked in (("p6", "e"), ("p7", "f")):
        assert api.select(context={"page": page}, seed=1)["arm"] == liked
