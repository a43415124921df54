"""Each arm's mean reward now, from the periods since the arms last changed places."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..periods import Evidence
from .change_points import find_change_point
from .inputs import Inputs, over_periods
from .pending import answered_periods
from .period_effects import PeriodEffects, remove_period_effects

# Prior odds that the arms have changed places: at all, and once more after they did. At even odds
# a fast swing, which would hide a change, keeps raising false alarms.
FIRST_CHANGE = 0.6
NEXT_CHANGE = 4.0


class Recent(NamedTuple):
    """For serving, by (run, arm). It forgets when it suspects a change, and so tests for one."""

    trials: Floats  # with the period effects taken out
    totals: Floats  # in the units of the `Inputs`
    extra_variance: Floats  # that the period effects add to the mean, per unit of noise


class Fit(NamedTuple):
    """`mean` and `sd` are of the reward, for reports. They forget only after a confirmed change."""

    mean: Floats
    sd: Floats
    since: int  # the first period that they rest on
    recent: Recent
    seen: Floats  # (runs, arms, 3): the sum of the cells that were fitted
    origin: Floats | float  # of the `Inputs`
    unit: Floats | float


def fit_periods(evidence: Evidence) -> Fit:
    """Pure and deterministic. With no periods, the counts are taken as one."""
    if not len(evidence.periods.starts):
        evidence = Evidence.pooled(evidence.model, evidence.counts)
    (model, counts, periods), inputs = evidence, evidence.inputs()
    answered = answered_periods(inputs, periods.ends - periods.starts)
    rows = np.empty((6, len(answered), len(model.alpha)))
    for length in set(answered.tolist()):
        runs = answered == length
        whole = runs.all() and length == len(inputs.sizes)
        rows[:, runs] = _estimate(
            inputs if whole else inputs.part(runs, slice(length)), FIRST_CHANGE
        )
    used = np.arange(len(inputs.sizes)) < answered[:, None, None]
    seen = np.stack(
        [
            (used @ periods.cells[..., field].reshape(inputs.trials.shape))[:, 0]
            for field in range(3)
        ],
        axis=-1,
    )
    mean, sd = inputs.origin + inputs.unit * rows[0], inputs.unit * rows[1]
    mean, sd = model.kind.in_rewards(counts, *np.reshape([mean, sd], (2, *counts.hits.shape)))
    return Fit(mean, sd, int(rows[2].max()), Recent(*rows[3:]), seen, inputs.origin, inputs.unit)


def _estimate(inputs: Inputs, change_odds: float) -> Floats:
    """Rows by (run, arm): a `Fit`'s mean, sd and since, and then the fields of a `Recent`."""
    effects = remove_period_effects(inputs)
    rows = _rows(inputs, effects)
    if min(inputs.trials.shape[1:]) < 2:
        return rows
    change = find_change_point(inputs, effects, change_odds)
    for first in set(change.first.tolist()) - {0}:
        runs = change.first == first
        later = _estimate(inputs.part(runs, slice(first, None)), NEXT_CHANGE)
        confirmed = change.confirmed[runs, None] | (later[2] > 0)
        later[2] += first
        later[:3] = np.where(confirmed, later[:3], rows[:3, runs])
        rows[:, runs] = later
    return rows


def _rows(inputs: Inputs, effects: PeriodEffects) -> Floats:
    learned, extra = effects.learned, effects.extra_variance
    trials, totals = over_periods(effects.trials), over_periods(effects.totals)
    sd = np.sqrt(learned.noise * (1 / (learned.prior_size + trials + inputs.of_rates) + extra))
    if inputs.of_rates:
        sd = np.minimum(sd, 0.99 * np.sqrt(learned.noise))  # the most that a rate can vary
    return np.stack([learned.mean, sd, 0 * sd, trials, totals, extra])
