"""Telling decisions whose rewards are yet to come from a drop in the rate.

A mailing's next wave is assigned in a minute, and answered over hours. However many decisions it
holds, so short a time with no reward on any arm says nothing about the arms.
"""

import numpy as np

from ..arrays import Flags, Floats, Ints, across, ratio
from .inputs import Inputs

FEW_MINUTES = 600 * 10**6  # microseconds in which decisions were being made
# No reward, where chance would give that once in a thousand times. A stray one changes nothing.
LEAST_EXPECTED = 7.0
STRAY_SHARE = 0.02


def is_silent(hits: Floats, expected: Floats) -> Flags:
    return (expected > LEAST_EXPECTED) & (hits <= STRAY_SHARE * expected)


def answered_periods(inputs: Inputs, durations: Ints) -> Ints:
    """By run: how many periods come before the latest ones that only await their rewards."""
    runs, length, _ = inputs.trials.shape
    answered = np.full(runs, length)
    if not inputs.of_rates or length < 2:  # a Gaussian decision is no trial until it is rewarded
        return answered
    hits, trials = (_from_each_on(across(x)[..., 0]) for x in (inputs.totals, inputs.trials))
    expected = trials * ratio(hits[:, :1] - hits, trials[:, :1] - trials)
    surprise = expected - hits * (1 + np.log(np.maximum(ratio(expected, hits), 1)))
    firsts = np.where(is_silent(hits, expected), surprise, 0).argmax(axis=1)
    for run in np.flatnonzero(firsts):
        first, (trials, totals) = firsts[run], (inputs.trials[run], inputs.totals[run])
        # By each arm's own rate, since an arm that has never earned may simply be a poor one.
        rates = ratio(totals[:first].sum(axis=0), trials[:first].sum(axis=0))
        silent = is_silent(hits[run, first], trials[first:].sum(axis=0) @ rates)
        if silent and durations[first:].sum() <= FEW_MINUTES:
            answered[run] = first
    return answered


def _from_each_on(values: Floats) -> Floats:
    return values[:, ::-1].cumsum(axis=1)[:, ::-1]
