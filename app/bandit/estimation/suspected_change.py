"""Estimates for the report when the leader has fallen, and may have fallen alone.

Confirming a change of places takes old evidence on the other arms, which a bandit hardly gathers.
Without this, a faded leader would keep its lifetime lead for good.
"""

from statistics import NormalDist

import numpy as np

from ..arrays import HITS, Floats, ratio
from ..comparisons import raw_table
from ..periods import Evidence
from .change_points import odds_of_change
from .fit import FIRST_CHANGE, Fit, fit_periods
from .pending import answered_periods
from .period_effects import remove_period_effects

CLEAR_FALL = 3.5  # standard errors
LEAST_CHANCE = 0.1  # that the leader has lost its place
# Log odds against new gaps before the two beliefs are compared. They are even at about 2.8
# standard errors of disagreement.
AGAINST_NEW_GAPS = 4.0


def allow_for_change(evidence: Evidence, fit: Fit) -> Fit | None:
    """The mean and sd of a mixture, by their chances, of two beliefs: that only the periods since
    the fall count, and that the old gaps still hold at the new level. None if there is no cause."""
    kind, periods = evidence.model.kind, evidence.periods
    if min(periods.cells[fit.since :].shape[:2]) < 2:
        return None
    [answered] = answered_periods(evidence.inputs(), periods.ends - periods.starts)
    evidence = evidence._replace(periods=periods.take(slice(fit.since, answered)))
    # Lifetime counts may have another leader than the fit, most likely the arm with most hits.
    leaders = [int(fit.mean.argmax()), int(periods.cells[fit.since :, :, HITS].sum(0).argmax())]
    if not (first := _after_fall(evidence, leaders)):
        return None
    inputs = evidence.inputs()
    broke, new_gaps = odds_of_change(inputs, remove_period_effects(inputs), FIRST_CHANGE)
    if _chance(broke) < LEAST_CHANCE:
        return None
    evidence = evidence._replace(periods=evidence.periods.take(slice(first, None)))
    later, trials = fit_periods(evidence), raw_table(kind, evidence.periods.cells.sum(0)).trials
    later = allow_for_change(evidence, later) or later
    mean, sd = _at_level_of(later, fit, trials, by_ratio=kind.ceiling is not None)
    gap, pair = later.mean - mean, [mean.argmax(), later.mean.argmax()]
    disagreement = ratio(np.diff(gap[pair]) ** 2, (sd[pair] ** 2 + later.sd[pair] ** 2).sum())[0]
    chance = _chance(broke) * _chance(max(new_gaps[first - 1], disagreement / 2 - AGAINST_NEW_GAPS))
    if chance * max(_chance_of_losing(later, arm) for arm in leaders) < LEAST_CHANCE:
        return None
    variance = chance * later.sd**2 + (1 - chance) * (sd**2 + chance * gap**2)
    return fit._replace(mean=mean + chance * gap, sd=np.sqrt(variance))


def _after_fall(evidence: Evidence, arms: list[int]) -> int:
    """The first period after the clearest fall of one of these arms, or else 0."""
    kind, cells = evidence.model.kind, evidence.periods.cells
    if len(cells) < 2:
        return 0
    sums = cells[:, arms].cumsum(axis=0)
    before, after = raw_table(kind, sums[:-1]), raw_table(kind, sums[-1] - sums[:-1])
    falls = before.lead_over(after, kind.noise(evidence.counts).variance[arms]).max(axis=1)
    return int(falls.argmax()) + 1 if falls.max() > CLEAR_FALL else 0


def _at_level_of(later: Fit, fit: Fit, trials: Floats, by_ratio: bool) -> tuple[Floats, Floats]:
    """The means and sds of `fit`, moved to where they would give what these later trials earned."""
    level, old_level = (ratio(trials @ each.mean, trials.sum()) for each in (later, fit))
    mean, sd = fit.mean + level - old_level, fit.sd
    if by_ratio:
        scale, highest = ratio(level, old_level), max(fit.mean.max(), later.mean.max())
        mean, sd = np.minimum(fit.mean * scale, highest), fit.sd * scale
    return mean, np.hypot(sd, later.sd[trials.argmax()])  # the level is known no better


def _chance_of_losing(fit: Fit, arm: int) -> float:
    """To its closest rival."""
    leads = ratio(fit.mean[arm] - fit.mean, np.hypot(fit.sd, fit.sd[arm]))
    return NormalDist().cdf(-np.delete(leads, arm).min())


def _chance(log_odds: float) -> float:
    return float(np.exp(-np.logaddexp(0, -log_odds)))
