"""Evaluating what a server exports."""

import numpy as np
import pytest

from tests.support.api import ok
from tests.support.evaluation import ARMS, RATES, holds, results, write

DEVICES = ("phone", "desktop")


def serve(api, rng, visitors, reward=lambda hit: {} if hit else None, **fields):
    """In batches, so that the policy learns. Odd visitors are on desktops."""
    for batch in np.array_split(visitors, 5):
        requests = [
            {"experiment": "ads", "visitor": f"v{v}", "context": {"device": DEVICES[v % 2]}}
            | fields
            for v in batch.tolist()
        ]
        choices = ok(api.post("/select/batch", json={"requests": requests}))["results"]
        rates = RATES[batch % 2, [list(ARMS).index(choice["arm"]) for choice in choices]]
        rewards = zip(choices, map(reward, rng.random(len(batch)) < rates), strict=True)
        api.reward_many([{"decision": c["decision"], **r} for c, r in rewards if r is not None])


def evaluated(api, tmp_path, *options):
    (tmp_path / "log.csv").write_bytes(api.get("/experiments/ads/decisions").content)
    return results(tmp_path / "log.csv", *options)


def create(api, **fields):
    api.create(arms=ARMS.tolist(), features={"device": "category"}, **fields)


def near(estimate, truth):
    """The server's draws cannot be repeated, so this allows twice the interval."""
    return abs(estimate["mean"] - truth) < np.ptp(estimate["interval"]) < 0.4 * truth


def test_an_export_with_a_holdout_and_returning_visitors_needs_no_options(api, tmp_path):
    create(api, explore=0.5, sticky=True, holdout={"share": 0.2, "arm": "red"})
    rng = np.random.default_rng(0)
    serve(api, rng, np.arange(4000))
    ok(api.post("/select", json={"experiment": "ads", "visitor": "v1"}))
    found = evaluated(api, tmp_path)
    assert found["impressions"] == 4000
    assert found["logged"]["mean"] == pytest.approx(api.total("successes") / 4000)
    ways = {**found, **found["arms"]}
    for way, truth in {"uniform": 0.8 / 3, "personalised": 0.4, "red": 0.25, "green": 0.3}.items():
        assert near(ways[way], truth), way


def test_revenue_from_narrowed_requests(api, tmp_path):
    create(api, explore=0.6, reward={"kind": "revenue", "cap": 100})
    rng = np.random.default_rng(0)
    for first, fields in ((0, {}), (2000, {"exclude": ["blue"]})):
        visitors = first + np.arange(2000)
        serve(api, rng, visitors, lambda hit: {"value": 10} if hit else None, **fields)
    found = evaluated(api, tmp_path)
    assert found["kind"] == "revenue" and near(found["arms"]["green"], 3)
    assert found["arms"]["blue"] is None
    assert found["cannot_tell"]["arms"]["blue"]["part"]["share"] == 0.5


@pytest.mark.parametrize(("kind", "mean"), [("gaussian", 0.5), ("binary", 0.1)])
def test_an_export_says_whether_its_empty_values_are_zeros(api, tmp_path, kind, mean):
    api.create(policy="uniform", reward={"kind": kind})
    scored = enumerate(api.select_many(200)[:40])
    api.reward_many([{"decision": choice["decision"], "value": i % 2} for i, choice in scored])
    found = evaluated(api, tmp_path)
    assert (found["kind"], found["logged"]["mean"]) == (kind, pytest.approx(mean))


def test_an_export_with_no_exploration_tells_only_what_was_logged(api, tmp_path):
    create(api)
    serve(api, np.random.default_rng(0), np.arange(500))
    found = evaluated(api, tmp_path)
    assert found["logged"] and not any([found["uniform"], *found["arms"].values()])
    assert "explore" in found["cannot_tell"]["personalised"]["reason"]


HOUR = 3600
TRUTH = {"quick": 0.2, "slow": 0.3}


def running(folder, hours, quick, slow, window=168, slow_share=0.5):
    """An export of steady traffic, with each arm's mean delay in seconds."""
    rng, rows = np.random.default_rng(1), 6000
    decided, is_slow = np.linspace(0, hours * HOUR, rows), rng.random(rows) < slow_share
    rewarded = decided + rng.exponential(np.where(is_slow, slow, quick))
    came = (rng.random(rows) < np.where(is_slow, 0.3, 0.2)) & (rewarded < hours * HOUR)

    def texts(seconds):
        return np.datetime_as_string((1e6 * seconds).astype("datetime64[us]"), timezone="UTC")

    columns = {
        "arm": np.where(is_slow, "slow", "quick"),
        "decided_at": texts(decided),
        "value": np.where(came, "1", ""),
        "rewarded_at": np.where(came, texts(rewarded), ""),
        "probability": np.where(is_slow, slow_share, 1 - slow_share),
        "window_open": 1 * (decided > (hours - window) * HOUR),
    }
    return write(folder, columns)


@pytest.mark.parametrize(
    ("traffic", "least_kept"),
    [
        ({"hours": 0.5, "quick": 5, "slow": 10}, 0.95),
        ({"hours": 48, "quick": 60, "slow": 4 * HOUR}, 0.4),
        ({"hours": 200, "quick": 60, "slow": 30 * HOUR, "window": 150}, 0.24),
    ],
)
def test_rows_that_are_too_new_for_their_rewards_are_left_out(tmp_path, traffic, least_kept):
    found = results(running(tmp_path, **traffic))
    assert least_kept <= found["impressions"] / 6000 < 1
    assert all(holds(found["arms"][arm], truth) for arm, truth in TRUTH.items())


@pytest.mark.parametrize(
    "traffic",
    [
        {"hours": 24, "quick": 60, "slow": 24 * HOUR},
        {"hours": 24, "quick": 60, "slow": 24 * HOUR, "slow_share": 0.05},
        {"hours": 0.01, "quick": HOUR / 10, "slow": HOUR / 10},
        {"hours": 1, "quick": 1e9, "slow": 1e9},
    ],
)
def test_a_log_that_is_younger_than_its_delays_gives_no_numbers(tmp_path, traffic):
    found = results(running(tmp_path, **traffic), "--plot", tmp_path / "none.svg")
    assert not any([found["logged"], found["uniform"], *found["arms"].values()])
    assert "--finished" in found["cannot_tell"]["logged"]["reason"]


@pytest.mark.both_databases
def test_late_orders_are_awaited_and_capped_for_a_reward_and_a_metric(api, clock, tmp_path):
    metrics = {"tips": {"kind": "revenue", "cap": 5}}
    api.create(policy="uniform", reward={"kind": "revenue", "cap": 100}, metrics=metrics)
    tips = "--columns", "value:metric.tips", "--kind", "revenue"

    def pay(choices, *values, **fields):
        pairs = zip(choices, values, strict=False)
        api.reward_many([{"decision": c["decision"], "value": v, **fields} for c, v in pairs])

    def logged(*options):
        found = evaluated(api, tmp_path, *options)
        return found["logged"] and (found["impressions"], round(found["logged"]["mean"], 6))

    first = api.select_many(100)
    pay(first, 70, *[1] * 19, metric="tips")
    clock.skip(days=5)
    pay(first, 20_000, *[50] * 19)
    assert logged() is None
    assert logged("--finished") == (100, 10.5)
    assert logged(*tips) == (100, 0.24)
    clock.skip(days=3)
    api.select_many(100)
    assert logged() == (100, 10.5)
    assert api.total("revenue") == 1050


@pytest.mark.parametrize(
    ("reward", "first", "later", "means"),
    [
        ({"kind": "revenue", "cap": 100}, 80, 500, (80 / 4, (80 + 2 * 100) / 4)),
        ({"kind": "binary"}, 1, 1, (1 / 4, 2 / 4)),
        ({"kind": "gaussian"}, 2, 6, (2, (4 + 6) / 2)),
    ],
)
def test_what_sticky_visitors_earn_on_their_return_counts(
    api, clock, tmp_path, reward, first, later, means
):
    """Of every four visitors, the first earns at once. Only arm b's first two earn later."""
    api.create(policy="uniform", sticky=True, reward=reward, reward_window=60)

    def visit(numbers, value=None, arms="ab"):
        requests = [
            {"experiment": "ads", "visitor": f"{arm}{n}", "eligible": [arm]}
            for arm in arms
            for n in numbers
        ]
        choices = ok(api.post("/select/batch", json={"requests": requests}))["results"]
        if value is not None:
            api.reward_many([{"decision": c["decision"], "value": value} for c in choices])

    visit(range(400))
    visit(range(0, 400, 4), first)
    clock.skip(hours=1)
    visit(range(400))
    visit([n for n in range(400) if n % 4 < 2], later, "b")
    found = evaluated(api, tmp_path, "--finished")
    trials = (100, 200) if reward["kind"] == "gaussian" else (400, 400)
    assert found["impressions"] == sum(trials)
    assert found["logged"]["mean"] == pytest.approx(np.average(means, weights=trials))
