"""Whether an arm's mean is surely past a limit, however often anyone looks."""

import numpy as np

from ..arrays import HITS, IMPRESSIONS, TOTAL, Counts, Flags, Floats, ratio
from ..kinds.amounts import UNSEEN_ORDER
from ..model import Kind
from .betting import wealth

ABOVE, BELOW = 1, -1


def surely_past(
    kind: Kind, counts: Counts, cells: Floats, limit: float, side: int, error: float
) -> Flags:
    """Judged on `cells`, by (arm, field). The lifetime `counts` tell how rewards vary."""
    trials, noise = kind.trials(cells[:, IMPRESSIONS], cells[:, HITS]), kind.noise(counts)
    excess = side * (cells[:, TOTAL] - trials * limit)
    if kind.ceiling is None:
        # A sample that has missed a skewed metric's long tail has both a low mean and a low noise.
        excess = ratio(excess, np.sqrt(noise.variance))
        unseen = UNSEEN_ORDER * np.maximum(1, ratio(excess, trials) * (side == BELOW))
        variance = trials + unseen * abs(excess)
        return wealth(excess, variance, noise.freedom, jumps=False) >= 1 / error
    totals = kind.totals(counts)
    usual = (noise.jump @ totals) / totals.sum() if totals.any() else kind.ceiling
    unit = np.maximum(np.maximum(noise.jump, usual), limit)
    variance = trials * limit * (unit - limit)
    if side == BELOW:  # some of the shortfall may be a large order that has yet to come
        unseen = np.clip(kind.ceiling - unit, 0, UNSEEN_ORDER * unit)
        excess, variance = excess - unseen, variance + unseen**2
    return wealth(excess / unit, variance / unit**2, None, jumps=True) >= 1 / error
