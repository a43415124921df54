"""The policies, and how one draw of scores becomes a choice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .beliefs import Arm, Arms, Rng, noise_sd, posterior, unobserved_first
from .evidence import Counts, Floats, Model, across
from .purchases import purchase_size


class Sampler(Protocol):
    """A policy, fitted to the evidence and ready to serve."""

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        """A new array with a score for each of `arms`. Highest wins; ties go to the earliest."""

    def add_pending(self, arm: Arm, count: int = 1) -> None:
        """Count a decision that was just made and has no reward yet."""


class UpperBound:
    """UCB1 (Auer, Cesa-Bianchi and Fischer, 2002): mean + sqrt(1.5 ln t / n), untried arms first.

    Other rewards are not confined to [0, 1]. A Gaussian bonus is scaled by twice the noise; for
    revenue, the bound on the chance of buying is multiplied by one on the size of a purchase.
    """

    def __init__(self, model: Model, counts: Counts) -> None:
        self.impressions = counts.impressions.copy()
        self.hits, self.mean = counts.hits.copy(), counts.mean.copy()
        self.width = 2 * noise_sd(model, counts) if model.kind == "gaussian" else None
        self.size = purchase_size(model, counts) if model.kind == "revenue" else None

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        tries = (self.impressions if self.width is None else self.hits)[arms]
        divisor = np.maximum(tries, 1)
        reach = 1.5 * np.log(across(self.impressions) + 1)
        bonus = np.sqrt(reach / divisor)
        if self.width is not None:
            scores = np.where(tries > 0, self.mean[arms] + self.width[arms] * bonus, np.nan)
            return unobserved_first(scores, self.impressions[arms], rng)
        scores = self.hits[arms] / divisor + bonus
        if self.size is not None:
            scores *= self.size.mean[arms] * (1 + self.size.log_sd[arms] * np.sqrt(reach))
        return np.where(tries > 0, scores, np.inf)

    def add_pending(self, arm: Arm, count: int = 1) -> None:
        self.impressions[arm] += count


@dataclass
class Uniform:
    """Every arm has the same chance: a plain A/B test."""

    model: Model
    counts: Counts

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        return rng.random(self.counts.hits[arms].shape)

    def add_pending(self, arm: Arm, count: int = 1) -> None:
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
