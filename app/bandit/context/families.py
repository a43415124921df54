"""How a sum of effects, the predictor, becomes a mean reward: the families of a generalised
linear model. Every link rises, so arms can be ranked by their predictors alone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Floats

# Effects on Gaussian rewards are measured in this share of the rewards' standard deviation, which
# makes usual ones about as large as usual effects on log-odds.
GAUSSIAN_UNIT = 0.3


class Scaled(NamedTuple):
    """Outcomes as they are fitted: a reward is `origin + unit * outcome`."""

    outcome: Floats
    origin: float
    unit: float
    start: float  # the predictor that fits their average


class Family(NamedTuple):
    name: str
    scale: Callable[[Floats, Floats], Scaled]  # from outcomes and weights
    mean: Callable[[Floats], Floats]  # from predictors
    slope: Callable[[Floats], Floats]  # of the mean in the predictor, from means
    least_dispersion: float  # of an outcome's variance over that slope
    longest_step: float  # Newton's method overshoots where the link bends


def _rates(outcome: Floats, weight: Floats) -> Scaled:
    hits = weight @ outcome
    return Scaled(outcome, 0.0, 1.0, float(np.log((hits + 0.5) / (weight.sum() - hits + 0.5))))


def _scores(outcome: Floats, weight: Floats) -> Scaled:
    total = max(weight.sum(), 1)
    origin = float(weight @ outcome / total)
    sd = float(np.sqrt(weight @ (outcome - origin) ** 2 / total))
    unit = GAUSSIAN_UNIT * max(sd, 1e-12 * abs(origin), 1e-100)
    return Scaled((outcome - origin) / unit, origin, unit, 0.0)


def _amounts(outcome: Floats, weight: Floats) -> Scaled:
    """In units that make a purchase about as noisy as a click."""
    purchases = np.sort(outcome[outcome > 0])
    if not len(purchases):
        return Scaled(outcome, 0.0, 1.0, float(np.log(0.5 / (weight.sum() + 1))))
    # Two huge orders must not decide an experiment.
    outcome = np.minimum(outcome, purchases[-3:][0])
    unit = float(weight @ outcome**2 / (weight @ outcome))
    return Scaled(outcome / unit, 0.0, unit, float(np.log(weight @ outcome / unit / weight.sum())))


def _exp(predictor: Floats) -> Floats:
    return np.exp(np.minimum(predictor, 30))


LOGISTIC = Family("logistic", _rates, lambda x: 1 / (1 + _exp(-x)), lambda p: p * (1 - p), 1, 2)
GAUSSIAN = Family("gaussian", _scores, lambda x: x, np.ones_like, 1e-4, np.inf)
# Quasi-Poisson, for revenue. What multiplies the chance of buying or the size of a purchase adds
# to the logarithm of their product, so one predictor holds both.
LOG_LINEAR = Family("log-linear", _amounts, _exp, lambda mean: mean, 0.05, 1)
FAMILIES = {family.name: family for family in (LOGISTIC, GAUSSIAN, LOG_LINEAR)}
