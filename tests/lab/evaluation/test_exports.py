"""Evaluating what a server exports."""

import numpy as np
import pytest

from tests.support.api import ok
from tests.support.evaluation import ARMS, RATES, results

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
