"""Scores: a normal belief about each arm's mean, or Student's t where the noise is learned.

A decision with no reward is no observation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from ..arrays import HITS, TOTAL, ArmIndex, Arms, Counts, Floats, Rng, across
from ..choice import FIRST_TRIES, unobserved_first
from ..context.families import GAUSSIAN
from ..context.sample import Stated
from ..estimation.inputs import Assumed, Inputs
from ..estimation.prior import prior_from_others
from ..model import Bounds, Kind, Model, Noise, Words
from ..shapes import BellShape, Shape

# How many observations the variance pooled over arms is worth to each arm's own.
POOLED_WEIGHT = 3.0


@dataclass(slots=True)
class Bell:
    """Normal when sigma is known; Student's t, scaled by `sd`, when it is learned."""

    mean: Floats
    sd: Floats
    freedom: Floats | None
    impressions: Floats

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        mean = self.mean[arms]
        if self.freedom is None:
            noise = rng.standard_normal(mean.shape)
        else:
            noise = rng.standard_t(self.freedom[arms])
        return unobserved_first(mean + self.sd[arms] * noise, self.impressions[arms], rng)

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:
        self.impressions[arm] += count

    def shape(self) -> Shape:
        return BellShape(self.mean, self.sd, self.freedom)


@dataclass(frozen=True)
class Gaussian(Kind):
    sigma: float | None = field(
        default=None,
        metadata={"label": "Standard deviation of a score", "hint": "Empty means it is learned."},
    )
    prior_mean: float | None = field(
        default=None,
        metadata={"label": "Expected average", "hint": "Empty means no expectation."},
    )
    prior_sd: float | None = field(  # None is a flat prior
        default=None,
        metadata={"label": "Doubt about that average", "hint": "As a standard deviation."},
    )

    name = "gaussian"
    family = GAUSSIAN
    ceiling = None
    words = Words(
        goal="A score",
        hint="Any number, such as a rating. Higher is better.",
        rewards="scores",
        hits="scores",
        mean="average score",
        hits_field="observations",
    )

    def check_settings(self) -> None:
        if self.prior_mean is not None and self.prior_sd is None:
            raise ValueError("prior_mean needs prior_sd, which says how firmly it is held")

    def check_prior(self) -> None:
        raise ValueError("prior: Gaussian rewards use reward.prior_mean and reward.prior_sd.")

    def counted(self, value: float | None) -> float | None:
        return value

    def takes_several(self, sticky: bool) -> bool:
        """A visitor who keeps returning keeps one decision, and may give a score each time."""
        return sticky

    @staticmethod
    def combined(values: Sequence[float], weights: Sequence[int]) -> float:
        return fmean(values, weights) if min(values) < max(values) else values[0]

    def trials[Tally: (int, Floats)](self, impressions: Tally, hits: Tally) -> Tally:
        return hits

    def posterior(self, model: Model, counts: Counts) -> Bell:
        if self.prior_sd is not None:
            return self._updated(counts, self.prior_mean or 0.0, self.prior_sd)
        sd = self._noise_sd(counts) / np.sqrt(np.maximum(counts.hits, 1))
        mean, sd = np.where(counts.hits > 0, [counts.mean, sd], np.nan)
        return Bell(mean, sd, self._freedom(counts), counts.impressions.copy())

    def learned_posterior(self, model: Model, counts: Counts) -> Bell:
        if self.prior_sd is not None:
            return self.posterior(model, counts)
        assumed, origin, unit = self._standardise(counts)
        totals = counts.hits * (counts.mean - origin) / unit
        mean, size = prior_from_others(np.atleast_2d(counts.hits), totals, assumed)
        [centre], [width] = origin + unit * mean, self._noise_sd(counts) / np.sqrt(size)
        return self._updated(counts, *np.where(counts.hits > 0, [centre, width], np.nan))

    def stated(self, model: Model, counts: Counts) -> Stated:
        assumed = self._standardise(counts)[0]
        mean = np.full_like(counts.hits, self.prior_mean or 0.0)
        return Stated(mean, assumed.size[0] * assumed.own, self.sigma or 0)

    def _updated(self, counts: Counts, centre: Floats | float, width: Floats | float) -> Bell:
        """From a normal prior."""
        observed = counts.hits > 0
        sd = self._noise_sd(counts) / np.sqrt(np.maximum(counts.hits, 1))
        # Ratios of standard deviations, since their squares can underflow.
        pull = np.where(observed, width / np.hypot(width, sd), 0.0)
        mean, sd = centre + pull**2 * (counts.mean - centre), np.where(observed, pull * sd, width)
        return Bell(mean, sd, self._freedom(counts), counts.impressions.copy())

    def upper_bounds(self, counts: Counts) -> Bounds:
        """Scores are not confined to [0, 1], so the bonus is scaled by twice the noise."""
        mean, trials = np.where(counts.hits > 0, counts.mean, np.nan), np.maximum(counts.hits, 1)
        width = 2 * self._noise_sd(counts)

        def bounds(impressions: Floats, reach: Floats, rng: Rng, arms: Arms) -> Floats:
            scores = mean[arms] + width[arms] * np.sqrt(reach / trials[arms])
            return unobserved_first(scores, impressions, rng)

        return bounds

    def inputs(self, model: Model, counts: Counts, cells: Floats, inner_effects: Floats) -> Inputs:
        hits = np.ascontiguousarray(cells[..., HITS])
        assumed, origin, unit = self._standardise(counts)
        totals = (cells[..., TOTAL] + inner_effects - hits * origin[..., None]) / unit[..., None]
        return Inputs(hits, totals, hits.sum(axis=2).mean(axis=0), assumed, origin, unit)

    def scores(self, counts: Counts, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        judged_by_prior = (self.prior_sd is not None) & (counts.impressions < FIRST_TRIES)
        return np.where((counts.hits > 0) | judged_by_prior, mean, np.nan), sd

    def shape(self, mean: Floats, sd: Floats) -> Shape:
        return BellShape(mean, sd)

    def noise(self, counts: Counts) -> Noise:
        return Noise(self._noise_sd(counts) ** 2, np.zeros_like(counts.hits), self._freedom(counts))

    def null_variance(
        self, counts: Counts, leader: int, unit: Floats, means: Floats, trials: Floats
    ) -> Floats:
        return np.ones_like(means)

    def _noise_sd(self, counts: Counts) -> Floats:
        """Each arm's noise: as given, or its own estimate shrunk toward the pooled one."""
        if self.sigma is not None:
            return np.full_like(counts.hits, self.sigma)
        freedom = np.maximum(counts.hits - 1, 0)
        pooled = across(counts.scatter) / np.maximum(across(freedom), 1)
        if not pooled.all():
            pooled = np.where(pooled > 0, pooled, _variance_of_values(counts))
        sd: Floats = np.sqrt((counts.scatter + POOLED_WEIGHT * pooled) / (freedom + POOLED_WEIGHT))
        return sd

    def _freedom(self, counts: Counts) -> Floats | None:
        """The noise is a guess until the arms have varied, so early tails must be heavy."""
        own = np.maximum(counts.hits - 1, 0)
        return None if self.sigma is not None else own + np.clip(across(own), 1, POOLED_WEIGHT)

    def _standardise(self, counts: Counts) -> tuple[Assumed, Floats, Floats]:
        """An origin and unit that give the rewards a mean of 0 and a noise of about 1."""
        hits, mean, sd = np.atleast_2d(counts.hits, counts.mean, self._noise_sd(counts))
        if self.sigma is None:
            # A noise estimated from few observations may be far too low.
            sd = sd * np.sqrt(1 + 6 / np.maximum(across(np.maximum(hits - 1, 0)), 1))
        # Sums are no more exact than this, and their rounding must not pass for evidence.
        sd = np.maximum(sd, np.maximum(1e-14 * abs(mean).max(axis=1, keepdims=True), 1e-100))
        share = (hits + 1e-30) / across(hits + 1e-30)
        origin, unit = across(share * mean), np.sqrt(across(share * sd**2))
        prior_sd: Floats = np.maximum(self.prior_sd or sd, 1e-100)
        size = (sd / prior_sd).clip(1e-30, 1e30) ** 2
        centre = np.clip(((self.prior_mean or 0.0) - origin) / unit, -1e30, 1e30)
        own, centre = np.full(hits.shape[1], self.prior_sd is not None), centre + 0 * sd
        return Assumed((sd / unit) ** 2, own, centre, size, np.ones_like(sd)), origin, unit


def _variance_of_values(counts: Counts) -> Floats:
    """Until some arm has varied, the only scale on offer is that of the values themselves."""
    observed = counts.hits > 0
    share = observed / np.maximum(across(observed), 1)
    highest = np.where(observed, counts.mean, -np.inf).max(axis=-1, keepdims=True)
    gaps = np.where(observed, counts.mean - highest, 0)  # exactly 0 when all are equal
    between = across(share * (gaps - across(share * gaps)) ** 2)
    square = across(share * counts.mean**2)
    return np.where(between > 0, between, np.where(square > 0, square, 1.0))
