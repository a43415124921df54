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
    if kind.ceiling is None:
        unit, variance = np.sqrt(noise.variance), trials
    else:
        totals = kind.totals(counts)
        usual = (noise.jump @ totals) / totals.sum() if totals.any() else kind.ceiling
        unit = np.maximum(np.maximum(noise.jump, usual), limit)
        if side == BELOW:  # the shortfall may be in large orders that have yet to come
            unit = np.maximum(np.minimum(UNSEEN_ORDER * unit, kind.ceiling), unit)
        variance = trials * limit / unit * (1 - limit / unit)
    excess = ratio(side * (cells[:, TOTAL] - trials * limit), unit)
    return wealth(excess, variance, noise.freedom, kind.ceiling is not None) >= 1 / error
