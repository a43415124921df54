"""Counts per period of an experiment's life, and how their number stays bounded."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .evidence import Counts, Floats, Ints, Model

IMPRESSIONS, HITS, TOTAL = range(3)
KEPT_FIELDS = 0


class Merge(NamedTuple):
    """Periods `first` to `last`, both included, become one: cells add up, and `kept` is new."""

    first: int
    last: int
    kept: Floats


@dataclass(frozen=True, slots=True)
class Periods:
    """Oldest first. A late reward is added to the period that holds its decision."""

    starts: Ints  # (periods,) microseconds since 1970
    ends: Ints  # (periods,) time of the last decision or observation
    cells: Floats  # (periods, arms, 3): IMPRESSIONS, HITS and the TOTAL of rewards
    kept: Floats  # (periods, arms, KEPT_FIELDS): what pooling would lose; 0 until a merge

    @classmethod
    def pooled(cls, model: Model, counts: Counts) -> Self:
        """The whole life as one period."""
        total = counts.hits if model.kind == "binary" else counts.hits * counts.mean
        cells = np.stack([counts.impressions, counts.hits, total], axis=-1)[None]
        never = np.zeros(1, dtype=np.int64)
        return cls(never, never, cells, np.zeros((*cells.shape[:2], KEPT_FIELDS)))


def period_size(decisions: int, arms: int) -> int:
    """How many decisions close a period, in an experiment that has made `decisions` so far."""
    return max(100, 2 * arms, decisions // 200)


def most_periods(arms: int) -> int:
    """An experiment with more periods than this is due for `plan_merges`."""
    return max(24, min(96, 250_000 // arms))


def plan_merges(model: Model, counts: Counts, periods: Periods) -> list[Merge]:
    """Disjoint merges, oldest first, that leave room to grow. The last period is never merged."""
    length, arms, _ = periods.cells.shape
    if length <= most_periods(arms):
        return []
    sizes = periods.cells[:-1, :, IMPRESSIONS].sum(axis=1)
    firsts = np.arange(0, length - 2, 2)
    age = np.cumsum(sizes[::-1])[::-1]
    cheapest = np.argsort((sizes[firsts] + sizes[firsts + 1]) / (1 + age[firsts]))[: length // 4]
    return [
        Merge(int(i), int(i) + 1, periods.kept[i : i + 2].sum(0)) for i in firsts[sorted(cheapest)]
    ]
