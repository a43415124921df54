"""A prior learned from the experiment's own arms (empirical Bayes), and the beliefs it gives."""

from typing import NamedTuple

import numpy as np

from .evidence import TINY, Floats, across
from .history import Assumed

# Arms are expected to differ by this share of their rate, or of a Gaussian reward's noise.
USUAL_SPREAD = 0.5
# Multiples of that to weigh against the data. The least is well above zero, so that a crowd of
# equal arms cannot rule out a better one.
MULTIPLES = np.geomspace(0.3, 3, 6)[:, None, None]
LOG_PLAUSIBILITY = -0.5 * (np.log(MULTIPLES) / 0.7) ** 2


class Crowd(NamedTuple):
    """Each arm's prior and posterior."""

    spread: Floats  # (runs, 1) variance of the true means between arms
    usual_worth: Floats  # (runs, 1) how many trials the learned prior is worth
    prior_mean: Floats
    prior_worth: Floats
    mean: Floats
    noise: Floats  # variance of one trial


def learn_crowd(trials: Floats, totals: Floats, assumed: Assumed) -> Crowd:
    """From each arm's trials and total reward, by (run, arm)."""
    if assumed.noise is None:
        trials = np.maximum(trials, totals)
        per_hit = (across(trials) + 1) / (across(totals) + 0.5)
        rough = _typical_rate(trials, totals, per_hit / USUAL_SPREAD**2)
        noise = rough * (1 - rough)
        spread = _spread(trials, totals, noise, USUAL_SPREAD**2 * rough * noise)
        worth = noise / spread
        typical = _typical_rate(trials, totals, worth)
    else:
        noise = assumed.noise
        spread = _spread(trials, totals, noise, _gaussian_guess(trials, totals))
        worth = noise / spread
        share = worth / (trials + worth) / noise
        typical = across(share * totals) / np.maximum(across(share * trials), TINY)
    prior_mean = np.where(assumed.own, assumed.mean, typical)
    prior_worth = np.where(assumed.own, assumed.worth, worth)
    mean = (totals + prior_worth * prior_mean) / (trials + prior_worth)
    usual_worth = worth if assumed.noise is None else 1 / spread
    if assumed.noise is None:
        noise = np.maximum(mean * (1 - mean), 1e-15)
    return Crowd(spread, usual_worth, prior_mean, prior_worth, mean, noise)


def _typical_rate(trials: Floats, hits: Floats, worth: Floats) -> Floats:
    """The mean rate of arms, not of impressions, most of which went to the best arm."""
    share = worth / (trials + worth)
    return (across(share * hits) + 0.5) / (across(share * trials) + 1)


def _gaussian_guess(trials: Floats, totals: Floats) -> Floats:
    """Gaussian means can be any number of standard deviations apart, so ask them."""
    seen = trials > 0
    means, arms = totals / np.maximum(trials, 1), np.maximum(across(seen), 1)
    variance = across(seen * (means - across(means) / arms) ** 2) / arms
    return np.maximum(variance, USUAL_SPREAD**2)


def _spread(trials: Floats, totals: Floats, noise: Floats, guess: Floats) -> Floats:
    """The variance between arms: multiples of `guess`, weighed by a normal model's likelihood."""
    means = totals / np.maximum(trials, TINY)
    blur = 1 + guess * MULTIPLES**2 * (trials / noise)
    fit = LOG_PLAUSIBILITY + log_likeness(means, trials / noise / blur) - across(np.log(blur)) / 2
    odds = np.exp(fit - fit.max(axis=0))
    spread: Floats = guess * np.exp(2 * (odds * np.log(MULTIPLES)).sum(0) / odds.sum(0))
    return spread


def log_likeness(values: Floats, precision: Floats) -> Floats:
    """The log likelihood, but for each value's own constant, that all share one unknown mean."""
    total = np.maximum(across(precision), TINY)
    gaps = values - across(precision * values) / total
    return -(across(precision * gaps * gaps) + np.log(total)) / 2
