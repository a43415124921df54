"""Whether the rewards of a run of periods are so late and so many that they must be lost.

Time is told by the decisions, not by the clock. So nothing becomes overdue while there is no
traffic, nor within one burst of it, such as a mailing that has been assigned but not yet sent.
"""

from typing import NamedTuple

import numpy as np

from ...clock import DAY, SECOND
from ..arrays import Floats, Ints
from ..estimation.pending import FEW_MINUTES, STRAY_SHARE
from ..periods import LONGEST_PERIOD

# Hits that must be overdue. The first allows for a weekend at a tenth of the usual rate.
MISSING, MISSING_IF_LONG = 80, 30
LONG = 3 * DAY
LEAST_PATIENCE = 5 * SECOND
PATIENCE_AT_FIRST = 3 * DAY
LAST_SHARE = 0.1  # of the run, which may be a trickle after a burst, and so tells no time


class Delays(NamedTuple):
    """From a decision until Highdraw hears of its reward."""

    median: float
    nearly_all: float  # the 95th percentile
    since: int  # when the first decision was made

    def patience(self, earned_for: int) -> float:
        """After how long a reward is overdue, where they have been coming for so long."""
        # Three days of nightly uploads, which may rest at the weekend.
        usual = min(7 * self.median, 3.5 * self.nearly_all)
        # No delay can have been seen that is longer than the experiment, as after a first upload.
        if 5 * self.median > earned_for:
            return max(usual, PATIENCE_AT_FIRST)
        return max(usual, min(FEW_MINUTES, earned_for / 2), LEAST_PATIENCE)


def is_overdue(starts: Ints, ends: Ints, expected: Floats, hits: float, patience: float) -> bool:
    """Given the hits to expect of each period in the run, and all that it has had."""
    so_far = np.cumsum(expected)
    sums = np.transpose([so_far - expected, so_far]).ravel()
    # A merged period may have had its traffic at either end, so each step assumes the worse.
    early = np.transpose([starts, np.minimum(ends, starts + LONGEST_PERIOD)]).ravel()
    late = np.transpose([np.maximum(starts, ends - LONGEST_PERIOD), ends]).ravel()
    now = np.interp((1 - LAST_SHARE) * sums[-1], sums, early)
    missing = np.interp(now - patience, late, sums) - hits / STRAY_SHARE
    return bool(missing >= (MISSING_IF_LONG if now - starts[0] > LONG else MISSING))
