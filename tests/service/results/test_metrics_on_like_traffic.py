"""Arms that are equal on a metric must not look unequal because their visitors differ."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from highdraw.service.results import metrics
from tests.support.api import eventually, ok
from tests.support.audiences import send_values, serve
from tests.support.dashboard import sign_in, text_of
from tests.support.traffic import change, click, visit

METRICS = {"open": {}, "cost": {"kind": "gaussian"}, "refund": {"kind": "revenue", "cap": 100}}


def true_means(keen):
    """Whatever the arm."""
    return {"open": 0.1 + 0.6 * keen, "cost": 0.01 + 0.04 * keen, "refund": 1 + 6 * keen}


def measure(api, choices, keen, rng):
    means = true_means(keen)
    hits = rng.random(len(keen)) < means["open"]
    send_values(api, choices, [1 if hit else None for hit in hits], metric="open")
    send_values(api, choices, [10 if hit else None for hit in hits], metric="refund")
    send_values(api, choices, rng.normal(means["cost"], 0.002).tolist(), metric="cost")


def route(api, count, easy=None):
    """Only b may take the hard half of the requests."""
    hard = np.arange(count) % 2
    choices = serve(api, [{"eligible": ["b"]} if each else easy or {} for each in hard])
    measure(api, choices, hard, np.random.default_rng(1))


def figures(api, metric):
    return [arm["metrics"][metric] for arm in api.report()["arms"]]


def assert_equal_arms(api, keen):
    for name, truth in true_means(keen).items():
        a, b = figures(api, name)
        assert b["average"] > 2 * a["average"]
        for own in (a, b):
            low, high = own["interval"]
            assert own["adjusted"] and own["comparable"] and low < own["mean"] < high
            assert abs(own["mean"] - truth) < high - low < 1.5 * truth
        assert a["interval"][1] > b["interval"][0] and b["interval"][1] > a["interval"][0]


def assert_own_figures(own):
    assert own["mean"] == own["average"] == own["successes"] / own["impressions"]
    assert (own["interval"], own["adjusted"], own["comparable"]) == (None, False, False)


@pytest.mark.usefixtures("repeatable")
def test_personalised_arms_are_compared_on_the_same_visitors(api):
    api.create(features={"device": "category"}, metrics=METRICS, explore=0.2, seed=1)
    rng, keen = np.random.default_rng(1), np.arange(300) % 2
    for _ in range(6):
        choices = serve(api, [{"context": {"device": each}} for each in keen.tolist()])
        send_values(api, choices, [c["arm"] == "ab"[k] for c, k in zip(choices, keen, strict=True)])
        measure(api, choices, keen, rng)
    assert_equal_arms(api, 0.5)


def test_arms_that_met_only_their_own_visitors_are_not_compared(api):
    api.create(features={"device": "category"}, metrics=METRICS, seed=1)
    keen = np.arange(400) % 2
    requests = [{"context": {"device": k}, "eligible": ["ab"[k]]} for k in keen.tolist()]
    measure(api, serve(api, requests), keen, np.random.default_rng(1))
    assert not any(own["comparable"] for name in METRICS for own in figures(api, name))


@pytest.mark.both_databases
@pytest.mark.usefixtures("repeatable")
def test_narrowed_arms_are_compared_on_the_requests_that_allowed_both(worker, api):
    api.create(metrics=METRICS, policy="uniform", seed=1)
    route(api, 1200)
    assert_equal_arms(api, 0)
    change(api, "a", state="paused")  # hard requests now rule out no arm that can be served
    route(api, 600)
    change(api, "a", state="active")
    route(api, 200)
    assert_equal_arms(api, 0)
    _, b = figures(api, "open")
    page = text_of(sign_in(worker).get("/dashboard/experiments/ads"))
    assert "Arms got different kinds of visitor" in page
    assert f"{b['average']:.2%} among its own visitors" in page


def test_a_real_gap_shows_once_it_is_reported_and_a_guardrail_judges_the_average(worker, api):
    api.create(policy="uniform", seed=1)
    api.select_many(200)  # which do not count for a metric that is added later
    change(api, metrics={"cost": {"kind": "gaussian"}, "open": {}})
    choices = serve(api, [{}, {"eligible": ["b"]}] * 200)
    assert [own["mean"] for own in figures(api, "cost")] == [None, None]
    costs = [{"a": 1, "b": 5}[c["arm"]] * (1 + 4 * (i % 2)) for i, c in enumerate(choices)]
    send_values(api, choices, costs, metric="cost")
    send_values(api, choices, [1] * 400, metric="open")
    a, b = figures(api, "cost")
    assert [a["mean"], b["mean"]] == pytest.approx([1, 5], rel=0.02)
    assert a["interval"][1] < b["interval"][0]
    assert all(own["mean"] > 0.98 for own in figures(api, "open"))

    change(api, metrics={"cost": {"kind": "gaussian", "max": 10}})
    eventually(lambda: api.arms()["b"]["paused_by"])
    page = text_of(sign_in(worker).get("/dashboard/experiments/ads/arms/1"))
    assert "among its own visitors, past the limit" in page


def test_arms_that_share_no_like_traffic_are_not_compared(api):
    api.create(arms=["a", "b", "c"], metrics=METRICS, policy="uniform", seed=1)
    route(api, 200, easy={"exclude": ["b"]})
    for own in figures(api, "open"):
        assert_own_figures(own)


@pytest.mark.both_databases
@pytest.mark.parametrize("returning", "ab")
def test_a_paused_sticky_arm_is_not_compared_once_visitors_return(worker, api, returning):
    api.create(arms=["a", "b", "c"], metrics={"open": {}}, sticky=True, policy="uniform", seed=1)
    choices = visit(api, [str(i) for i in range(60)])
    click(api, choices.values(), metric="open")
    change(api, "a", state="paused")
    assert all(own["comparable"] for own in figures(api, "open"))
    visit(api, [who for who, choice in choices.items() if choice["arm"] == returning])
    for state in ("paused", "active"):
        change(api, "a", state=state)
        a, b, c = figures(api, "open")
        assert_own_figures(a)
        assert b["comparable"] and c["comparable"]
    page = text_of(sign_in(worker).get("/dashboard/experiments/ads"))
    assert "Not comparable 100.00% among its own visitors" in page


@pytest.mark.both_databases
def test_a_sticky_visitors_returns_count_until_requests_move_visitors(api, clock):
    settings = {"features": {"device": "category"}, "reward_window": 60, "explore": 0.9}
    api.create(metrics=METRICS, sticky=True, seed=1, **settings)
    requests = [{"visitor": str(i), "context": {"device": "phone"}} for i in range(100)]
    api.select(eligible=["a"], visitor="a tester")
    for value in (None, 10, 20):
        send_values(api, serve(api, requests), [value] * 100, metric="refund")
        clock.skip(hours=1)
    for own in figures(api, "refund"):
        assert own["adjusted"] and own["mean"] == pytest.approx(30, rel=0.05)
    serve(api, [request | {"eligible": ["b"]} for request in requests])
    assert not any(own["comparable"] for own in figures(api, "refund"))


def test_a_metric_is_fitted_again_for_new_traffic_or_arms_but_not_for_any_edit(api, monkeypatch):
    fits, fit = [], metrics.on_like_visitors
    monkeypatch.setattr(metrics, "on_like_visitors", lambda *all: fits.append(1) or fit(*all))

    def fits_for_a_report():
        fits.clear()
        api.report()
        return len(fits)

    api.create(metrics=METRICS, policy="uniform", seed=1)
    route(api, 400)
    assert fits_for_a_report() == 3
    change(api, explore=0.1)
    change(api, "a", url="https://shop.example", keep_counts=True)
    assert fits_for_a_report() == 0
    route(api, 400)
    assert fits_for_a_report() == 3
    ok(api.post("/experiments/ads/arms", json={"name": "c"}), 201)
    assert fits_for_a_report() == 3


@pytest.mark.parametrize("state", ["retired", "paused"])
def test_an_arm_that_has_stopped_does_not_hold_the_others_in_the_past(api, state):
    def spend(requests, cost):
        choices = serve(api, requests)
        send_values(api, choices, [cost[c["arm"]] for c in choices], metric="cost")

    api.create(arms=["a", "b", "c"], metrics=METRICS, policy="uniform", seed=1)
    spend([{}, {"exclude": ["a"]}] * 150, {"a": 1, "b": 1, "c": 2})
    change(api, "a", state=state)
    assert all(own["comparable"] for own in figures(api, "cost"))
    spend([{}] * 600, {"b": 4, "c": 2})
    a, b, c = figures(api, "cost")
    assert (a["mean"], a["comparable"]) == (1, False)
    assert [b["mean"], c["mean"]] == pytest.approx([4, 2], rel=0.15)


@pytest.mark.usefixtures("repeatable")
def test_an_arm_that_replaces_a_ruled_out_one_is_compared(api):
    api.create(metrics=METRICS, policy="uniform", seed=1)
    route(api, 200)
    change(api, "a", state="retired")
    ok(api.post("/experiments/ads/arms", json={"name": "c"}), 201)
    route(api, 400)
    a, b, c = figures(api, "cost")
    assert not a["comparable"] and b["comparable"] and c["comparable"]
    assert [b["mean"], c["mean"]] == pytest.approx([true_means(0)["cost"]] * 2, rel=0.1)


def test_a_kept_fit_does_not_wait_for_that_of_another_experiment(api, monkeypatch):
    api.create(metrics=METRICS, policy="uniform")
    route(api, 200)
    api.report()
    api.create("other", metrics={"open": {}}, policy="uniform")
    serve(api, [{}, {"eligible": ["b"]}] * 50, "other")
    begun, answered, in_time, fit = Event(), Event(), [], metrics.on_like_visitors

    def slow_fit(*all):
        begun.set()
        in_time.append(answered.wait(10))
        return fit(*all)

    monkeypatch.setattr(metrics, "on_like_visitors", slow_fit)
    with ThreadPoolExecutor() as pool:
        other = pool.submit(api.report, "other")
        assert begun.wait(10)
        api.report()
        answered.set()
        other.result()
    assert in_time == [True]


@pytest.mark.usefixtures("repeatable")
def test_rare_large_amounts_count_in_full(api):
    api.create(metrics={"refund": {"kind": "revenue", "cap": 1000}}, policy="uniform", seed=1)
    choices = serve(api, [{}] * 1000 + [{"eligible": ["b"]}] * 50)[:1000]
    values = [4 if i % 10 == 0 else None for i in range(1000)]
    for i in [i for i, choice in enumerate(choices) if choice["arm"] == "b"][100:301:200]:
        values[i] = 400
    send_values(api, choices, values, metric="refund")
    a, b = figures(api, "refund")
    assert b["adjusted"] and b["mean"] > 2 * a["average"] and b["mean"] > 1.3 * a["mean"]
    for own in (a, b):
        assert own["interval"][0] < own["average"] < own["interval"][1] < 10
