"""A metric's counts as they would be had every arm been shown at the same times."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import HITS, IMPRESSIONS, Counts, Floats, ratio
from ..comparisons import MATTERS
from ..model import Kind
from ..periods import INNER_EFFECTS, LOST_TRIALS, Evidence


class Timing(NamedTuple):
    """The merge corrections of an arm's whole life, for each trial, so that they age well."""

    effect: Floats
    lost: Floats

    def removed_from(self, kind: Kind, counts: Counts) -> Counts:
        """They are as many as they are worth, which is fewer the less the arms overlapped."""
        if kind.ceiling is None:
            counts = replace(counts, mean=counts.mean + self.effect)
        else:
            shown = np.maximum(counts.impressions * (1 + self.effect), counts.hits)
            counts = replace(counts, impressions=shown)
        worth = np.maximum(1 - self.lost, ratio(np.ones_like(self.lost), counts.hits + 1))
        moments = (x for mean, scatter in counts.moments() for x in (mean, scatter * worth))
        return Counts(counts.impressions * worth, counts.hits * worth, *moments)


def misleading_timing(merged: Evidence) -> Timing | None:
    """From all periods merged into one. None if it moves no arm's mean by enough to matter."""
    kind, counts = merged.model.kind, merged.counts
    [cells], [corrections] = merged.periods.cells, merged.periods.corrections
    trials = kind.trials(cells[:, IMPRESSIONS], cells[:, HITS])
    timing = Timing(*(ratio(corrections[:, each], trials) for each in (INNER_EFFECTS, LOST_TRIALS)))
    plain, fair = (
        ratio(kind.totals(each), kind.trials(each.impressions, each.hits))
        for each in (counts, timing.removed_from(kind, counts))
    )
    error = np.sqrt(ratio(np.maximum(kind.noise(counts).variance, 0), trials))
    return timing if (abs(fair - plain) > MATTERS * error)[error > 0].any() else None
