"""One table of effects by (cell of visitors, group of arms), with its spread learned.

A cell's effect has a part that is common to all groups, and a part for each. Both are normal, with
spreads that are weighed on a grid by their marginal likelihood. The common part is integrated out:
a fixed one would soak up all that the busiest arm shows, and so argue that no arm differs.

The data come as each entry's `precision`, and its `total`: precision times apparent effect.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import TINY, Floats

SPREADS = np.array([0, 0.12, 0.22, 0.38, 0.65, 1.1, 2.0, 3.5])
VARIANCES = SPREADS**2
COMMON_PRIOR = np.log([0.1, 0.15, 0.25, 0.25, 0.15, 0.06, 0.03, 0.01])


class Posterior(NamedTuple):
    common: Floats  # (cells,)
    mean: Floats  # (cells, groups)
    variance: Floats
    # More variance: where groups met unlike cells, an error in `common` favours some of them.
    confounding: Floats
    odds: Floats  # (spreads,) the chance of each
    shift: Floats  # (groups,) how far each group's level, its effect in all cells, should move


def evidence(precision: Floats, total: Floats, variance: Floats | float) -> Floats:
    """The log Bayes factor of an effect with this prior variance, against none."""
    widening = 1 + variance * precision
    log_factor: Floats = (variance * total**2 / widening - np.log(widening)) / 2
    return log_factor


def independent(precision: Floats, total: Floats, prior: Floats) -> Posterior:
    """For cells that say nothing about each other. `prior` has the spreads' log odds."""
    variances = VARIANCES[:, None, None]
    kept = 1 / (1 + variances * precision)
    own = (variances * total**2 * kept + np.log(kept)).sum(axis=(1, 2)) / 2
    pooled = ((each * kept).sum(axis=2) for each in (precision, total))
    odds, common, common_variance = _weigh(prior + own, *pooled)
    variance = variances * kept
    means = variance * (total - precision * common[..., None])
    mean = _mix(odds, means)
    doubt = _mix(odds, variance + (means - mean) ** 2)
    confounding = _apart(_mix(odds, kept), precision) ** 2 * (odds @ common_variance)[:, None]
    return Posterior(odds @ common, mean, doubt, confounding, odds, np.zeros(total.shape[1]))


def related(
    precision: Floats, total: Floats, prior: Floats, basis: Floats, level: Floats, usual: float
) -> Posterior:
    """For effects that are sums of the shapes in `basis`, by (cell, shape).

    With so few shapes a group's `level`, whose prior variance is `usual`, could stand in for one of
    them, so it is integrated out as well.
    """
    total = total + precision * level
    level_variance = usual / (1 + usual * precision.sum(axis=0))
    overlap, flat = precision.T @ basis, level_variance * total.sum(axis=0)
    products = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
    gram = (precision.T @ products).reshape(-1, basis.shape[1], basis.shape[1])
    gram -= level_variance[:, None, None] * overlap[:, :, None] * overlap[:, None]
    # Along its own axes, a group's shapes are independent.
    strength, axes = np.linalg.eigh(gram)
    strength = np.maximum(strength, 0)
    pull = ((total.T @ basis - flat[:, None] * overlap)[:, None] @ axes)[:, 0]

    variances = VARIANCES[:, None]
    strength, pull = strength.ravel(), pull.ravel()
    kept = 1 / (1 + variances * strength)
    own = (variances * pull**2 * kept + np.log(kept)).sum(axis=1) / 2
    every_axis = axes.transpose(1, 0, 2).reshape(basis.shape[1], -1)
    pooled, pooled_axes = np.linalg.eigh(every_axis * (strength * kept)[:, None] @ every_axis.T)
    pooled_pull = (((pull * kept) @ every_axis.T)[:, None] @ pooled_axes)[:, 0]
    odds, common, common_variance = _weigh(prior + own, np.maximum(pooled, 0), pooled_pull)
    common = (pooled_axes @ common[..., None])[..., 0]

    variance = variances * kept
    means = variance * (pull - strength * (common @ every_axis))
    mean = odds @ means
    doubt = odds @ (variance + (means - mean) ** 2)
    shapes = (basis @ every_axis).reshape(len(basis), *overlap.shape)
    table = np.einsum("cgs,gs->cg", shapes, mean.reshape(overlap.shape))
    for_all = basis @ (odds @ common)
    shift = flat - level_variance * (precision * (table + for_all[:, None])).sum(axis=0) - level
    # The level makes up for an error where the group's rows are, and passes it on to the rest.
    shapes -= level_variance[:, None] * (overlap[:, None] @ axes)[:, 0]
    doubts = np.einsum("cgs,gs->cg", shapes**2, doubt.reshape(overlap.shape))
    covariance = _mix(odds, pooled_axes * common_variance[:, None] @ pooled_axes.swapaxes(1, 2))
    leaning = (shapes * (odds @ kept).reshape(overlap.shape)).swapaxes(0, 1) @ axes.swapaxes(1, 2)
    leaning = _apart(leaning.T, precision).T
    confounding = (leaning @ covariance * leaning).sum(axis=2).T
    return Posterior(for_all, table, doubts, confounding, odds, shift)


def shared(
    precision: Floats, total: Floats, prior: Floats, level: Floats, usual: float
) -> tuple[Floats, Floats, Floats]:
    """For cells that move all groups alike. Returns their effects, the shift in each group's level,
    and the doubt that the level inherits from the cells in which the group was shown."""
    total = total + precision * level
    level_variance = usual / (1 + usual * precision.sum(axis=0))
    exposure, by_cell = precision * level_variance, precision.sum(axis=1)
    strength, axes = np.linalg.eigh(np.diag(by_cell) - exposure @ precision.T)
    strength = np.maximum(strength, 0)
    pull = (total.sum(axis=1) - exposure @ total.sum(axis=0)) @ axes
    log_odds = prior + evidence(strength, pull, VARIANCES[:, None]).sum(axis=1)
    odds = np.exp(np.maximum(log_odds - log_odds.max(), -60))
    variance = odds @ (VARIANCES[:, None] / (1 + VARIANCES[:, None] * strength)) / odds.sum()
    common = axes @ (variance * pull)
    shift = level_variance * total.sum(axis=0) - common @ exposure - level
    apart = exposure - np.outer(by_cell / (by_cell.sum() + TINY), exposure.sum(axis=0))
    return common, shift, variance @ (axes.T @ apart) ** 2


def _weigh(log_odds: Floats, precision: Floats, total: Floats) -> tuple[Floats, Floats, Floats]:
    """The chance of each spread, and the means and variances of the common effects under each.

    The data are by (spread, cell).
    """
    variances = VARIANCES[:, None, None]
    joint = log_odds + COMMON_PRIOR[:, None] + evidence(precision, total, variances).sum(axis=2)
    chances = np.exp(np.maximum(joint - joint.max(), -60))
    odds = chances.sum(axis=0)
    variance = ((chances / odds)[..., None] * variances / (1 + variances * precision)).sum(axis=0)
    return odds / odds.sum(), variance * total, variance


def _apart(table: Floats, precision: Floats) -> Floats:
    """Each entry less its cell's average, in which the groups that were shown there count most."""
    weight = precision + 1e-9
    weight /= weight.sum(axis=1, keepdims=True)
    average: Floats = (table * weight).sum(axis=-1, keepdims=True)
    return table - average


def _mix(odds: Floats, tables: Floats) -> Floats:
    mixed: Floats = (odds @ tables.reshape(len(odds), -1)).reshape(tables.shape[1:])
    return mixed
