"""Bringing a fit up to date with the counts, at a small part of the cost of fitting again."""

from typing import NamedTuple

import numpy as np

from ..arrays import HITS, IMPRESSIONS, TOTAL, Counts, Floats, across, ratio
from ..model import Model
from ..periods import Evidence
from .fit import Fit
from .pending import is_silent
from .prior import LearnedPrior, learn_prior


class Update(NamedTuple):
    """By (run, arm)."""

    learned: LearnedPrior
    trials: Floats
    pending: Floats  # trials whose rewards are taken to be still on their way
    extra_variance: Floats


def update(model: Model, counts: Counts, fit: Fit | None) -> Update:
    """What the fit has not seen counts as a period of the usual level. The prior is relearned."""
    inputs = Evidence.pooled(model, counts).inputs()
    trials, totals = inputs.trials[:, 0], inputs.totals[:, 0]
    pending = extra_variance = np.zeros_like(trials)
    if fit:
        recent, origin, unit = fit.recent, inputs.origin, inputs.unit
        seen = model.kind.trials(fit.seen[..., IMPRESSIONS], fit.seen[..., HITS])
        earned = fit.seen[..., HITS if inputs.of_rates else TOTAL]
        # A worker's counts can be a moment behind the periods, which it reads from the database.
        ahead = trials >= seen
        trials, totals = ahead * (trials - seen), ahead * (totals - (earned - seen * origin) / unit)
        before = (recent.totals * fit.unit + recent.trials * (fit.origin - origin)) / unit
        if inputs.of_rates:
            expected = across(trials * ratio(before, recent.trials))
            pending = trials * is_silent(across(totals), expected)
            totals = np.maximum(totals, -before)  # a correction may undo a hit that was forgotten
        trials, totals = recent.trials + trials - pending, before + totals
        extra_variance = recent.extra_variance
    return Update(learn_prior(trials, totals, inputs.assumed), trials, pending, extra_variance)
