"""The rows of the log that a fit reads, and how they are chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..evidence import Floats, Ints

# Integers are a category's hashes, with 0 for unknown. Floats are numbers, with NaN for unknown.
Column = NDArray[Any]
Tags = Sequence[Mapping[str, str]]  # by arm

MOST_ROWS = 100_000
ENOUGH_HITS = 25_000


class CandidateSet(NamedTuple):
    """The arms that a request allowed or, if `excluded`, the only ones that it did not."""

    arms: Sequence[int]
    excluded: bool = False


@dataclass(frozen=True, slots=True)
class Sample:
    """Logged decisions, in any order. One that has no reward yet has an outcome of 0, but for
    Gaussian rewards it is left out."""

    arm: Ints
    outcome: Floats
    weight: Floats  # how many decisions the row stands for
    position: Ints  # how many decisions the experiment had made before this one
    features: Mapping[str, Column]
    candidates: Ints | None = None  # an id of the row's candidate set, or 0 if it had every arm
    candidate_sets: Mapping[int, CandidateSet] = field(default_factory=dict)  # by that id

    def rows(self, chosen: Ints) -> Self:
        return replace(
            self,
            arm=self.arm[chosen],
            outcome=self.outcome[chosen],
            weight=self.weight[chosen],
            position=self.position[chosen],
            features={name: column[chosen] for name, column in self.features.items()},
            candidates=None if self.candidates is None else self.candidates[chosen],
        )


def share_of_misses(hits: int, misses: int) -> float:
    """How many of a window's unrewarded decisions to read, beside all of the rewarded."""
    return min(1.0, max(MOST_ROWS - hits, 1) / max(misses, 1))


def lottery(position: Ints) -> Floats:
    """A number from 0 to 1 for each decision. A miss is read if it is below the share.

    Multiples of the golden ratio spread evenly, and keep step with no cycle in the traffic.
    """
    return position * 2654435769 % 2**32 / 2**32


def choose_rows(rewarded: NDArray[np.bool_]) -> tuple[Ints, Floats]:
    """The positions and weights of the rows to read, from a whole log.

    The window holds the newest MOST_ROWS decisions, or reaches further back for ENOUGH_HITS.
    """
    hits = np.flatnonzero(rewarded)
    enough = hits[-ENOUGH_HITS] if len(hits) >= ENOUGH_HITS else 0
    window = np.arange(max(min(enough, len(rewarded) - MOST_ROWS), 0), len(rewarded))
    inside = int(rewarded[window].sum())
    share = share_of_misses(inside, len(window) - inside)
    rows = window[rewarded[window] | (lottery(window) < share)]
    return rows, np.where(rewarded[rows], 1, 1 / share)
