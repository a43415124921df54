"""Putting the priors that a user gave to some arms in place of the learned one."""

from dataclasses import replace

import numpy as np

from ...arrays import Floats, ratio
from ..model import ContextModel
from ..sample import Stated, Tags
from ..summary import Predictions
from .regression import Regression


def with_own_priors(
    model: ContextModel, regression: Regression, stated: Stated, tags: Tags
) -> ContextModel:
    """Such a prior is about an arm's mean over all visitors, so it moves only the arm's level."""
    family, own = regression.family, np.flatnonzero(stated.trials)

    def by_arm(rows: Floats) -> Floats:
        return np.bincount(regression.arm, rows, len(tags))[own].astype(float)

    if model.rows:
        fitted = (Predictions(model, tags).arms().mean[own] - model.origin) / model.unit
    else:
        fitted = family.mean(np.full(len(own), regression.scaled.start))
    # What the arm's own rows say, without the pull of the learned prior.
    curvature, gradient = map(by_arm, regression.slopes())
    observed, seen = (
        fitted + family.slope(fitted) * ratio(gradient, curvature),
        by_arm(regression.weight),
    )
    trials = seen + stated.trials[own]
    expected = (stated.mean[own] - model.origin) / model.unit
    mean = family.link(observed + (expected - observed) * stated.trials[own] / trials)
    variance = regression.dispersion / (trials * family.slope(family.mean(mean)))

    levels, all_trials = model.tables[0].effects[0].copy(), model.trials.copy()
    levels[0, 0, own] += np.clip(mean - family.link(fitted), -1e30, 1e30)
    levels[1, 0, own], all_trials[own] = np.minimum(variance, 1e30), trials
    levels[2, 0, own] = 0
    first = model.tables[0]._replace(effects=[levels, *model.tables[0].effects[1:]])
    shared = model.shared_variance * np.append(stated.trials == 0, True)
    tables = [first, *model.tables[1:]]
    return replace(model, tables=tables, trials=all_trials, shared_variance=shared)
