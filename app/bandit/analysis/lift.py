"""What the policy earned over a holdout, with an interval that holds however often anyone looks.

Within a stretch, chance alone decides who is held out, so the two means compare fairly whatever
the time of day or the policy did. A visitor's many decisions are one unit of evidence.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..model import Kind
from .betting import ERROR, margin

POOLED_FREEDOM = 3  # what the other groups add to the degrees of freedom of the smallest


class Group(NamedTuple):
    impressions: float
    trials: float
    units: float  # how many of equal size would be worth as much as its own
    mean: float  # for each trial
    scatter: float  # the sum over units of the square of what each earned beyond that mean
    squares: float  # and of the square of all that each earned


class Lift(NamedTuple):
    mean: float
    low: float
    high: float
    baseline: float  # the holdout's own mean
    impressions: float  # outside the holdout


def estimate_lift(kind: Kind, stretches: Sequence[tuple[Group, Group]]) -> Lift | None:
    """From the groups outside and inside the holdout. None while their noise cannot be told."""
    if not stretches:
        return None
    impressions, trials, units, mean, scatter, squares = np.array(stretches).T
    weight = impressions[0] / impressions[0].sum()
    impact = weight / trials  # of one more unit of reward on the estimate
    # A mean uses up one unit's scatter, which is made good from that of all groups.
    pooled = scatter.sum() / max((trials - trials / units).sum(), 1)
    scatter = scatter + pooled * trials / units
    if kind.ceiling is None:
        if not pooled:
            return None
        # A small group may not yet have met the rare scores that the other has.
        scatter, size = np.maximum(scatter, pooled * trials), np.sqrt(pooled)
        smallest = (units - 1).sum(axis=1).min()
        freedom = smallest + np.clip((units - 1).sum() - smallest, 1, POOLED_FREEDOM)
    else:
        totals = mean * trials
        size, freedom = squares.sum() / totals.sum() if totals.any() else kind.ceiling, None
    unit, gap = size * impact.max(), float(weight @ (mean[0] - mean[1]))
    reach = unit * margin((impact**2 * scatter).sum() / unit**2, freedom, ERROR / 2)
    most = kind.click_value or np.inf
    low, high = max(gap - reach, -most), min(gap + reach, most)
    return Lift(gap, float(low), float(high), float(weight @ mean[1]), float(impressions[0].sum()))
