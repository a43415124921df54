"""The arm that did best until it faded or was overtaken.

The report only weighs the chance of that until it is proven, so this reads the plain counts.
"""

from typing import NamedTuple

import numpy as np

from ...bandit.analysis.report import Standing
from ...bandit.arrays import Ints
from ...bandit.comparisons import MeanTable, raw_table
from ...bandit.periods import Evidence
from ...store.rows import Arm

ENOUGH = 0.1  # of the busiest arm's trials, for an arm's plain average to be believed
# In standard errors: the fall of the old arm, and the lead over it of another arm since.
CLEAR_FALL = 4
CLEAR_LEAD = 2.5


class Fading(NamedTuple):
    """The figures are plain averages."""

    arm: Arm
    at: int
    fell: bool  # or else it was only overtaken
    before: float
    after: float
    successor: Arm
    successor_after: float


def find_fading(evidence: Evidence, standing: Standing, arms: list[Arm]) -> Fading | None:
    kind, periods, since = evidence.model.kind, evidence.periods, standing.since
    if len(periods.starts) < 2 or standing.modelled:  # whose plain counts are unfair
        return None
    sums = periods.cells.cumsum(axis=0)
    before, after = raw_table(kind, sums[:-1]), raw_table(kind, sums[-1] - sums[:-1])
    variance = kind.noise(evidence.counts).variance
    # By each split between two periods: the best arm on either side.
    old, new = _best(before), _best(after)
    was, now, rival = _take(before, old), _take(after, old), _take(after, new)
    fall, lead = was.lead_over(now, variance[old]), rival.lead_over(now, variance[old])
    split = since - 1 if since else int(fall.argmax())
    fell = bool(fall[split] > CLEAR_FALL)
    if old[split] == new[split] or not (since or (fell and lead[split] > CLEAR_LEAD)):
        return None
    arm, successor = arms[old[split]], arms[new[split]]
    at, rates = int(periods.starts[split + 1]), (was.means[split], now.means[split])
    return Fading(arm, at, fell, *rates, successor, rival.means[split])


def _best(table: MeanTable) -> Ints:
    believed = table.trials > ENOUGH * table.trials.max(axis=1, keepdims=True)
    best: Ints = np.where(believed, table.means, -np.inf).argmax(axis=1)
    return best


def _take(table: MeanTable, arms: Ints) -> MeanTable:
    return MeanTable(*(values[np.arange(len(arms)), arms] for values in table))
