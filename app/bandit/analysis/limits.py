"""Whether an arm's mean is surely past a limit, however often anyone looks."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..arrays import HITS, IMPRESSIONS, TOTAL, Counts, Flags, Floats, Ints, ratio
from ..kinds.amounts import UNSEEN_ORDER
from ..model import Kind
from .betting import wealth

ABOVE, BELOW = 1, -1
SET_ASIDE = 5  # visitors


class Trials(NamedTuple):
    """A sample of one arm's."""

    visitors: Ints  # a decision that names none is its own
    values: Floats


class Check(NamedTuple):
    """Judged on `cells`, by (arm, field). The lifetime `counts` tell how rewards vary."""

    kind: Kind
    counts: Counts
    cells: Floats
    limit: float
    side: int
    error: float

    def suspects(self) -> Ints:
        """The arms that are surely past it, if no visitor came twice."""
        return np.flatnonzero(_surely_past(self, 1))

    def confirms(self, arm: int, samples: Iterable[Trials]) -> bool:
        """Whether that holds once a visitor's impressions are one piece of evidence.

        The first sample that is past the limit too decides, and no more are taken.
        """
        clumps = (_clump_size(who, self.side * (values - self.limit)) for who, values in samples)
        clump = next((size for size in clumps if size < np.inf), None)
        return clump is not None and bool(_surely_past(self, clump)[arm])


def _surely_past(check: Check, clump: float) -> Flags:
    """It takes a `clump` of trials to tell as much as an independent one."""
    kind, counts, cells, limit, side, error = check
    cells = cells / clump
    trials, noise = kind.trials(cells[:, IMPRESSIONS], cells[:, HITS]), kind.noise(counts)
    excess = side * (cells[:, TOTAL] - trials * limit)
    if kind.ceiling is None:
        # A sample that has missed a skewed metric's long tail has both a low mean and a low noise.
        excess = ratio(excess, np.sqrt(noise.variance))
        unseen = UNSEEN_ORDER * np.maximum(1, ratio(excess, trials) * (side == BELOW))
        variance = trials + unseen * abs(excess)
        freedom = None if noise.freedom is None else np.maximum(noise.freedom / clump, 1)
        return wealth(excess, variance, freedom, jumps=False) >= 1 / error
    totals = kind.totals(counts)
    usual = (noise.jump @ totals) / totals.sum() if totals.any() else kind.ceiling
    unit = np.maximum(np.maximum(noise.jump, usual), limit)
    variance = trials * limit * (unit - limit)
    if side == BELOW:  # some of the shortfall may be a large order that has yet to come
        unseen = np.clip(kind.ceiling - unit, 0, UNSEEN_ORDER * unit)
        excess, variance = excess - unseen, variance + unseen**2
    return wealth(excess / unit, variance / unit**2, None, jumps=True) >= 1 / error


def _clump_size(visitors: Ints, excess: Floats) -> float:
    """The design effect of returning visitors, from a sample of each trial's excess over a limit.

    It is infinite if the sample has no excess, for then the lifetime's stems from older trials,
    of whose visitors nothing is known.
    """
    if not len(excess):
        return 1
    places = np.unique(visitors, return_inverse=True)[1]
    own, squares = np.bincount(places, excess), np.bincount(places, excess**2)
    # The heaviest must not hide what the rest show. So it is also worked out without the first few,
    # at the price of the excess that goes with them.
    order = own.argsort()
    rest, together, apart = (x[order].cumsum()[-1 - SET_ASIDE :] for x in (own, own**2, squares))
    sizes = np.maximum(ratio(together, apart), 1) * ratio(rest[-1], rest) ** 2
    return max(float(sizes[(rest > 0) & (rest[-1] > 0)].min(initial=np.inf)), 1)
