"""A silence, and the evidence without it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...clock import NEVER
from ..arrays import HITS, IMPRESSIONS, Counts, Flags, Floats, Ints, ratio
from ..periods import Evidence, Periods

TimeRanges = Sequence[tuple[int, int]]  # the first and the last moment of each


class Silence(NamedTuple):
    """Decisions that earned far less than the experiment's own rate and delays explain."""

    start: int
    end: int = NEVER
    lost: bool = True  # or else only its `silent_arms` were silent, and it counts against them
    silent_arms: Sequence[int] = ()  # that still earn nothing, although others do

    @property
    def is_over(self) -> bool:
        return self.end < NEVER


def touching(starts: Ints, ends: Ints, stretches: TimeRanges) -> Flags:
    found = np.zeros(len(starts), dtype=bool)
    for start, end in stretches:
        found |= (starts <= end) & (ends >= start)
    return found


def overlapping(periods: Periods, stretches: TimeRanges) -> Flags:
    return touching(periods.starts, periods.ends, stretches)


def cells_in(periods: Periods, stretches: TimeRanges) -> Floats:
    """Their sum, by (arm, field)."""
    cells: Floats = periods.cells[overlapping(periods, stretches)].sum(axis=0)
    return cells


def counts_without(counts: Counts, cells: Floats) -> Counts:
    """The stray hits among these cells are taken to be of the usual size."""
    hits = np.maximum(counts.hits - cells[:, HITS], 0)
    impressions, kept = counts.impressions - cells[:, IMPRESSIONS], ratio(hits, counts.hits)
    moments = (x for mean, scatter in counts.moments() for x in (mean * (hits > 0), scatter * kept))
    return Counts(np.maximum(impressions, hits), hits, *moments)


def without(evidence: Evidence, stretches: TimeRanges) -> Evidence:
    """Their periods stay in place, but empty."""
    if not stretches:
        return evidence
    model, counts, periods = evidence
    kept = ~overlapping(periods, stretches)[:, None, None]
    emptied = replace(periods, cells=periods.cells * kept, corrections=periods.corrections * kept)
    return Evidence(model, counts_without(counts, cells_in(periods, stretches)), emptied)
