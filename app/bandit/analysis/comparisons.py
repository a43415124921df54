"""Arms compared within periods, in a form that survives the pooling of periods.

The model is: mean reward = the arm's level + the period's. A run of periods is then worth one
period in which each arm has its fitted level, and fewer trials the less it overlapped the others.
"""

from typing import NamedTuple

import numpy as np

from ..beliefs import noise_sd
from ..evidence import Counts, Floats, Model

# The last columns of `Periods.kept`: what to add to a cell's total, and to take from its trials.
FIELDS = 2
CORRECTION, LOST = -2, -1
# Keeps the fit solvable when two periods share no arm; their comparison then weighs nothing.
RIDGE = 1e-12
# Timing misleads when it moves a gap by this many standard errors, and chance would so rarely.
MATTERS = 0.5
FALSE_ALARMS = 0.005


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


class Noise(NamedTuple):
    """How rewards vary when each arm is paired with one of them, going by the noisier."""

    variance: Floats
    jump: Floats  # what one hit is worth; 0 for Gaussian rewards, which have no rare jumps


def pair_noise(model: Model, counts: Counts, partner: int) -> Noise:
    if model.kind == "gaussian":
        variance, jump = noise_sd(model, counts) ** 2, np.zeros_like(counts.hits)
    else:
        size = counts.mean if model.kind == "revenue" else np.ones_like(counts.hits)
        # The mean square over the mean, so that large orders count for more.
        jump = size + ratio(counts.scatter, counts.hits * size)
        mean = size * ratio(counts.hits, counts.impressions)
        variance = mean * (jump - mean)
    return Noise(np.maximum(variance, variance[partner]), np.maximum(jump, jump[partner]))


def timing_misleads(model: Model, counts: Counts, cells: Floats, kept: Floats) -> bool:
    """Whether some arm's lifetime mean was moved, beyond doubt and by enough to matter, by when
    it was shown. This is a Hausman test of the pooled gaps against those within periods."""
    if not len(cells):
        return False
    pooled = raw_table(model, cells.sum(axis=0))
    levels = fit_levels(comparable_table(model, cells, kept))
    noise = pair_noise(model, counts, levels.anchor)
    moved = levels.means - pooled.means
    moved = np.abs(moved - moved[levels.anchor])
    plain, within = (1 / np.maximum(t.trials, 1e-100) for t in (pooled, levels))
    plain, within = plain + plain[levels.anchor], within + within[levels.anchor] + levels.blur
    # Bernstein's bound, since one lucky hit in a thin period is no evidence.
    doubt = (within - plain) * (noise.variance + noise.jump * moved / 3)
    sure = moved**2 > 2 * np.log(max(len(moved) - 1, 1) / FALSE_ALARMS) * doubt
    matters = moved**2 > MATTERS**2 * plain * noise.variance
    return bool((sure & matters & (within > plain)).any())


def ratio(top: Floats, bottom: Floats) -> Floats:
    """`top / bottom`, and 0 where `bottom` is."""
    return top / np.where(bottom > 0, bottom, np.inf)
