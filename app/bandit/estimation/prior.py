"""A prior learned from the experiment's own arms (empirical Bayes), and the beliefs it gives."""

from typing import NamedTuple

import numpy as np

from ..arrays import TINY, Floats, across, ratio
from .inputs import Assumed

# Arms are expected to differ by this share of their rate, or of a Gaussian reward's noise.
USUAL_SPREAD = 0.4
# Multiples of that to weigh against the data. The least is well above zero, so that many
# equal arms cannot rule out a better one.
MULTIPLES = np.geomspace(0.3, 3, 6)[:, None, None]
LOG_PLAUSIBILITY = -0.5 * (np.log(MULTIPLES) / 0.7) ** 2


class LearnedPrior(NamedTuple):
    """Each arm's prior and posterior."""

    spread: Floats  # (runs, 1) variance of the true means between arms
    usual_size: Floats  # (runs, 1) how many trials the learned prior is worth
    prior_mean: Floats
    prior_size: Floats
    mean: Floats
    noise: Floats  # variance of one trial


def learn_prior(trials: Floats, totals: Floats, assumed: Assumed) -> LearnedPrior:
    """From each arm's trials and total reward, by (run, arm)."""
    if assumed.noise is None:
        trials = np.maximum(trials, totals)  # low period effects can leave fewer than the hits
        typical, spread, usual_size = _rate_prior(trials * assumed.tilt, totals)
        typical, size = np.minimum(typical * assumed.tilt, 1 - 1e-15), usual_size / assumed.tilt
    else:
        typical, spread = _gaussian_prior(trials, totals, assumed.noise)
        usual_size, size = 1 / spread, assumed.noise / spread
    prior_mean = np.where(assumed.own, assumed.mean, typical)
    prior_size = np.where(assumed.own, assumed.size, size)
    mean = (totals + prior_size * prior_mean) / (trials + prior_size)
    noise = np.maximum(mean * (1 - mean), 1e-15) if assumed.noise is None else assumed.noise
    return LearnedPrior(spread, usual_size, prior_mean, prior_size, mean, noise)


def prior_from_others(trials: Floats, totals: Floats, assumed: Assumed) -> tuple[Floats, Floats]:
    """Each arm's prior mean and sample size, from all arms but itself.

    With few arms their common mean is in doubt too. An interval must allow for that, although
    a choice between them need not.
    """
    learned = learn_prior(trials, totals, assumed)
    if assumed.noise is None:
        share = learned.usual_size / (trials * assumed.tilt + learned.usual_size)
        weights, sums = share * trials * assumed.tilt, share * totals
        others = across(weights) - weights + 1
        mean = np.minimum(assumed.tilt * (across(sums) - sums + 0.5) / others, 1 - 1e-9)
        return mean, 1 / (1 / learned.usual_size + 1 / others) / assumed.tilt
    weights = trials / (assumed.noise + trials * learned.spread)
    sums = ratio(totals, trials) * weights
    others = np.maximum(across(weights) - weights, 1e-12 / learned.spread)
    return (across(sums) - sums) / others, assumed.noise / (learned.spread + 1 / others)


def _rate_prior(trials: Floats, hits: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean and variance of true rates, and how many trials that knowledge is worth."""
    trials = np.maximum(trials, hits)
    per_hit = (across(trials) + 1) / (across(hits) + 0.5)
    rough = _typical_rate(trials, hits, per_hit / USUAL_SPREAD**2)
    noise = np.maximum(rough * (1 - rough), 1e-15)
    spread = _spread(trials, hits, noise, USUAL_SPREAD**2 * rough * noise)
    return _typical_rate(trials, hits, noise / spread), spread, noise / spread


def _typical_rate(trials: Floats, hits: Floats, size: Floats) -> Floats:
    """The mean rate of arms, not of impressions, most of which went to the best arm."""
    share = size / (trials + size)
    return (across(share * hits) + 0.5) / (across(share * trials) + 1)


def _gaussian_prior(trials: Floats, totals: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of true means, which can be any number of noises apart."""
    seen = trials > 0
    means, arms = totals / np.maximum(trials, 1), np.maximum(across(seen), 1)
    apparent = across(seen * (means - across(means) / arms) ** 2) / arms
    spread = _spread(trials, totals, noise, np.maximum(apparent, USUAL_SPREAD**2))
    share = 1 / (noise + trials * spread)
    return across(share * totals) / np.maximum(across(share * trials), TINY), spread


def _spread(trials: Floats, totals: Floats, noise: Floats, guess: Floats) -> Floats:
    """The variance between arms: multiples of `guess`, weighed by a normal model's likelihood."""
    means = totals / np.maximum(trials, TINY)
    widening = 1 + guess * MULTIPLES**2 * (trials / noise)
    likelihood = log_likelihood_of_one_mean(means, trials / noise / widening)
    fit = LOG_PLAUSIBILITY + likelihood - across(np.log(widening)) / 2
    odds = np.exp(fit - fit.max(axis=0))
    spread: Floats = guess * np.exp(2 * (odds * np.log(MULTIPLES)).sum(0) / odds.sum(0))
    return spread


def log_likelihood_of_one_mean(values: Floats, precision: Floats) -> Floats:
    """The log likelihood, but for each value's own constant, that all share one unknown mean."""
    total = np.maximum(across(precision), TINY)
    gaps = values - across(precision * values) / total
    likelihood: Floats = -(across(precision * gaps * gaps) + np.log(total)) / 2
    return likelihood
