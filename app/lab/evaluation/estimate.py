"""The doubly robust estimate and its interval. docs/evaluate.md has the method."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit  # type: ignore[import-untyped]

from ...bandit.arrays import Flags, Floats
from .log import Log


class Estimate(NamedTuple):
    """A mean, and how far its 95% interval reaches on each side."""

    mean: float
    below: float
    above: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.mean - self.below, self.mean + self.above

    def less(self, other: Estimate, correlation: float = 0, widening: float = 1) -> Estimate:
        """A difference whose interval keeps the lopsidedness of both (Zou and Donner's MOVER)."""

        def reach(one: float, another: float) -> float:
            squared = one**2 + another**2 - 2 * correlation * one * another
            return widening * float(np.sqrt(max(squared, 0)))

        below, above = reach(self.below, other.above), reach(self.above, other.below)
        return Estimate(self.mean - other.mean, below, above)


@dataclass(frozen=True)
class Scored:
    estimate: Estimate
    influence: Floats  # what each visitor adds to the estimate's error
    widening: float

    def less(self, other: Scored) -> Estimate:
        """The gain over `other`, which is surer than either if they often choose alike."""
        if self.influence.any() and np.array_equal(self.influence, other.influence):
            return Estimate(self.estimate.mean - other.estimate.mean, 0, 0)
        scale = np.linalg.norm(self.influence) * np.linalg.norm(other.influence)
        correlation = float(self.influence @ other.influence / scale) if scale else 0.0
        return self.estimate.less(other.estimate, correlation, max(self.widening, other.widening))


class Weights:
    """Importance weights: how many impressions of some way of choosing each row stands for."""

    def __init__(self, log: Log, rows: Flags, weights: Floats) -> None:
        """Only `rows` count, of which there must be one or more."""
        self.rows, self.count = rows, np.count_nonzero(rows)
        self.each = np.where(rows, weights, 0)
        self.mean = float(self.each.sum() / self.count)
        by_visitor = np.bincount(log.visitor, self.each)
        squares = float(by_visitor @ by_visitor)
        self.effective_sample = float(by_visitor.sum() ** 2 / squares) if squares else 0.0
        errors = np.bincount(log.visitor, self.each - self.mean * rows)
        self.standard_error = float(np.linalg.norm(errors) / self.count)


class Estimator:
    def __init__(self, log: Log) -> None:
        self._log = log
        centred = log.value - log.value.mean()
        self._variance = float(np.mean(centred**2))
        # Doubled, since a sample seldom holds the largest of uneven amounts.
        self._skew = 2 * float(np.mean(centred**3)) / self._variance if self._variance else 0.0

    def logged(self, rows: Flags) -> Scored:
        value = self._log.value
        return self.score(Weights(self._log, rows, np.ones_like(value)), 0 * value, value)

    def score(
        self, weights: Weights, predicted: Floats, residual: Floats, widening: float = 1
    ) -> Scored:
        """The mean prediction, corrected by the weighted mean of the predictions' errors."""
        shares = weights.each / weights.each.sum()
        direct, correction = float(predicted.mean(where=weights.rows)), float(shares @ residual)
        residual = residual - correction
        errors = weights.rows * (predicted - direct) / weights.count + shares * residual
        influence = np.bincount(self._log.visitor, errors).astype(float)
        # The few rows with large weights may all happen to be quiet. So they are taken to be at
        # least as noisy as the rest.
        variance = max(influence @ influence, (shares @ shares) * (shares @ residual**2))
        estimate = self._around(direct + correction, variance, weights.effective_sample)
        return Scored(estimate, influence, widening)

    def _around(self, mean: float, variance: float, sample: float) -> Estimate:
        """As in Wilson's interval, the variance is that at the interval's far end: where rewards
        are rare, a sample that has too few of them also looks too calm."""
        skew = self._skew
        if self._log.kind == "binary":
            skew = 1 - 2 * min(max(mean, 0), 1)
        quantile = float(stdtrit(max(sample - 1, 1), 0.975))
        shift = quantile**2 * abs(skew) / sample / 2
        near = quantile * float(np.sqrt(variance))
        far = shift + float(np.hypot(shift, near))
        return Estimate(mean, near, far) if skew > 0 else Estimate(mean, far, near)

    def final(self, scored: Scored, rows_left_out: float = 0) -> Estimate:
        """Wide enough for the share of rows that had no say, and within what a reward can be."""
        mean, below, above = scored.estimate
        slack = rows_left_out * self._variance**0.5
        ends = mean - below * scored.widening - slack, mean + above * scored.widening + slack
        least = -np.inf if self._log.kind == "gaussian" else 0
        most = 1 if self._log.kind == "binary" else np.inf
        mean, low, high = np.clip([mean, *ends], least, most).tolist()
        return Estimate(mean, mean - low, high - mean)
