"""The policies, and how one draw of scores becomes a choice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .beliefs import Arms, Rng, noise_sd, posterior, unobserved_first
from .evidence import Counts, Floats, Model


class Sampler(Protocol):
    """A policy, fitted to the evidence and ready to serve."""

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        """A new array with a score for each of `arms`. Highest wins; ties go to the earliest."""

    def add_silence(self, arm: int) -> None:
        """Count a decision that was just made and has no reward yet."""


class UpperBound:
    """UCB1 (Auer, Cesa-Bianchi and Fischer, 2002): mean + sqrt(1.5 ln t / n), untried arms first.

    Gaussian rewards are not confined to [0, 1], so their bonus is scaled by twice their noise.
    """

    def __init__(self, model: Model, counts: Counts) -> None:
        self.binary = model.kind == "binary"
        self.impressions = counts.impressions.copy()
        self.hits, self.mean = counts.hits.copy(), counts.mean.copy()
        self.width = np.ones_like(self.hits) if self.binary else 2 * noise_sd(model, counts)

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        tries = (self.impressions if self.binary else self.hits)[arms]
        divisor = np.maximum(tries, 1)
        mean = self.hits[arms] / divisor if self.binary else self.mean[arms]
        bonus = self.width[arms] * np.sqrt(1.5 * np.log(self.impressions.sum() + 1) / divisor)
        if self.binary:
            return np.where(tries > 0, mean + bonus, np.inf)
        scores = np.where(tries > 0, mean + bonus, np.nan)
        return unobserved_first(scores, self.impressions[arms], rng)

    def add_silence(self, arm: int) -> None:
        self.impressions[arm] += 1


@dataclass
class Uniform:
    """Every arm has the same chance: a plain A/B test."""

    model: Model
    counts: Counts

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        return rng.random(self.counts.hits[arms].shape)

    def add_silence(self, arm: int) -> None:
        pass


# Cheap enough to rebuild whenever the counts change. Thompson sampling (Thompson, 1933) is
# simply a draw from the posterior.
POLICIES: dict[str, Callable[[Model, Counts], Sampler]] = {
    "thompson": posterior,
    "ucb": UpperBound,
    "uniform": Uniform,
}


def choose(sampler: Sampler, rng: Rng, arms: Arms, explore: float) -> int:
    """The position, within `arms`, of the arm to serve."""
    scores = sampler.draw(rng, arms)
    if explore and rng.random() < explore:
        return int(rng.random() * len(scores))
    return int(scores.argmax())


def choose_slate(sampler: Sampler, rng: Rng, arms: Arms, explore: float, slots: int) -> list[int]:
    """Positions of the best distinct arms of one draw, each replaced at the `explore` rate.

    They come shuffled: the top slot gets more clicks, and would flatter an early leader.
    """
    ranking = np.argsort(-sampler.draw(rng, arms), kind="stable")
    slots = min(slots, len(ranking))
    kept = slots - int(rng.binomial(slots, explore))
    explored = rng.permutation(ranking[kept:])[: slots - kept] if kept < slots else ranking[:0]
    return [int(position) for position in rng.permutation([*ranking[:kept], *explored])]
