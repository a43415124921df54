"""Each arm's mean reward now, from the periods since the arms last changed places."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..periods import Evidence
from .change_points import find_change_point
from .inputs import Inputs, over_periods
from .period_effects import PeriodEffects, remove_period_effects

# Prior odds that the arms have changed places: at all, and once more after they did.
FIRST_CHANGE = 1.0
NEXT_CHANGE = 4.0


class Recent(NamedTuple):
    """For serving, by arm. It forgets on suspicion of a change, which puts that to the test."""

    mean: Floats  # in the units of the `Inputs`
    noise: Floats  # variance of one trial
    size: Floats  # effective sample size, with the prior's
    extra_variance: Floats  # that the period effects add to the mean, per unit of noise
    usual_size: Floats  # the learned prior's sample size
    trials: Floats  # of all arms together


class Fit(NamedTuple):
    """`mean` and `sd` are of the reward, for reports. They forget only after a confirmed change."""

    mean: Floats
    sd: Floats
    since: int  # the first period that they rest on
    recent: Recent


def fit_periods(evidence: Evidence) -> Fit:
    """Pure and deterministic. With no periods, the counts are taken as one."""
    model, counts, periods = evidence
    inputs = (evidence if len(periods.starts) else Evidence.pooled(model, counts)).inputs()
    rows = _estimate(inputs, FIRST_CHANGE)
    rows[0], rows[1] = inputs.origin + inputs.unit * rows[0], inputs.unit * rows[1]
    mean, sd, since, *recent = rows.reshape(-1, *counts.hits.shape)
    return Fit(*model.kind.in_rewards(counts, mean, sd), int(since.max()), Recent(*recent))


def _estimate(inputs: Inputs, change_odds: float) -> Floats:
    """Rows by (run, arm): a `Fit`'s mean, sd and since, and then the fields of a `Recent`."""
    effects = remove_period_effects(inputs)
    rows = _rows(inputs, effects)
    if min(inputs.trials.shape[1:]) < 2:
        return rows
    change = find_change_point(inputs, effects, change_odds)
    for first in set(change.first.tolist()) - {0}:
        runs = change.first == first
        later = _estimate(inputs.part(runs, first), NEXT_CHANGE)
        confirmed = change.confirmed[runs, None] | (later[2] > 0)
        later[2] += first
        later[:3] = np.where(confirmed, later[:3], rows[:3, runs])
        rows[:, runs] = later
    return rows


def _rows(inputs: Inputs, effects: PeriodEffects) -> Floats:
    learned, extra = effects.learned, effects.extra_variance
    size = learned.prior_size + over_periods(effects.trials)
    sd = np.sqrt(learned.noise * (1 / (size + inputs.of_rates) + extra))
    if inputs.of_rates:
        sd = np.minimum(sd, 0.99 * np.sqrt(learned.noise))  # the most that a rate can vary
    recent = learned.mean, learned.noise, size, extra, learned.usual_size, inputs.size
    return np.stack(np.broadcast_arrays(learned.mean, sd, 0.0, *recent))
