"""Arms compared within periods, in a form that survives the pooling of periods.

The model is: mean reward = the arm's level + the period's. A run of periods is then worth one
period in which each arm has its fitted level, and fewer trials the less it overlapped the others.
"""

from typing import NamedTuple

import numpy as np

from .arrays import Counts, Floats, ratio
from .model import Kind, Noise
from .periods import EXTRA_TOTAL, LOST_TRIALS, Evidence

# Keeps the fit solvable when two periods share no arm; their comparison then weighs nothing.
RIDGE = 1e-12
# Timing misleads when it moves a gap by this many standard errors, and chance would so rarely.
MATTERS = 0.5
FALSE_ALARMS = 0.005


class MeanTable(NamedTuple):
    """Mean rewards, and how many trials each is worth. The last axis is the arms."""

    means: Floats
    trials: Floats

    def lead_over(self, other: MeanTable, variance: Floats) -> Floats:
        """In standard errors, given the variance of one trial. It is 0 where either has none."""
        trials = ratio(self.trials * other.trials, self.trials + other.trials)
        lead: Floats = np.nan_to_num((self.means - other.means) * np.sqrt(ratio(trials, variance)))
        return lead


def raw_table(kind: Kind, cells: Floats) -> MeanTable:
    impressions, hits, total = np.moveaxis(cells, -1, 0)
    trials = kind.trials(impressions, hits)
    return MeanTable(ratio(total, trials), trials)


def comparable_table(kind: Kind, cells: Floats, corrections: Floats) -> MeanTable:
    """The cells, with those of pooled periods put right."""
    means, trials = raw_table(kind, cells)
    means = means + ratio(corrections[..., EXTRA_TOTAL], trials)
    return MeanTable(means, np.maximum(trials - corrections[..., LOST_TRIALS], 0))


class Levels(NamedTuple):
    """Each arm's mean reward had all arms been shown in the same periods."""

    means: Floats
    trials: Floats
    anchor: int  # the arm that the others overlap most
    extra_variance: Floats  # that period effects add to a gap from the anchor, per unit noise


def fit_levels(table: MeanTable) -> Levels:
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
    extra_variance = np.maximum((offset * np.linalg.solve(information, offset)).sum(axis=0), 0)
    # Levels are quoted for the periods where arms met, since a rate also sets its own variance.
    typical = ratio(overlap.sum(axis=1) @ effects, overlap.sum())
    return Levels(pooled - effects @ timing + typical, by_arm, anchor, extra_variance)


def corrections_for_comparing(
    kind: Kind, cells: Floats, corrections: Floats
) -> tuple[Floats, Floats]:
    """The extra total and lost trials with which the sum of these periods compares as they did."""
    levels = fit_levels(comparable_table(kind, cells, corrections))
    pooled = raw_table(kind, cells.sum(axis=0))
    # Gaps from the anchor keep their variance. Between two other arms the extra
    # variances may add up as standard deviations, which doubling them covers.
    extra_variance = levels.extra_variance * (2 if np.count_nonzero(levels.trials) > 2 else 1)
    size = levels.trials / (1 + levels.trials * extra_variance)
    return corrections_to(MeanTable(levels.means, size), pooled)


def corrections_to(wanted: MeanTable, raw: MeanTable) -> tuple[Floats, Floats]:
    """The extra total and the lost trials that turn the one into the other."""
    return (wanted.means - raw.means) * raw.trials, raw.trials - wanted.trials


def pair_noise(kind: Kind, counts: Counts, partner: int) -> Noise:
    """How rewards vary when each arm is paired with one of them, going by the noisier."""
    variance, jump, freedom = kind.noise(counts)
    if freedom is not None:
        in_all = max(np.maximum(counts.hits - 1, 0).sum(), 1)
        freedom = np.minimum(freedom, min(freedom[partner], in_all))
    return Noise(np.maximum(variance, variance[partner]), np.maximum(jump, jump[partner]), freedom)


def timing_misleads(evidence: Evidence) -> bool:
    """Whether some arm's lifetime mean was moved, beyond doubt and by enough to matter, by when
    it was shown. This is a Hausman test of the pooled gaps against those within periods."""
    kind, counts = evidence.model.kind, evidence.counts
    cells, corrections = evidence.periods.cells, evidence.periods.corrections
    if not len(cells):
        return False
    pooled = raw_table(kind, cells.sum(axis=0))
    levels = fit_levels(comparable_table(kind, cells, corrections))
    noise = pair_noise(kind, counts, levels.anchor)
    moved = levels.means - pooled.means
    moved = np.abs(moved - moved[levels.anchor])
    plain, within = (1 / np.maximum(t.trials, 1e-100) for t in (pooled, levels))
    plain, within = (
        plain + plain[levels.anchor],
        within + within[levels.anchor] + levels.extra_variance,
    )
    # Bernstein's bound, since one lucky hit in a thin period is no evidence.
    doubt = (within - plain) * (noise.variance + noise.jump * moved / 3)
    sure = moved**2 > 2 * np.log(max(len(moved) - 1, 1) / FALSE_ALARMS) * doubt
    matters = moved**2 > MATTERS**2 * plain * noise.variance
    return bool((sure & matters & (within > plain)).any())
