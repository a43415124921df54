"""Keeping the number of periods bounded, without losing the comparisons within them."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .arrays import IMPRESSIONS, TINY, Counts, Flags, Floats, across
from .comparisons import comparable_table, corrections_for_comparing, corrections_to, raw_table
from .estimation.inputs import Inputs
from .estimation.pending import answered_periods
from .estimation.period_effects import remove_period_effects
from .model import Model
from .periods import EXTRA_TOTAL, INNER_EFFECTS, LOST_TRIALS, Evidence, Periods
from .tracking.stretches import TimeRanges, overlapping

MOVED = 0.1
PARTS_AT_ONCE = 48
CELLS_AT_ONCE = 250_000


class Merge(NamedTuple):
    """Periods `first` to `last`, both included, become one, whose cells are their sum."""

    first: int
    last: int
    corrections: Floats


def most_periods(arms: int) -> int:
    """An experiment with more periods than this is due for `plan_merges`."""
    return max(24, min(48, CELLS_AT_ONCE // arms))


def plan_merges(evidence: Evidence, silences: TimeRanges = ()) -> list[Merge]:
    """Disjoint merges, oldest first, that leave room to grow. The last period is never merged."""
    periods = evidence.periods
    length, arms, _ = periods.cells.shape[-3:]
    if length <= most_periods(arms):
        return []
    sizes = periods.cells[..., IMPRESSIONS].reshape(-1, length, arms)[0].sum(axis=1)
    # Decisions that await their rewards must stay apart from the others, to be known as such.
    answered = answered_periods(evidence.inputs(), periods.ends - periods.starts)
    edges = np.flatnonzero(np.diff(overlapping(periods, silences))) + 1
    spans = _neighbours_to_merge(
        sizes, most_periods(arms) * 5 // 6, [int(np.median(answered)), *edges]
    )
    return merges_of(evidence, spans)


def is_crowded(periods: int, arms: int) -> bool:
    """Whether the periods are too many to be read together, as after an upload of a long past."""
    return periods > 2 * most_periods(arms) and periods * arms > CELLS_AT_ONCE


def plan_thinning(sizes: Floats, arms: int) -> list[slice]:
    """Merges of crowded periods, planned from their sizes alone. Each is small enough to read."""
    spans = _neighbours_to_merge(sizes, most_periods(arms), [])
    starts = (
        (i, span.stop) for span in spans for i in range(span.start, span.stop - 1, PARTS_AT_ONCE)
    )
    return [slice(start, min(start + PARTS_AT_ONCE, stop)) for start, stop in starts]


def has_moved(hits: Floats, hits_when_corrected: Floats) -> Flags:
    """Whether a merged period's corrections are too old even to serve by."""
    return abs(hits - hits_when_corrected) > MOVED * np.maximum(hits, hits_when_corrected)


def corrections_from_parts(
    model: Model, counts: Counts, cells: Floats, parts: Iterable[Floats]
) -> Floats:
    """A merged period's corrections, worked out anew because rewards have come since the merge.

    `parts` gives the cells of the periods that it was made of, PARTS_AT_ONCE or fewer at a time.
    Where they fall short of its `cells`, the rest takes no part in comparisons.
    """
    pooled, corrections = merge_in(model, counts, np.zeros_like(cells), np.zeros_like(cells), parts)
    if corrections.ndim == 2:
        known = comparable_table(model.kind, pooled, corrections)
        corrections[:, EXTRA_TOTAL], corrections[:, LOST_TRIALS] = corrections_to(
            known, raw_table(model.kind, cells)
        )
    return corrections


def merge_in(
    model: Model, counts: Counts, pooled: Floats, corrections: Floats, parts: Iterable[Floats]
) -> tuple[Floats, Floats]:
    """A merged period's cells and corrections, once these later periods have joined it."""
    for some in parts:
        joined = np.concatenate([pooled[..., None, :, :], some], axis=-3)
        earlier, times = np.zeros_like(joined), np.zeros(joined.shape[-3], dtype=np.int64)
        earlier[..., 0, :, :] = corrections
        evidence = Evidence(model, counts, Periods(times, times, joined, earlier))
        [merge] = merges_of(evidence, [slice(0, len(times))])
        pooled, corrections = joined.sum(axis=-3), merge.corrections
    return pooled, corrections


def merges_of(evidence: Evidence, spans: list[slice]) -> list[Merge]:
    """The corrections that each of these spans of periods needs, once it is pooled."""
    (model, counts, periods), inputs = evidence, evidence.inputs()
    level = remove_period_effects(inputs).level
    merges = []
    for span in spans:
        corrections = periods.corrections[..., span, :, :].sum(axis=-3)
        inner = _inner_effects(inputs, inputs.trials[:, span], level[:, span])
        corrections[..., INNER_EFFECTS] += inner.reshape(counts.hits.shape)
        if corrections.ndim == 2:  # The simulator's many runs at once make no reports.
            corrections[:, EXTRA_TOTAL], corrections[:, LOST_TRIALS] = corrections_for_comparing(
                model.kind, periods.cells[span], periods.corrections[span]
            )
        merges.append(Merge(span.start, span.stop - 1, corrections))
    return merges


def _inner_effects(inputs: Inputs, trials: Floats, level: Floats) -> Floats:
    """The correction for each arm's having been shown at higher or lower levels than the rest."""
    lifted, plain = (level[:, None] @ trials)[:, 0], trials.sum(axis=1)
    usual = across(lifted) / np.maximum(across(plain), TINY)
    excess: Floats = lifted - usual * plain
    return excess / np.maximum(usual, TINY) if inputs.of_rates else -excess * inputs.unit


def _neighbours_to_merge(sizes: Floats, goal: int, boundaries: list[int]) -> list[slice]:
    """Join those that are smallest for their age until `goal` periods are left, so that detail
    is finest where rewards still arrive and a change must be spotted. None joins across
    the start of a period in `boundaries`."""
    ages = np.cumsum(sizes[::-1])[::-1] ** 0.3
    firsts = np.arange(len(sizes))
    stays = np.isin(firsts, boundaries)
    while len(firsts) > goal:
        costs = np.where(stays[firsts[1:-1]], np.inf, ages[firsts[:-2]] - ages[firsts[2:]])
        firsts = np.delete(firsts, costs.argmin() + 1)
    return [slice(int(a), int(b)) for a, b in pairwise(firsts) if b - a > 1]
