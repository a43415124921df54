from itertools import combinations

import numpy as np
import pytest

from highdraw.bandit.comparisons import comparable_table
from tests.support.evidence import TWO_DAYS, clicks, pool


def pooled_table(experiment):
    periods = experiment.periods
    return comparable_table(experiment.model.kind, periods.cells[0], periods.corrections[0])


def test_two_arms_keep_their_weighted_gap_and_its_weight():
    means, trials = pooled_table(pool(clicks(TWO_DAYS), 0, 1))
    assert means[1] - means[0] == pytest.approx(0.01)
    assert 1 / (1 / trials).sum() == pytest.approx(2 * 900 * 100 / 1000)


def test_two_arms_pool_alike_at_once_and_in_steps():
    table = [*TWO_DAYS, [(40, 300), (9, 50)]]
    means, trials = pooled_table(pool(clicks(table), 0, 2))
    stepped_means, stepped_trials = pooled_table(pool(pool(clicks(table), 1, 2), 0, 1))
    assert np.diff(stepped_means) == pytest.approx(np.diff(means))
    assert (1 / stepped_trials).sum() == pytest.approx((1 / trials).sum())


def test_many_arms_match_least_squares_and_never_claim_more_precision():
    rng = np.random.default_rng(1)
    shown = rng.integers(1, 30, (4, 5)) ** 2
    hits = rng.binomial(shown, rng.uniform(0.1, 0.6, (4, 1)))
    means, trials = pooled_table(pool(clicks(np.stack([hits, shown], axis=-1)), 0, 3))

    design = np.hstack([np.tile(np.eye(5), (4, 1)), np.repeat(np.eye(4), 5, axis=0)])
    covariance = np.linalg.pinv(design.T * shown.ravel() @ design)
    effects = covariance @ design.T @ hits.ravel()
    for a, b in combinations(range(5), 2):
        assert means[a] - means[b] == pytest.approx(effects[a] - effects[b])
        variance = covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]
        assert 1 / trials[a] + 1 / trials[b] >= variance * (1 - 1e-9)


def test_a_steady_split_needs_no_correction():
    experiment = pool(clicks([[(9, 100), (30, 300)], [(2, 100), (5, 300)]]), 0, 1)
    means, trials = pooled_table(experiment)
    assert means == pytest.approx([11 / 200, 35 / 600])
    assert trials == pytest.approx([200, 600])


def test_arms_that_never_met_stay_incomparable():
    _, trials = pooled_table(pool(clicks([[(90, 900), (0, 0)], [(0, 0), (27, 900)]]), 0, 1))
    assert trials.min() < 1e-6


def test_a_late_reward_still_counts():
    experiment = pool(clicks(TWO_DAYS), 0, 1)
    before = pooled_table(experiment).means
    experiment.periods.cells[0, 1, 1:] += 1
    assert pooled_table(experiment).means - before == pytest.approx([0, 1 / 1000])
