"""How one draw of scores becomes a choice."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .arrays import ArmIndex, Arms, Floats, Rng

# What is known about a visitor: a value for each of the experiment's features.
Context = Sequence[float]

# An arm with no score goes first only this often, or one that is never rewarded would hold all
# the traffic for good.
FIRST_TRIES = 100


class Sampler(Protocol):
    """A policy that has seen the evidence, and is ready to serve."""

    def draw(self, rng: Rng, arms: Arms, context: Context = ()) -> Floats:
        """A new array with a score for each of `arms`. Highest wins; ties go to the earliest."""

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:
        """Count a decision that was just made and has no reward yet."""


def choose(
    sampler: Sampler, rng: Rng, arms: Arms, explore: float, context: Context = ()
) -> tuple[int, int]:
    """The positions, within `arms`, of the arm to serve and of the policy's own favourite."""
    scores = sampler.draw(rng, arms, context)
    favourite = int(scores.argmax())
    if explore and rng.random() < explore:
        return int(rng.random() * len(scores)), favourite
    return favourite, favourite


def chance_of(is_favourite: bool, explore: float, arms: int) -> float:
    """That an arm is served, given the policy's draw."""
    return 1 - explore + explore / arms if is_favourite else explore / arms


def choose_slate(
    sampler: Sampler, rng: Rng, arms: Arms, explore: float, slots: int, context: Context = ()
) -> list[int]:
    """Positions of the best distinct arms of one draw, each replaced at the `explore` rate.

    They come shuffled: the top slot gets more clicks, and would flatter an early leader.
    """
    ranking = np.argsort(-sampler.draw(rng, arms, context), kind="stable")
    slots = min(slots, len(ranking))
    kept = slots - int(rng.binomial(slots, explore))
    explored = rng.permutation(ranking[kept:])[: slots - kept] if kept < slots else ranking[:0]
    return [int(position) for position in rng.permutation([*ranking[:kept], *explored])]


def unobserved_first(scores: Floats, impressions: Floats, rng: Rng) -> Floats:
    """Rank arms whose score is NaN on top in random order; after FIRST_TRIES, one time in K."""
    unknown = np.isnan(scores)
    if not unknown.any():
        return scores
    lottery = rng.random(scores.shape)
    due = (impressions < FIRST_TRIES) | (rng.random(scores.shape) * scores.shape[-1] < 1)
    return np.where(unknown, np.where(due, 1e300, -1e300) * (1 + lottery), scores)
