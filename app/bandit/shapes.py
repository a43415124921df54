"""The distributions that a report's beliefs take, at a cost that does not grow with the counts.

Each has a working axis on which floats can tell its values apart: most of Beta(0.001, 100) lies
below 1e-100, and a Gaussian mean near 1e9 may be known to a millionth.

SciPy loads `special` on first use, so a worker that only serves never pays for it.
"""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import scipy  # type: ignore[import-untyped]

from .arrays import Floats, Ints, ratio

# From here on the closed forms below are as good as SciPy's iterations, and much quicker.
LARGE_FOR_CDF = 4
LARGE_FOR_QUANTILE = 1000


class Shape(Protocol):
    """A belief about each arm's mean reward."""

    def take(self, arms: Ints) -> Self:
        """These arms, on an axis that suits the first of them."""

    def span(self) -> tuple[Floats, Floats]:
        """The points of the axis between which each arm all but surely lies."""

    def cdf(self, axis: Floats) -> Floats:
        """(points, arms), from an `axis` that is (points, 1) or (points, arms)."""

    def value(self, axis: Floats) -> Floats:
        """The mean reward at these points, give or take a constant."""

    def below(self, values: Floats) -> Floats:
        """Like `cdf`, from mean rewards."""

    def quantile(self, chance: float) -> Floats: ...


@dataclass(frozen=True, slots=True)
class BetaShape:
    """`top` times a Beta variable. The axis is that variable's log odds."""

    alpha: Floats
    beta: Floats
    top: float = 1.0

    @classmethod
    def with_moments(cls, mean: Floats, sd: Floats, top: float) -> Self:
        share = np.clip(mean / top, 1e-100, 1 - 1e-15)
        variance = np.maximum(sd / top, 1e-13 * share) ** 2
        weight = np.maximum(share * (1 - share) / variance - 1, 1e-3)
        return cls(share * weight, (1 - share) * weight, top)

    def take(self, arms: Ints) -> Self:
        alpha, beta = np.maximum([self.alpha[arms], self.beta[arms]], 1e-100)
        return replace(self, alpha=alpha, beta=beta)

    def span(self) -> tuple[Floats, Floats]:
        centre, width = np.log(self.alpha / self.beta), 6 * np.sqrt(1 / self.alpha + 1 / self.beta)
        return centre - width - 16 / self.alpha, centre + width + 16 / self.beta

    def cdf(self, axis: Floats) -> Floats:
        return beta_cdf(self.alpha, self.beta, axis)

    def value(self, axis: Floats) -> Floats:
        values: Floats = self.top * scipy.special.expit(axis)
        return values

    def below(self, values: Floats) -> Floats:
        return self.cdf(scipy.special.logit(np.clip(values / self.top, 0, 1)))

    def quantile(self, chance: float) -> Floats:
        return self.top * beta_quantile(self.alpha, self.beta, chance)


@dataclass(frozen=True, slots=True)
class BellShape:
    """Normal, or Student's t if there is `freedom`. The first arm sets the axis's origin."""

    mean: Floats
    scale: Floats
    freedom: Floats | None = None

    def take(self, arms: Ints) -> Self:
        freedom = None if self.freedom is None else self.freedom[arms]
        scale = np.maximum(self.scale[arms], 1e-100)
        return replace(self, mean=self.mean[arms], scale=scale, freedom=freedom)

    def span(self) -> tuple[Floats, Floats]:
        reach = 6.0 if self.freedom is None else 6 * np.exp(9 / self.freedom)
        centre = self.mean - self.mean[0]
        return centre - reach * self.scale, centre + reach * self.scale

    def cdf(self, axis: Floats) -> Floats:
        return self._standard_cdf((axis - (self.mean - self.mean[0])) / self.scale)

    def value(self, axis: Floats) -> Floats:
        return axis

    def below(self, values: Floats) -> Floats:
        return self._standard_cdf((values - self.mean) / self.scale)

    def quantile(self, chance: float) -> Floats:
        if self.freedom is None:
            return self.mean + self.scale * float(scipy.special.ndtri(chance))
        steps: Floats = scipy.special.stdtrit(self.freedom, chance)
        return self.mean + self.scale * steps

    def _standard_cdf(self, t: Floats) -> Floats:
        if self.freedom is None:
            chances: Floats = scipy.special.ndtr(t)
            return chances
        # Student's t is a symmetric Beta variable on another axis.
        half = self.freedom / 2
        return beta_cdf(half, half, 2 * np.arcsinh(t / np.sqrt(self.freedom)))


def beta_cdf(alpha: Floats, beta: Floats, log_odds: Floats) -> Floats:
    chances = np.empty((len(log_odds), len(alpha)))
    large = np.minimum(alpha, beta) >= LARGE_FOR_CDF
    for arms, cdf in ((large, _peizer_pratt), (~large, _exact_cdf)):
        if arms.any():
            points = log_odds if log_odds.shape[1] == 1 else log_odds[:, arms]
            chances[:, arms] = cdf(alpha[arms], beta[arms], points)
    return chances


def _exact_cdf(alpha: Floats, beta: Floats, log_odds: Floats) -> Floats:
    """From the nearer end, where the far tail is a pure power and cannot underflow."""
    upper, depth = log_odds > 0, np.abs(log_odds)
    near, far = np.where(upper, beta, alpha), np.where(upper, alpha, beta)
    tail: Floats = scipy.special.betainc(near, far, scipy.special.expit(-np.minimum(depth, 100)))
    tail *= np.exp(-near * np.maximum(depth - 100, 0))
    return np.where(upper, 1 - tail, tail)


def _peizer_pratt(alpha: Floats, beta: Floats, log_odds: Floats) -> Floats:
    """Peizer and Pratt's (1968) normal approximation, which holds far into the tails."""
    log_odds = np.clip(log_odds, -100, 100)
    x, y, n = scipy.special.expit(log_odds), scipy.special.expit(-log_odds), alpha + beta - 1
    gap = (beta - 1 / 3) * x - (alpha - 1 / 3) * y
    gap += 0.02 * (x / beta - y / alpha + (x - 0.5) / (n + 1))
    bend = x * _bend((beta - 0.5) / n / y) + y * _bend((alpha - 0.5) / n / x)
    chances: Floats = scipy.special.ndtr(gap * np.sqrt(bend / ((n + 1 / 6) * x * y)))
    return chances


def _bend(ratio: Floats) -> Floats:
    """One plus Peizer and Pratt's g, stepping around its 0/0 at a ratio of 1."""
    ratio = np.where(np.abs(ratio - 1) < 1e-5, 1 + 1e-5, ratio)
    bend: Floats = 2 * (ratio * np.log(ratio) - (ratio - 1)) / (ratio - 1) ** 2
    return bend


def beta_quantile(alpha: Floats, beta: Floats, chance: float) -> Floats:
    values = np.empty_like(alpha)
    large = np.minimum(alpha, beta) >= LARGE_FOR_QUANTILE
    values[~large] = scipy.special.betaincinv(alpha[~large], beta[~large], chance)
    # The log odds are nearly normal, with a slight skew (Cornish and Fisher).
    a, b, z = alpha[large] - 0.5, beta[large] - 0.5, scipy.special.ndtri(chance)
    skew = (1 / b - 1 / a) * (z**2 - 1) / 6
    values[large] = scipy.special.expit(np.log(a / b) + z * np.sqrt(1 / a + 1 / b) + skew)
    return values


def gamma_quantile(mean: Floats, variance: Floats, chance: float) -> Floats:
    """Of a Gamma variable with these moments, by Wilson and Hilferty's cube."""
    ninth = ratio(ratio(variance, mean), mean) / 9
    root = 1 - ninth + float(scipy.special.ndtri(chance)) * np.sqrt(ninth)
    values: Floats = mean * np.maximum(root, 0) ** 3
    return values
