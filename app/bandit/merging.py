"""Keeping the number of periods bounded, without losing the comparisons within them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .arrays import IMPRESSIONS, TINY, Floats, across
from .comparisons import corrections_for_comparing
from .estimation.inputs import Inputs
from .estimation.period_effects import remove_period_effects
from .periods import EXTRA_TOTAL, INNER_EFFECTS, LOST_TRIALS, Evidence


class Merge(NamedTuple):
    """Periods `first` to `last`, both included, become one, whose cells are their sum."""

    first: int
    last: int
    corrections: Floats


def most_periods(arms: int) -> int:
    """An experiment with more periods than this is due for `plan_merges`."""
    return max(24, min(48, 250_000 // arms))


def plan_merges(evidence: Evidence) -> list[Merge]:
    """Disjoint merges, oldest first, that leave room to grow. The last period is never merged."""
    cells = evidence.periods.cells
    length, arms, _ = cells.shape[-3:]
    if length <= most_periods(arms):
        return []
    sizes = cells[..., IMPRESSIONS].reshape(-1, length, arms)[0].sum(axis=1)
    return merges_of(evidence, _neighbours_to_merge(sizes, most_periods(arms) * 5 // 6))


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


def _neighbours_to_merge(sizes: Floats, goal: int) -> list[slice]:
    """Join those that are smallest for their age until `goal` periods are left, so that detail
    is finest where rewards still arrive and a change must be spotted."""
    ages = np.cumsum(sizes[::-1])[::-1] ** 0.3
    firsts = np.arange(len(sizes))
    while len(firsts) > goal:
        firsts = np.delete(firsts, np.argmin(ages[firsts[:-2]] - ages[firsts[2:]]) + 1)
    return [slice(int(a), int(b)) for a, b in pairwise(firsts) if b - a > 1]
