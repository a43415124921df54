"""The distribution of a Beta chance of buying times a log-normal size, which has no formula."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # type: ignore[import-untyped]

from .arrays import Floats, Ints, ratio
from .shapes import beta_cdf

# A table costs its length squared for each arm, so many arms get shorter ones.
WORK = 8e6
SHORTEST, LONGEST = 36, 120


@dataclass(frozen=True, slots=True)
class ProductShape:
    """A table per arm, as (rows, arms), of logarithms of revenue and their normal scores."""

    logs: Floats
    scores: Floats

    @classmethod
    def of(cls, alpha: Floats, beta: Floats, size: Floats, spread: Floats) -> Self:
        """`size` is the log-normal's mean, and `spread` the sd of its logarithm."""
        alpha, beta = np.maximum([alpha, beta], 1e-100)
        rows = int(np.clip(np.sqrt(WORK / len(alpha)), SHORTEST, LONGEST))
        steps = np.linspace(-5, 5, rows)[:, None]
        log_odds = _rough_quantiles(alpha, beta, steps)
        edges, below = scipy.special.log_expit(log_odds), beta_cdf(alpha, beta, log_odds)
        # A spread too slight to smooth over the rows only stretches the chance's own table.
        slope = (edges[rows // 2 + 1] - edges[rows // 2]) / (steps[1] - steps[0])
        slight = spread < 0.5 * np.diff(edges, axis=0)[2 * rows // 3]
        logs = edges + steps * np.where(slight, np.hypot(slope, spread) - slope, spread)
        below = np.where(slight, below, _convolve(edges, below, spread, logs))
        scores = np.maximum.accumulate(scipy.special.ndtri(np.clip(below, 1e-15, 1 - 1e-15)))
        return cls(logs + np.log(size) - spread**2 / 2, scores)

    def take(self, arms: Ints) -> Self:
        return type(self)(self.logs[:, arms], self.scores[:, arms])

    def span(self) -> tuple[Floats, Floats]:
        return self.logs[0], self.logs[-1]

    def cdf(self, axis: Floats) -> Floats:
        chances = scipy.special.ndtr(_interpolate(axis, self.logs, self.scores))
        below: Floats = np.where(
            axis <= self.logs[0], 0, np.where(axis >= self.logs[-1], 1, chances)
        )
        return below

    def value(self, axis: Floats) -> Floats:
        return np.exp(np.minimum(axis, 100))

    def below(self, values: Floats) -> Floats:
        return self.cdf(np.log(np.maximum(values, 1e-300)))

    def quantile(self, chance: float) -> Floats:
        score = np.full((1, 1), scipy.special.ndtri(chance))
        return self.value(_interpolate(score, self.scores, self.logs)[0])


def _rough_quantiles(alpha: Floats, beta: Floats, steps: Floats) -> Floats:
    """Log odds near the quantiles with these normal scores, as a ratio of two Gamma variables."""

    def log_gamma(shape: Floats, score: Floats) -> Floats:
        up, down = np.maximum(score, 0), np.minimum(score, 0)
        root = np.sqrt(shape + 0.5)
        logs = 2 * np.log(root) + 3 * np.log1p(up / root / 3) + down / root - down**2 / shape / 3
        return np.asarray(logs)

    share = (beta + 0.5) / (alpha + beta + 1)
    return log_gamma(alpha, steps * np.sqrt(share)) - log_gamma(beta, -steps * np.sqrt(1 - share))


def _convolve(edges: Floats, below: Floats, spread: Floats, points: Floats) -> Floats:
    """The distribution function, at `points`, of a histogram plus normal noise."""
    middles, masses = (edges[1:] + edges[:-1]) / 2, np.diff(below, axis=0)
    # Grouping into bins has already added this much variance (Sheppard's correction).
    grouping = np.diff(edges, axis=0) ** 2 / 12
    width = np.sqrt(np.maximum(spread**2 - grouping, grouping + 1e-300))
    above = [(masses * scipy.special.ndtr((middles - row) / width)).sum(axis=0) for row in points]
    chances: Floats = 1 - np.array(above)
    return chances


def _interpolate(points: Floats, xs: Floats, ys: Floats) -> Floats:
    """`numpy.interp` for each column of `xs` and `ys`."""
    right = (xs[1:-1, None] < points).sum(axis=0) + 1
    arms = np.arange(xs.shape[1])
    x0, x1, y0, y1 = (table[row, arms] for table in (xs, ys) for row in (right - 1, right))
    values: Floats = y0 + (y1 - y0) * np.clip(ratio(points - x0, x1 - x0), 0, 1)
    return values
