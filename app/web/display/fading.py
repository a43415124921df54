"""The arm that was best until the arms changed places."""

from typing import NamedTuple

import numpy as np

from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL
from ...store.rows import Arm
from .readout import Readout

ENOUGH = 0.1  # of the busiest arm's trials, for an arm's plain average to be believed


class Fading(NamedTuple):
    arm: Arm
    at: int
    before: float  # its plain average until then
    after: float  # NaN if it has not been shown since

    @property
    def fell(self) -> bool:
        """Or else it was only overtaken."""
        return self.before - self.after > 0.1 * abs(self.before)


def fading(readout: Readout) -> Fading | None:
    since, periods = readout.summary.since, readout.periods
    if not (since and readout.front):
        return None
    cells = np.stack([part.sum(axis=0) for part in np.split(periods.cells, [since])])
    trials = readout.measure.kind.trials(cells[..., IMPRESSIONS], cells[..., HITS])
    before, after = cells[..., TOTAL] / np.where(trials > 0, trials, np.nan)
    best = int(np.where(trials[0] > ENOUGH * trials[0].max(), before, -np.inf).argmax())
    if best == readout.front.position or not trials[0, best]:
        return None
    return Fading(readout.arms[best], int(periods.starts[since]), before[best], after[best])
