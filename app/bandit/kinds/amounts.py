"""What the kinds share in which a hit has a positive amount, as a purchase has.

The belief is a Beta chance of buying, times a log-normal belief about the mean purchase. That is
estimated so that one huge order cannot decide an experiment.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import fsum, inf, log
from typing import ClassVar, NamedTuple

import numpy as np

from ..arrays import TINY, ArmIndex, Arms, Counts, Floats, Rng, across, ratio
from ..context.families import LOG_LINEAR
from ..model import Bounds, Model
from ..product_shape import ProductShape
from ..shapes import BetaShape, Shape, gamma_quantile
from .rates import Beta, RateKind, pooled_variance

# How many purchases the variation pooled over arms is worth to each arm's own.
POOLED_WEIGHT = 3.0
# An order is an outlier where it gives several times the scatter that the logarithms suggest.
OUTLYING = 3.0
# A sample misses most of a heavy tail, so the variance of its logarithms is believed up to this
# many times what its own scatter shows. Beyond that it stems from amounts near zero.
UNSEEN_TAIL = 1.5
# An interval allows for one order that has yet to come, of this many times the usual large one.
UNSEEN_ORDER = 5.0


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
class AmountKind(RateKind):
    cap: float = field(
        default=inf,
        metadata={
            "label": "Most that one visit can count for",
            "hint": "Larger amounts count as this much, so that one cannot decide the result.",
        },
    )

    family = LOG_LINEAR
    if_negative: ClassVar[str] = "is never negative. To lower a reward, send replace: true."

    @property
    def ceiling(self) -> float:
        return self.cap

    def check_settings(self) -> None:
        if self.cap == inf:
            raise ValueError(
                f"cap is required for {self.name}: give the most that one decision can earn"
            )

    def checked(self, value: float | None) -> float:
        value = super().checked(value)
        if value < 0:
            raise ValueError(f"value: {self.if_negative}")
        return value

    def counted(self, value: float | None) -> float | None:
        return min(value, self.cap) if value else None

    def takes_several(self, sticky: bool) -> bool:
        return True

    @staticmethod
    def combined(values: Sequence[float], weights: Sequence[int]) -> float:
        return fsum(values)

    def summed(self, counted: float) -> tuple[float, ...]:
        return counted, log(counted)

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

    def least_interval(self, counts: Counts) -> tuple[Floats, Floats]:
        """Fay and Feuer's (1997) Gamma interval for a sum of rare, unequal amounts.

        It counts every order in full, outliers too.
        """
        noise, trials = self.noise(counts), counts.impressions
        total, variance = self.totals(counts), np.maximum(noise.variance, 0) * trials
        unseen = np.minimum(UNSEEN_ORDER * np.maximum(noise.jump, self.size(counts).mean), self.cap)
        low = gamma_quantile(total, variance, 0.025)
        high = gamma_quantile(total + unseen, variance + unseen**2, 0.975)
        high = np.minimum(ratio(high, trials), np.maximum(self.cap, noise.jump))
        return np.where(trials > 0, ratio(low, trials), np.inf), high

    def null_variance(
        self, counts: Counts, leader: int, unit: Floats, means: Floats, trials: Floats
    ) -> Floats:
        # Over the whole life, since a period's few orders may each be worth more than `unit`.
        mean = ratio(self.totals(counts), counts.impressions)
        misses = 1 - ratio(np.minimum(mean, mean[leader]), unit)
        return pooled_variance(ratio(means, unit), misses, trials)

    def size(self, counts: Counts) -> Size:
        """The plain average, less one outlier, and with one made-up purchase of the usual size.

        Both matter less as purchases add up, so it is right in the end whatever the amounts.
        """
        hits, freedom = counts.hits, np.maximum(counts.hits - 1, 0)
        log_variance = ratio(counts.log_scatter, freedom)
        own, scatter = _without_outlier(counts, log_variance)
        usual = ratio(across(hits * own), across(hits))
        usual = np.where(usual > 0, usual, min(self.cap, 1.0))
        # Large orders that an arm has yet to see could change its mean; small ones hardly could.
        made_up = np.where(usual > own, 1, 1 / (1 + hits))
        mean = (hits * own + made_up * usual) / (hits + made_up)

        # Variances from here on are relative to the square of the mean.
        seen = ratio(ratio(ratio(scatter, own), own), freedom)
        seen = np.maximum(seen, np.expm1(np.minimum(log_variance, UNSEEN_TAIL * np.log1p(seen))))
        pooled = (across(freedom * seen) + 1) / (across(freedom) + 1)
        variance = (freedom * seen + POOLED_WEIGHT * pooled) / (freedom + POOLED_WEIGHT)
        surprise = made_up * (usual / mean - 1) ** 2 / (hits + made_up)
        return Size(mean, np.sqrt(np.log1p((variance + surprise) / (hits + made_up))))


def _without_outlier(counts: Counts, log_variance: Floats) -> tuple[Floats, Floats]:
    """Each arm's mean and scatter, as if the largest of any outlying orders were a typical one."""
    typical, spread = np.exp(counts.log_mean), np.exp(np.minimum(log_variance, 50))
    expected = counts.hits * typical**2 * spread * (spread - 1)  # were they log-normal
    excess = np.maximum(counts.scatter - OUTLYING * expected, 0)
    # Several outliers of one size give that size times their sum as scatter.
    above = counts.hits * (counts.mean - typical)
    largest = np.clip(ratio(excess, above), 0, np.minimum(np.sqrt(excess), np.maximum(above, 0)))
    mean = counts.mean - ratio(largest, counts.hits)
    return mean, counts.scatter - np.minimum(1.2 * largest**2, excess)
