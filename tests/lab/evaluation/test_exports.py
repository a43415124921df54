"""Evaluating what a server exports."""

import numpy as np
import pytest

from tests.support.api import ok
from tests.support.evaluation import ARMS, RATES, holds, results, write
from tests.support.uploads import tally, upload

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


@pytest.mark.usefixtures("repeatable")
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
    arm, probability = np.where(is_slow, "slow", "quick"), abs(1 - is_slow - slow_share)
    return exported(folder, decided, np.where(came, rewarded, np.nan), window, arm, probability)


def exported(folder, decided, rewarded, window=168, arm="a", probability=1):
    """As at the last decision. `rewarded` is NaN where no click came."""

    def texts(seconds):
        return np.datetime_as_string((1e6 * seconds).astype("datetime64[us]"), timezone="UTC")

    came = ~np.isnan(rewarded)
    columns = {
        "arm": np.broadcast_to(arm, came.shape),
        "decided_at": texts(decided),
        "value": np.where(came, "1", ""),
        "rewarded_at": np.where(came, texts(rewarded), ""),
        "probability": np.broadcast_to(probability, came.shape),
        "window_open": 1 * (decided > decided[-1] - window * HOUR),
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


def clicks(rows):
    """The times of three days' decisions, of which these rows have a click after ten seconds."""
    decided, rewarded = np.linspace(0, 72 * HOUR, 3500), np.full(3500, np.nan)
    rewarded[rows] = decided[rows] + 10
    return decided, rewarded


@pytest.mark.parametrize(
    ("trials", "window"),
    [
        ([0], 168),
        ([0], 24),
        (range(5), 24),
        *((range(20), window) for window in (168, 71.6, 24)),
        ([*range(20), 3490], 168),
        (range(2000, 2020), 168),
        (range(3470, 3490), 168),
    ],
)
def test_trial_rewards_do_not_pass_for_the_real_ones(tmp_path, trials, window):
    found = results(exported(tmp_path, *clicks(trials), window))
    assert found["logged"] is None and "--finished" in found["cannot_tell"]["logged"]["reason"]


@pytest.mark.parametrize("window", [168, 1, 0])
@pytest.mark.parametrize("stray_hours", [[], [35, 60, 71]])
def test_decisions_after_the_rewards_stopped_are_left_out(tmp_path, window, stray_hours):
    decided, rewarded = clicks([row for row in range(1400) if row % 5])
    rewarded[1 : 1 + len(stray_hours)] = HOUR * np.array(stray_hours)
    found = results(exported(tmp_path, decided, rewarded, window))
    assert found["impressions"] == pytest.approx(1400, abs=5)
    assert found["logged"]["mean"] == pytest.approx(0.8, abs=0.002)


def test_a_script_is_judged_without_the_odd_decision_that_came_later(tmp_path):
    decided = np.append(np.linspace(0, 5, 500), [HOUR] * 20)
    rewarded = np.where((np.arange(520) % 5 == 0) & (decided < HOUR), 6, np.nan)
    found = results(exported(tmp_path, decided, rewarded))
    assert (found["impressions"], found["logged"]["mean"]) == (500, pytest.approx(0.2))


@pytest.mark.parametrize(
    ("hours", "small_arm"), [([67], 0), ([71.9], 0), ([50, 67, 71], 0), ([67], 50)]
)
def test_a_few_late_clicks_take_no_numbers_away(tmp_path, hours, small_arm):
    decided, rewarded = clicks(range(4, 3499, 5))
    rewarded[: len(hours)] = HOUR * np.array(hours)
    arm = np.where(np.arange(3500) < small_arm, "small", "large")
    found = results(exported(tmp_path, decided, rewarded, arm=arm))
    assert found["impressions"] > 3490
    assert found["logged"]["mean"] == pytest.approx(0.2, abs=0.002)


def test_a_second_wave_of_rewards_is_not_taken_for_a_few_late_clicks(tmp_path):
    decided, rewarded = clicks(range(4, 3499, 5))
    rewarded[:40:5] = decided[:40:5] + 71 * HOUR
    assert results(exported(tmp_path, decided, rewarded))["logged"] is None


@pytest.mark.both_databases
def test_late_orders_are_awaited_and_capped_for_a_reward_and_a_metric(api, clock, tmp_path):
    metrics = {"tips": {"kind": "revenue", "cap": 5}}
    api.create(policy="uniform", reward={"kind": "revenue", "cap": 100}, metrics=metrics)
    tips = "--columns", "value:metric.tips"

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


@pytest.mark.both_databases
def test_a_sticky_visitors_scores_all_weigh_the_same(api, clock, tmp_path):
    score = {"kind": "gaussian"}
    api.create(sticky=True, reward=score, metrics={"stars": score}, reward_window=60)
    for values, stars in (([1] * 9, [2]), ([5], [6] * 3)):
        for visitor in ("ann", "bob"):
            decision = api.select(visitor=visitor)["decision"]
            api.reward_many(
                [
                    {"decision": decision, "id": f"{visitor}{value}-{i}", "value": value, **fields}
                    for each, fields in ((values, {}), (stars, {"metric": "stars"}))
                    for i, value in enumerate(each)
                ]
            )
        clock.skip(hours=1)
    assert evaluated(api, tmp_path)["logged"]["mean"] == pytest.approx(1.4)
    found = evaluated(api, tmp_path, "--columns", "value:metric.stars")
    assert found["logged"]["mean"] == pytest.approx(5)
    export = api.get("/experiments/ads/decisions").content
    assert tally(upload(api, export)) == (0, 4, {})


@pytest.mark.parametrize(
    ("metric", "values", "mean"),
    [
        ({"kind": "revenue", "cap": 100}, [4.4] * 90, 3.96),
        ({"kind": "gaussian"}, [1] * 40, 1),
        ({"kind": "binary"}, [0, 1] * 20, 0.2),
    ],
)
def test_an_export_says_the_kind_of_each_metric(api, tmp_path, metric, values, mean):
    api.create(policy="uniform", metrics={"other": {}, "m": metric})
    pairs = zip(api.select_many(100), values, strict=False)
    api.reward_many([{"decision": c["decision"], "metric": "m", "value": v} for c, v in pairs])
    found = evaluated(api, tmp_path, "--columns", "value:metric.m", "--finished")
    assert (found["kind"], found["logged"]["mean"]) == (metric["kind"], pytest.approx(mean))


def test_a_time_of_broken_tracking_is_left_out(api, clock, tmp_path):
    api.create(policy="uniform", reward_window=60, seed=1)
    for hour in range(18):
        clicked = api.select_many(200)[::5]
        if not 6 <= hour < 12:
            api.reward_many([{"decision": choice["decision"]} for choice in clicked])
        clock.skip(hours=1)
    found = evaluated(api, tmp_path)
    assert (found["impressions"], found["logged"]["mean"]) == (2400, pytest.approx(0.2))
