"""Counts per period of an experiment's life, and how their number stays bounded."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from .analysis import comparisons
from .estimation.inputs import History
from .estimation.period_effects import remove_tide
from .evidence import TINY, Counts, Floats, Ints, Model, across

IMPRESSIONS, HITS, TOTAL = range(3)
# The first column of `kept` takes a merged period's inner tide out: it is added to the trials
# of a rate, and to the total of Gaussian rewards. The other columns are the report's.
INNER_TIDE, REPORTS = 0, slice(1, None)
KEPT_FIELDS = 1 + comparisons.FIELDS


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
        cells = np.stack([counts.impressions, counts.hits, total], axis=-1)[..., None, :, :]
        never = np.zeros(1, dtype=np.int64)
        return cls(never, never, cells, np.zeros((*cells.shape[:-1], KEPT_FIELDS)))

    def read(self, model: Model, counts: Counts) -> History:
        return History.read(model, counts, self.cells, self.kept[..., INNER_TIDE])


def period_size(decisions: int, arms: int) -> int:
    """How many decisions close a period, in an experiment that has made `decisions` so far."""
    return max(100, 2 * arms, decisions // 200)


def most_periods(arms: int) -> int:
    """An experiment with more periods than this is due for `plan_merges`."""
    return max(24, min(48, 250_000 // arms))


def plan_merges(model: Model, counts: Counts, periods: Periods) -> list[Merge]:
    """Disjoint merges, oldest first, that leave room to grow. The last period is never merged."""
    length, arms, _ = periods.cells.shape[-3:]
    if length <= most_periods(arms):
        return []
    sizes = periods.cells[..., IMPRESSIONS].reshape(-1, length, arms)[0].sum(axis=1)
    spans = _neighbours_to_merge(sizes, most_periods(arms) * 5 // 6)
    return merges_of(model, counts, periods, spans)


def merges_of(model: Model, counts: Counts, periods: Periods, spans: list[slice]) -> list[Merge]:
    """What must be kept if each of these spans of periods is pooled."""
    history = periods.read(model, counts)
    level = remove_tide(history).level
    merges = []
    for span in spans:
        kept = periods.kept[..., span, :, :].sum(axis=-3)
        inner = _inner_tide(history, history.trials[:, span], level[:, span])
        kept[..., INNER_TIDE] += inner.reshape(counts.hits.shape)
        if kept.ndim == 2:  # The simulator's many runs at once make no reports.
            kept[:, REPORTS] = comparisons.kept_after_merge(
                model, periods.cells[span], periods.kept[span, :, REPORTS]
            )
        merges.append(Merge(span.start, span.stop - 1, kept))
    return merges


def _inner_tide(history: History, trials: Floats, level: Floats) -> Floats:
    """The correction for each arm's having been shown at higher or lower levels than the rest."""
    lifted, plain = (level[:, None] @ trials)[:, 0], trials.sum(axis=1)
    usual = across(lifted) / np.maximum(across(plain), TINY)
    excess: Floats = lifted - usual * plain
    return excess / np.maximum(usual, TINY) if history.of_rates else -excess * history.unit


def _neighbours_to_merge(sizes: Floats, goal: int) -> list[slice]:
    """Join those that are smallest for their age until `goal` periods are left, so that detail
    is finest where rewards still arrive and a change must be spotted."""
    ages = np.cumsum(sizes[::-1])[::-1] ** 0.3
    firsts = np.arange(len(sizes))
    while len(firsts) > goal:
        firsts = np.delete(firsts, np.argmin(ages[firsts[:-2]] - ages[firsts[2:]]) + 1)
    return [slice(int(a), int(b)) for a, b in pairwise(firsts) if b - a > 1]
