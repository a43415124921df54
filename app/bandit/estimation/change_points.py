"""Whether, and when, the arms changed places, so that older evidence misleads.

Two things speak for a change. A sudden step in the level is early but ambiguous, since the
leader has nearly all the traffic: it may have fallen alone, or with the rest. New gaps between
the arms settle that, once the others have been tried again.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import TINY, Flags, Floats, Ints, across
from .inputs import Inputs
from .period_effects import PeriodEffects
from .prior import log_likelihood_of_one_mean

USUAL_STEP = 0.5  # of a rate's level
# Log odds. A step counts for no more than this, so that new gaps can always overrule it.
MOST_FOR_A_STEP = 7.0
CONFIRMING = 5.0
# Gaps may wobble by this share of the variance between arms without counting as new.
WOBBLE = 0.01
LAGS = np.geomspace(0.002, 0.25, 12)[:, None]  # as shares of the whole history


class ChangePoint(NamedTuple):
    """By run."""

    first: Ints  # the first period after it, or 0 if a change is less likely than none
    confirmed: Flags  # whether the gaps alone prove it


def find_change_point(inputs: Inputs, effects: PeriodEffects, expected: float) -> ChangePoint:
    """`expected` is the prior odds of a change somewhere in this history."""
    gaps = _new_gaps(effects)
    log_odds = _prior(inputs, expected) + gaps + np.minimum(_step(inputs, effects), MOST_FOR_A_STEP)
    split = log_odds.argmax(axis=1)
    likely = _log_sum(log_odds) > 0
    return ChangePoint((split + 1) * likely, gaps[np.arange(len(gaps)), split] > CONFIRMING)


def odds_of_change(inputs: Inputs, effects: PeriodEffects, expected: float) -> tuple[float, Floats]:
    """For the first run, as log odds: that the level or the gaps broke at some point, and, by
    split, that the gaps are new."""
    gaps = _new_gaps(effects)
    breaks = _prior(inputs, expected) + np.logaddexp(gaps, 0) + _step(inputs, effects)
    return float(_log_sum(breaks)[0]), gaps[0]


def _prior(inputs: Inputs, expected: float) -> Floats:
    """Log odds by split."""
    sizes = inputs.sizes
    later = np.cumsum(sizes[::-1])[::-1][1:]
    room = np.minimum((sizes[1:] + sizes[:-1]) / 2, np.minimum(later, inputs.size - later))
    return np.log(np.maximum(expected * room / inputs.size, TINY))


def _new_gaps(effects: PeriodEffects) -> Floats:
    """Log Bayes factor by (run, split): later gaps between arms are new, not the earlier ones."""
    learned = effects.learned
    noise, spread = learned.noise[:, None], learned.spread[:, None]
    earlier = np.tri(effects.trials.shape[1])[:-1]
    later = 1 - earlier
    size = earlier @ effects.trials + learned.prior_size[:, None]
    before = (earlier @ effects.totals + (learned.prior_size * learned.prior_mean)[:, None]) / size
    trials = later @ effects.trials
    since = later @ effects.totals / np.maximum(trials, 1e-30)
    precision = trials / noise
    if_new = 1 + precision * spread
    if_same = 1 + precision * (noise / size + WOBBLE * spread)
    new = log_likelihood_of_one_mean(since, precision / if_new)
    same = log_likelihood_of_one_mean(since - before, precision / if_same)
    return (new - same + across(np.log(if_same / if_new)) / 2)[..., 0]


def _step(inputs: Inputs, effects: PeriodEffects) -> Floats:
    """Log Bayes factor by (run, split): the level took a step that no walk or lag explains."""
    sizes, basis = inputs.sizes, effects.basis
    steps = (1 - np.tri(len(sizes))[:-1]) * sizes
    steps = (steps - across(steps) / inputs.size * sizes) @ basis.shapes.T
    usual = (USUAL_STEP / effects.noise) ** 2 if inputs.of_rates else 2 * effects.learned.spread
    usual = usual[..., None]
    calm = basis.fit(effects.amplitudes)
    match, energy = _match(effects, steps)
    widening = 1 + usual * energy
    sudden = calm[..., None] + (usual * match**2 / widening - np.log(widening)) / 2
    otherwise = _log_sum(calm)
    if inputs.of_rates:
        otherwise = np.logaddexp(otherwise, _lagging(inputs, effects, calm))
    return _log_sum(sudden) - otherwise[:, None]


def _lagging(inputs: Inputs, effects: PeriodEffects, calm: Floats) -> Floats:
    """Log likelihood that the latest rewards are on their way: each with a random lag, or all
    since some moment, as between uploads."""
    ages = np.append(np.cumsum(inputs.sizes[::-1])[::-1], 0)
    lags, cutoffs = LAGS * inputs.size, ages[1:-1, None]
    waiting = -np.diff(np.concatenate([-lags * np.exp(-ages / lags), np.minimum(ages, cutoffs)]))
    share = np.minimum(across(waiting) / inputs.size, 0.99)
    dips = (share * inputs.sizes - waiting) / (1 - share) @ effects.basis.shapes.T
    match, energy = _match(effects, dips)
    noise = effects.noise[..., None]
    fits = calm[..., None] + match / noise - energy / noise**2 / 2
    return _log_sum(fits.reshape(len(fits), -1)) - float(np.log(len(dips)))


def _match(effects: PeriodEffects, patterns: Floats) -> tuple[Floats, Floats]:
    """Each pattern's product with the amplitudes, and with itself, by strength of the walk."""
    damping = effects.basis.damping
    return (effects.amplitudes[:, None] * damping) @ patterns.T, damping @ patterns.T**2


def _log_sum(logs: Floats) -> Floats:
    """Along the second axis."""
    top = logs.max(axis=1)
    # The floor changes no sum, and spares the slow arithmetic of numbers near zero.
    total: Floats = top + np.log(np.exp(np.maximum(logs - top[:, None], -40)).sum(axis=1))
    return total
