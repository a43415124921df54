"""Arms compared within periods, in a form that survives the pooling of periods.

The model is: mean reward = the arm's level + the period's. A run of periods is then worth one
period in which each arm has its fitted level, and fewer trials the less it overlapped the others.
"""

from typing import NamedTuple

import numpy as np

from .evidence import Floats, Model

# The last columns of `Periods.kept`: what to add to a cell's total, and to take from its trials.
FIELDS = 2
CORRECTION, LOST = -2, -1
# Keeps the fit solvable when two periods share no arm; their comparison then weighs nothing.
RIDGE = 1e-12


class Table(NamedTuple):
    """Mean rewards, and how many trials each is worth. The last axis is the arms."""

    means: Floats
    trials: Floats


def raw_table(model: Model, cells: Floats) -> Table:
    """A silence is a trial worth 0, except for Gaussian rewards, where it is none."""
    impressions, hits, total = np.moveaxis(cells, -1, 0)
    trials = hits if model.kind == "gaussian" else impressions
    return Table(ratio(total, trials), trials)


def comparable_table(model: Model, cells: Floats, kept: Floats) -> Table:
    """The cells, with those of pooled periods put right."""
    means, trials = raw_table(model, cells)
    means = means + ratio(kept[..., CORRECTION], trials)
    return Table(means, np.maximum(trials - kept[..., LOST], 0))


class Levels(NamedTuple):
    """Each arm's mean reward had all arms been shown in the same periods."""

    means: Floats
    trials: Floats
    anchor: int  # the arm that the others overlap most
    blur: Floats  # variance that the period effects add to a gap from the anchor, per unit noise


def fit_levels(table: Table) -> Levels:
    """Weighted least squares for arm and period effects, with the arms eliminated."""
    means, trials = table
    by_arm, by_period = trials.sum(axis=0), trials.sum(axis=1)
    overlap = trials * (1 - ratio(trials, by_period[:, None]))
    anchor = int(overlap.sum(axis=0).argmax())
    timing = ratio(trials, by_arm)
    pooled = (timing * means).sum(axis=0)
    information = np.diag(by_period * (1 + RIDGE) + (by_period == 0)) - trials @ timing.T
    # Two solves in place of an inverse, whose huge common term would swamp the rest.
    effects = np.linalg.solve(information, (trials * (means - pooled)).sum(axis=1))
    offset = (timing - timing[:, [anchor]]) * (by_arm > 0)
    blur = np.maximum((offset * np.linalg.solve(information, offset)).sum(axis=0), 0)
    # Levels are quoted for the periods where arms met, since a rate also sets its own variance.
    typical = ratio(overlap.sum(axis=1) @ effects, overlap.sum())
    return Levels(pooled - effects @ timing + typical, by_arm, anchor, blur)


def kept_after_merge(model: Model, cells: Floats, kept: Floats) -> Floats:
    """The (arms, FIELDS) that the sum of these periods' `cells` needs to compare as they did."""
    levels = fit_levels(comparable_table(model, cells, kept))
    pooled = raw_table(model, cells.sum(axis=0))
    # Gaps from the anchor keep their variance. Between two other arms the blurs may add up as
    # standard deviations, which doubling them covers.
    blur = levels.blur * (2 if np.count_nonzero(levels.trials) > 2 else 1)
    worth = levels.trials / (1 + levels.trials * blur)
    correction = (levels.means - pooled.means) * pooled.trials
    return np.stack([correction, pooled.trials - worth], axis=-1)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """`top / bottom`, and 0 where `bottom` is."""
    return top / np.where(bottom > 0, bottom, np.inf)
