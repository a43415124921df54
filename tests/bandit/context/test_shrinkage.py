"""The solvers against the textbook posterior, from dense matrices."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from highdraw.bandit.context.fitting.shrinkage import COMMON_PRIOR, VARIANCES, independent, related

CELLS, GROUPS = 5, 3


def textbook(precision, apparent, prior, kernel, level_variance):
    """The chance of each spread, and the mean of all effects together."""
    logs, means = [], []
    for own, own_odds in zip(VARIANCES, prior, strict=True):
        for common, common_odds in zip(VARIANCES, COMMON_PRIOR, strict=True):
            signal = np.kron(kernel, own * np.eye(GROUPS) + common)
            signal += level_variance * np.kron(np.ones((CELLS, CELLS)), np.eye(GROUPS))
            covariance = signal + np.diag(1 / precision.ravel())
            fit = multivariate_normal(cov=covariance).logpdf(apparent.ravel())
            logs.append(own_odds + common_odds + fit)
            means.append(signal @ np.linalg.solve(covariance, apparent.ravel()))
    chances = np.exp(logs) / np.exp(logs).sum()
    return chances.reshape(len(prior), -1).sum(axis=1), (chances @ means).reshape(CELLS, GROUPS)


@pytest.mark.parametrize("smooth", [False, True])
def test_the_posterior_is_exact(smooth):
    rng = np.random.default_rng(0)
    precision, apparent = rng.uniform(1, 40, (CELLS, GROUPS)), rng.normal(0, 0.4, (CELLS, GROUPS))
    prior, basis = rng.normal(size=len(VARIANCES)), rng.normal(size=(CELLS, 2))
    if smooth:
        level = rng.normal(size=GROUPS)
        found = related(precision, precision * (apparent - level), prior, basis, level, 0.2)
        odds, means = textbook(precision, apparent, prior, basis @ basis.T, 0.2)
    else:
        found, level = independent(precision, precision * apparent, prior), 0
        odds, means = textbook(precision, apparent, prior, np.eye(CELLS), 0)
    assert found.odds == pytest.approx(odds)
    assert found.common[:, None] + found.mean + level + found.shift == pytest.approx(means)
