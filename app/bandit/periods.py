"""Counts per period of an experiment's life."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .arrays import Counts, Floats, Ints
from .estimation.inputs import Inputs
from .model import Model

# A merged period keeps three corrections for each arm, since it may have been shown at better or
# worse times than its rivals. The first is for `estimation`: it is added to the trials of a rate,
# and to the total of Gaussian rewards. `comparisons` adds the second to the total, and takes the
# third from the trials.
CORRECTIONS = INNER_EFFECTS, EXTRA_TOTAL, LOST_TRIALS = range(3)
LONGEST_PERIOD = 3600 * 10**6  # microseconds


@dataclass(frozen=True, slots=True)
class Periods:
    """Oldest first. A late reward is added to the period that holds its decision."""

    starts: Ints  # (periods,) microseconds since 1970
    ends: Ints  # (periods,) time of the last decision or observation
    cells: Floats  # (periods, arms, 3): IMPRESSIONS, HITS and the TOTAL of rewards
    corrections: Floats  # (periods, arms, 3): the merge corrections, which are 0 until a merge

    def take(self, periods: slice) -> Self:
        times = self.starts[periods], self.ends[periods]
        return type(self)(*times, self.cells[periods], self.corrections[periods])


class Evidence(NamedTuple):
    """All that is known about an experiment."""

    model: Model
    counts: Counts
    periods: Periods

    @classmethod
    def pooled(cls, model: Model, counts: Counts) -> Self:
        """With the whole life as one period."""
        cells, never = model.kind.cells(counts)[..., None, :, :], np.zeros(1, dtype=np.int64)
        return cls(model, counts, Periods(never, never, cells, np.zeros_like(cells)))

    def inputs(self) -> Inputs:
        cells, inner = self.periods.cells, self.periods.corrections[..., INNER_EFFECTS]
        by_run = (-1, *inner.shape[-2:])
        return self.model.kind.inputs(
            self.model, self.counts, cells.reshape(*by_run, 3), inner.reshape(by_run)
        )


def period_size(decisions: int, arms: int) -> int:
    """How many decisions close a period, in an experiment that has made `decisions` so far."""
    return max(100, 2 * arms, decisions // 200)
