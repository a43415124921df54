"""Whether, and when, the arms changed places, so that older evidence misleads.

Two things speak for a change. A sudden step in the level is early but ambiguous, since the
leader has nearly all the traffic: it may have fallen alone, or with the rest. New gaps between
the arms settle that, once the others have been tried again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..evidence import TINY, Floats, Ints, across
from .inputs import History
from .period_effects import Tide
from .prior import log_likeness

USUAL_STEP = 0.5  # of a rate's level
# Log odds. A step counts for no more than this, so that new gaps can always overrule it.
MOST_FOR_A_STEP = 7.0
CONFIRMING = 5.0
# Gaps may wobble by this share of the variance between arms without counting as new.
WOBBLE = 0.01
LAGS = np.geomspace(0.002, 0.25, 12)[:, None]  # as shares of the whole history


class Change(NamedTuple):
    """By run."""

    first: Ints  # the first period after it, or 0 if a change is less likely than none
    confirmed: NDArray[np.bool_]  # whether the gaps alone prove it


def find_change(history: History, tide: Tide, expected: float) -> Change:
    """`expected` is the prior odds of a change somewhere in this history."""
    sizes = history.sizes
    later = np.cumsum(sizes[::-1])[::-1][1:]
    room = np.minimum((sizes[1:] + sizes[:-1]) / 2, np.minimum(later, history.size - later))
    prior = np.log(np.maximum(expected * room / history.size, TINY))
    gaps = _new_gaps(tide)
    log_odds = prior + gaps + np.minimum(_step(history, tide), MOST_FOR_A_STEP)
    split = log_odds.argmax(axis=1)
    likely = _log_sum(log_odds) > 0
    return Change((split + 1) * likely, gaps[np.arange(len(gaps)), split] > CONFIRMING)


def _new_gaps(tide: Tide) -> Floats:
    """Log Bayes factor by (run, split): later gaps between arms are new, not the earlier ones."""
    crowd = tide.crowd
    noise, spread = crowd.noise[:, None], crowd.spread[:, None]
    earlier = np.tri(tide.trials.shape[1])[:-1]
    later = 1 - earlier
    worth = earlier @ tide.trials + crowd.prior_worth[:, None]
    before = (earlier @ tide.totals + (crowd.prior_worth * crowd.prior_mean)[:, None]) / worth
    trials = later @ tide.trials
    since = later @ tide.totals / np.maximum(trials, 1e-30)
    precision = trials / noise
    if_new = 1 + precision * spread
    if_same = 1 + precision * (noise / worth + WOBBLE * spread)
    new = log_likeness(since, precision / if_new)
    same = log_likeness(since - before, precision / if_same)
    return (new - same + across(np.log(if_same / if_new)) / 2)[..., 0]


def _step(history: History, tide: Tide) -> Floats:
    """Log Bayes factor by (run, split): the level took a step that no tide or lag explains."""
    sizes, waves = history.sizes, tide.waves
    steps = (1 - np.tri(len(sizes))[:-1]) * sizes
    steps = (steps - across(steps) / history.size * sizes) @ waves.shapes.T
    usual = (USUAL_STEP / tide.noise) ** 2 if history.of_rates else 2 * tide.crowd.spread
    usual = usual[..., None]
    calm = waves.fit(tide.heights)
    match, energy = _match(tide, steps)
    widening = 1 + usual * energy
    sudden = calm[..., None] + (usual * match**2 / widening - np.log(widening)) / 2
    otherwise = _log_sum(calm)
    if history.of_rates:
        otherwise = np.logaddexp(otherwise, _lagging(history, tide, calm))
    return _log_sum(sudden) - otherwise[:, None]


def _lagging(history: History, tide: Tide, calm: Floats) -> Floats:
    """Log likelihood that the latest rewards are on their way: each with a random lag, or all
    since some moment, as between uploads."""
    ages = np.append(np.cumsum(history.sizes[::-1])[::-1], 0)
    lags, cutoffs = LAGS * history.size, ages[1:-1, None]
    waiting = -np.diff(np.concatenate([-lags * np.exp(-ages / lags), np.minimum(ages, cutoffs)]))
    share = np.minimum(across(waiting) / history.size, 0.99)
    dips = (share * history.sizes - waiting) / (1 - share) @ tide.waves.shapes.T
    match, energy = _match(tide, dips)
    noise = tide.noise[..., None]
    fits = calm[..., None] + match / noise - energy / noise**2 / 2
    return _log_sum(fits.reshape(len(fits), -1)) - float(np.log(len(dips)))


def _match(tide: Tide, patterns: Floats) -> tuple[Floats, Floats]:
    """Each pattern's product with the heights, and with itself, under each strength of tide."""
    damping = tide.waves.damping
    return (tide.heights[:, None] * damping) @ patterns.T, damping @ patterns.T**2


def _log_sum(logs: Floats) -> Floats:
    """Along the second axis."""
    top = logs.max(axis=1)
    # The floor changes no sum, and spares the slow arithmetic of numbers near zero.
    total: Floats = top + np.log(np.exp(np.maximum(logs - top[:, None], -40)).sum(axis=1))
    return total
