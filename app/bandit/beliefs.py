"""Textbook posteriors over each arm's mean reward."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .evidence import Counts, Floats, Ints, Model, across
from .purchases import Size, purchase_size

Rng = np.random.Generator | np.random.RandomState
Arms = Ints | slice
Arm = int | tuple[Ints, Ints]  # the simulator names one arm in each of its runs

# An unobserved Gaussian arm goes first only this often, or one that is never rewarded would
# hold all the traffic for good.
FIRST_TRIES = 100
# How many observations the variance pooled over arms is worth to each arm's own.
POOLED_WEIGHT = 3.0


class Belief(Protocol):
    @property
    def mean(self) -> Floats:
        """NaN where nothing is known."""

    @property
    def sd(self) -> Floats: ...

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        """One plausible mean reward for each of `arms`, in their order."""

    def add_pending(self, arm: Arm, count: int = 1) -> None:
        """Count a decision that was just made and has no reward yet."""


@dataclass(slots=True)
class Beta:
    alpha: Floats
    beta: Floats

    @property
    def mean(self) -> Floats:
        return self.alpha / (self.alpha + self.beta)

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.mean * (1 - self.mean) / (self.alpha + self.beta + 1))

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        return rng.beta(self.alpha[arms], self.beta[arms])

    def add_pending(self, arm: Arm, count: int = 1) -> None:
        self.beta[arm] += count


@dataclass(slots=True)
class Gaussian:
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

    def add_pending(self, arm: Arm, count: int = 1) -> None:
        self.impressions[arm] += count


@dataclass(slots=True)
class Revenue:
    """The chance of buying, times the mean size of a purchase."""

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

    def add_pending(self, arm: Arm, count: int = 1) -> None:
        self.chance.add_pending(arm, count)


def unobserved_first(scores: Floats, impressions: Floats, rng: Rng) -> Floats:
    """Rank arms whose score is NaN on top in random order; after FIRST_TRIES, one time in K."""
    unknown = np.isnan(scores)
    if not unknown.any():
        return scores
    lottery = rng.random(scores.shape)
    due = (impressions < FIRST_TRIES) | (rng.random(scores.shape) * scores.shape[-1] < 1)
    return np.where(unknown, np.where(due, 1e300, -1e300) * (1 + lottery), scores)


def hit_rate(model: Model, counts: Counts) -> Beta:
    return Beta(model.alpha + counts.hits, model.beta + (counts.impressions - counts.hits))


def noise_sd(model: Model, counts: Counts) -> Floats:
    """Each arm's Gaussian noise: as given, or its own estimate shrunk toward the pooled one."""
    if model.sigma is not None:
        return np.full_like(counts.hits, model.sigma)
    freedom = np.maximum(counts.hits - 1, 0)
    pooled = across(counts.scatter) / np.maximum(across(freedom), 1)
    if not pooled.all():
        pooled = np.where(pooled > 0, pooled, _variance_of_values(counts))
    sd: Floats = np.sqrt((counts.scatter + POOLED_WEIGHT * pooled) / (freedom + POOLED_WEIGHT))
    return sd


def _variance_of_values(counts: Counts) -> Floats:
    """Until some arm has varied, the only scale on offer is that of the values themselves."""
    observed = counts.hits > 0
    share = observed / np.maximum(across(observed), 1)
    highest = np.where(observed, counts.mean, -np.inf).max(axis=-1, keepdims=True)
    gaps = np.where(observed, counts.mean - highest, 0)  # exactly 0 when all are equal
    between = across(share * (gaps - across(share * gaps)) ** 2)
    square = across(share * counts.mean**2)
    return np.where(between > 0, between, np.where(square > 0, square, 1.0))


def gaussian_mean(model: Model, counts: Counts) -> Gaussian:
    observed = counts.hits > 0
    sd = noise_sd(model, counts) / np.sqrt(np.maximum(counts.hits, 1))
    if model.prior_sd is None:
        mean, sd = np.where(observed, counts.mean, np.nan), np.where(observed, sd, np.nan)
    else:
        # Ratios of standard deviations, since their squares can underflow.
        pull = np.where(observed, model.prior_sd / np.hypot(model.prior_sd, sd), 0.0)
        mean = model.prior_mean + pull**2 * (counts.mean - model.prior_mean)
        sd = np.where(observed, pull * sd, model.prior_sd)
    # The noise is a guess until the arms have varied, so early tails must be heavy.
    borrowed = np.clip(across(np.maximum(counts.hits - 1, 0)), 1, POOLED_WEIGHT)
    freedom = None if model.sigma is not None else np.maximum(counts.hits - 1, 0) + borrowed
    return Gaussian(mean, sd, freedom, counts.impressions.copy())


def posterior(model: Model, counts: Counts) -> Belief:
    if model.kind == "gaussian":
        return gaussian_mean(model, counts)
    chance = hit_rate(model, counts)
    return chance if model.kind == "binary" else Revenue(chance, purchase_size(model, counts))
