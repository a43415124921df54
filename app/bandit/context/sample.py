"""The rows of the log that a fit reads, and how they are chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Ints

# Integers are a category's hashes, with 0 for unknown. Floats are numbers, with NaN for unknown.
Values = NDArray[Any]
Tags = Sequence[Mapping[str, str]]  # by arm

MOST_ROWS = 100_000
ENOUGH_HITS = 25_000
LONGEST_WINDOW = 1_000_000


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
    features: Mapping[str, Values]
    candidates: Ints | None = None  # an id of the row's candidate set, or 0 if it had every arm
    candidate_sets: Mapping[int, CandidateSet] = field(default_factory=dict)  # by that id
    # Ways to divide the rows into groups, within which alone the arms are to be compared.
    divisions: Sequence[Ints] = ()

    def rows(self, chosen: Ints) -> Self:
        return replace(
            self,
            arm=self.arm[chosen],
            outcome=self.outcome[chosen],
            weight=self.weight[chosen],
            position=self.position[chosen],
            features={name: column[chosen] for name, column in self.features.items()},
            candidates=None if self.candidates is None else self.candidates[chosen],
            divisions=[groups[chosen] for groups in self.divisions],
        )

    def among(self, arms: Ints) -> Self:
        """The rows of these arms, which are rising, as if there were no others."""
        places = {arm: place for place, arm in enumerate(arms.tolist())}
        sets = {
            id: CandidateSet([places[arm] for arm in listed if arm in places], excluded)
            for id, (listed, excluded) in self.candidate_sets.items()
        }
        kept = self.rows(np.flatnonzero(np.isin(self.arm, arms)))
        return replace(kept, arm=arms.searchsorted(kept.arm), candidate_sets=sets)


class Stated(NamedTuple):
    """What the user has said of the rewards in advance."""

    mean: Floats  # by arm, under its own prior
    trials: Floats  # that this prior is worth, or 0 for an arm that has none
    sigma: float = 0  # a Gaussian reward's noise, or 0 if it is to be learned


class Window(NamedTuple):
    """The newest so many `decisions`. A fit reads all their hits, and a share of their misses."""

    decisions: int
    share_of_misses: float

    @classmethod
    def of(cls, decisions: float, hits: float, trials: float) -> Self:
        """From an experiment's totals. It reaches back for ENOUGH_HITS, but only so far."""
        if not decisions:
            return cls(MOST_ROWS, 1.0)
        for_rows, for_hits = (
            MOST_ROWS * decisions / max(trials, 1),
            ENOUGH_HITS * decisions / max(hits, 1),
        )
        length = min(max(for_rows, for_hits), LONGEST_WINDOW)
        inside = min(length / decisions, 1)
        room = max(MOST_ROWS - hits * inside, 1)
        return cls(int(length), min(1.0, room / max((trials - hits) * inside, 1)))


def lottery(position: Ints) -> Floats:
    """A number from 0 to 1 for each decision. A miss is read if it is below the share.

    Multiples of the golden ratio spread evenly, and keep step with no cycle in the traffic.
    """
    return position * 2654435769 % 2**32 / 2**32


def choose_rows(rewarded: NDArray[np.bool_]) -> tuple[Ints, Floats]:
    """The positions and weights of the rows to read, from a whole log in memory."""
    length, share = Window.of(len(rewarded), float(rewarded.sum()), len(rewarded))
    window = np.arange(len(rewarded))[-length:]
    rows = window[rewarded[window] | (lottery(window) < share)]
    return rows, np.where(rewarded[rows], 1, 1 / share)
