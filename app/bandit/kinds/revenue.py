"""Orders: a Beta chance of buying, times a log-normal belief about the mean purchase.

The purchase is estimated so that one huge order cannot decide an experiment.
"""

from dataclasses import dataclass
from math import inf, log
from typing import NamedTuple

import numpy as np

from ..arrays import TINY, ArmIndex, Arms, Counts, Floats, Rng, across, ratio
from ..model import Bounds, Model, Words
from ..product_shape import ProductShape
from ..shapes import BetaShape, Shape
from .rates import Beta, RateKind, pooled_variance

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


@dataclass(slots=True)
class ChanceTimesSize:
    chance: Beta
    size: Size

    @property
    def mean(self) -> Floats:
        return self.chance.mean * self.size.mean

    @property
    def sd(self) -> Floats:
        return self.size.sd_of_product(self.chance.mean, self.chance.sd)

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        chance = self.chance.draw(rng, arms)
        spread = self.size.log_sd[arms]
        noise = rng.standard_normal(chance.shape) - spread / 2
        return chance * self.size.mean[arms] * np.exp(spread * noise)

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:
        self.chance.add_pending(arm, count)

    def shape(self) -> Shape:
        return ProductShape.of(self.chance.alpha, self.chance.beta, *self.size)


@dataclass(frozen=True)
class Revenue(RateKind):
    cap: float = inf  # the most that one decision counts for

    name = "revenue"
    words = Words(
        goal="Revenue",
        hint="Some visitors buy, for different amounts.",
        hits="purchases",
        mean="revenue per impression",
        hits_field="purchases",
        total_field="revenue",
    )
    has_orders = True

    def check_settings(self) -> None:
        if self.cap == inf:
            raise ValueError(
                "cap is required for revenue: give the most that one decision can earn"
            )

    def checked(self, value: float | None) -> float:
        value = super().checked(value)
        if value < 0:
            raise ValueError(
                "value: revenue is never negative. For a refund, send the remaining total with "
                "replace: true."
            )
        return value

    def counted(self, value: float | None) -> float | None:
        return min(value, self.cap) if value else None

    def summed(self, counted: float) -> tuple[float, ...]:
        return counted, log(counted)

    def tallies(self, impressions: float, hits: float, total: float) -> dict[str, float]:
        # Rounded, since the last digits of a float would show as fractions of a cent.
        revenue = float(f"{total:.14g}") if hits else 0.0
        return super().tallies(impressions, hits, total) | {"revenue": revenue}

    def posterior(self, model: Model, counts: Counts) -> ChanceTimesSize:
        return ChanceTimesSize(self.chance(model, counts), self.size(counts))

    def upper_bounds(self, counts: Counts) -> Bounds:
        """The bound on the chance of buying, times one on the size of a purchase."""
        chance, size = super().upper_bounds(counts), self.size(counts)

        def bounds(impressions: Floats, reach: Floats, rng: Rng, arms: Arms) -> Floats:
            most: Floats = size.mean[arms] * (1 + size.log_sd[arms] * np.sqrt(reach))
            return chance(impressions, reach, rng, arms) * most

        return bounds

    def tilt(self, counts: Counts) -> Floats:
        """Arms are alike in what they earn, so a dearer one is expected to sell less often."""
        logs = np.atleast_2d(np.log(np.maximum(self.size(counts).mean, TINY)))
        tilt: Floats = np.exp(np.clip(logs.mean(axis=1, keepdims=True) - logs, -3, 3))
        return tilt

    def in_rewards(self, counts: Counts, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        size = self.size(counts)
        return mean * size.mean, size.sd_of_product(mean, sd)

    def shape(self, mean: Floats, sd: Floats) -> Shape:
        """Far below its top, a Beta variable is as good as a Gamma one."""
        return BetaShape.with_moments(mean, sd, top=1e3 * float((mean + sd).max()))

    def null_variance(
        self, counts: Counts, leader: int, unit: Floats, means: Floats, trials: Floats
    ) -> Floats:
        # Over the whole life, since a period's few orders may each be worth more than `unit`.
        mean = ratio(self.totals(counts), counts.impressions)
        misses = 1 - ratio(np.minimum(mean, mean[leader]), unit)
        return pooled_variance(ratio(means, unit), misses, trials)

    def size(self, counts: Counts) -> Size:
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
        log_sd = np.maximum(
            log_sd, np.minimum(error, abs(mean - fitted)) / np.maximum(mean, fitted)
        )
        return Size(np.minimum(mean, self.cap), log_sd)
