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
    least_dispersion: float  # of an outcome's variance over the mean's slope in the predictor


class Family(NamedTuple):
    name: str
    scale: Callable[[Floats, Floats, float], Scaled]  # from outcomes, weights and a stated sigma
    mean: Callable[[Floats], Floats]  # from predictors
    link: Callable[[Floats], Floats]  # predictors from means
    slope: Callable[[Floats], Floats]  # of the mean in the predictor, from means
    longest_step: float  # Newton's method overshoots where the link bends
    outliers: int = 0  # so many of the largest outcomes count only as the next largest

    def clipped(self, outcome: Floats) -> Floats:
        if not (self.outliers and outcome.any()):
            return outcome
        largest = np.sort(outcome[outcome > 0])[-self.outliers - 1 :]
        return np.minimum(outcome, float(largest[0]))


def _rates(outcome: Floats, weight: Floats, sigma: float) -> Scaled:
    hits = weight @ outcome
    return Scaled(outcome, 0.0, 1.0, float(np.log((hits + 0.5) / (weight.sum() - hits + 0.5))), 1)


def _scores(outcome: Floats, weight: Floats, sigma: float) -> Scaled:
    total = max(weight.sum(), 1)
    origin = float(weight @ outcome / total)
    sd = float(np.sqrt(weight @ (outcome - origin) ** 2 / total))
    if sd <= 1e-12 * abs(origin) and not sigma:
        # Until the scores have varied, the only scale on offer is their own size.
        sigma = (abs(origin) or 1) / total**0.5
    unit = GAUSSIAN_UNIT * max(sd, sigma, 1e-100)
    return Scaled((outcome - origin) / unit, origin, unit, 0.0, max((sigma / unit) ** 2, 1e-4))


def _amounts(outcome: Floats, weight: Floats, sigma: float) -> Scaled:
    """In units that make a purchase about as noisy as a click."""
    if not outcome.any():
        return Scaled(outcome, 0.0, 1.0, float(np.log(0.5 / (weight.sum() + 1))), 1)
    unit = float(weight @ outcome**2 / (weight @ outcome))
    start = float(np.log(weight @ outcome / unit / weight.sum()))
    return Scaled(outcome / unit, 0.0, unit, start, 0.05)


def _exp(predictor: Floats) -> Floats:
    return np.exp(np.minimum(predictor, 30))


def _log(mean: Floats) -> Floats:
    return np.log(np.maximum(mean, 1e-12))


LOGISTIC = Family(
    "logistic",
    _rates,
    mean=lambda x: 1 / (1 + _exp(-x)),
    link=lambda p: _log(p) - _log(1 - p),
    slope=lambda p: p * (1 - p),
    longest_step=2,
)
GAUSSIAN = Family("gaussian", _scores, np.positive, np.positive, np.ones_like, np.inf)
# Quasi-Poisson, for revenue. What multiplies the chance of buying or the size of a purchase adds
# to the logarithm of their product, so one predictor holds both. Two huge orders must not decide
# an experiment.
LOG_LINEAR = Family("log-linear", _amounts, _exp, _log, np.positive, 1, outliers=2)
FAMILIES = {family.name: family for family in (LOGISTIC, GAUSSIAN, LOG_LINEAR)}
