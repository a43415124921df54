"""The mean size of a purchase, estimated so that one huge order cannot decide an experiment."""

from typing import NamedTuple

import numpy as np

from .evidence import TINY, Counts, Floats, Model, across

# Before any purchase, on the log scale: the variance of amounts within an arm, and of the typical
# amount between arms.
WITHIN_ARM = 1.0
BETWEEN_ARMS = 0.5
# How many purchases the variance pooled over arms is worth to each arm's own.
POOLED_WEIGHT = 3.0
# One outlier, however large, moves a plain average by one standard error, and two by √2.
TOLERANCE = 1.5


class Size(NamedTuple):
    """A log-normal belief about each arm's mean purchase."""

    mean: Floats
    log_sd: Floats

    def sd_of_product(self, chance: Floats, chance_sd: Floats) -> Floats:
        """The standard deviation of this size times an independent chance of buying."""
        relative = np.expm1(self.log_sd**2)
        sd: Floats = self.mean * np.sqrt(chance_sd**2 * (1 + relative) + chance**2 * relative)
        return sd


def purchase_size(model: Model, counts: Counts) -> Size:
    """A log-normal fit, held within TOLERANCE standard errors of the plain average.

    Logarithms tame outliers. The plain average has the last word as purchases add up, so the
    estimate is right in the end even where amounts are far from log-normal.
    """
    bought = counts.hits > 0
    purchases = np.maximum(counts.hits, 1)
    freedom = purchases - 1
    pooled = (across(counts.log_scatter) + WITHIN_ARM) / (across(freedom) + 1)
    variance = (counts.log_scatter + POOLED_WEIGHT * pooled) / (freedom + POOLED_WEIGHT)
    trust = counts.hits * BETWEEN_ARMS / (counts.hits * BETWEEN_ARMS + variance)
    usual = across(trust * counts.log_mean) / np.maximum(across(trust), TINY)
    skew = across(counts.log_scatter) / np.maximum(across(counts.hits), 1) / 2
    fitted = np.exp(usual + trust * (counts.log_mean - usual) + np.minimum(skew, WITHIN_ARM))
    log_sd = np.sqrt(BETWEEN_ARMS * variance / (counts.hits * BETWEEN_ARMS + variance))

    error = np.sqrt(counts.scatter / (purchases * np.maximum(freedom, 1)))
    slack = TOLERANCE * np.maximum(error, counts.mean * np.sqrt(variance / purchases))
    mean = np.where(bought, np.clip(fitted, counts.mean - slack, counts.mean + slack), fitted)
    # Where the log-normal does not fit, neither does its error.
    log_sd = np.maximum(log_sd, np.minimum(error, abs(mean - fitted)) / np.maximum(mean, fitted))
    return Size(np.minimum(mean, model.cap or np.inf), log_sd)
