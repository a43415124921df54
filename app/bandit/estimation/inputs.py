"""Counts per period, in the form that is fitted.

Every array has a leading axis of runs, which the server fills with one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Flags, Floats


@dataclass(frozen=True, slots=True)
class Assumed:
    """What is taken as known, by (run, arm)."""

    noise: Floats | None  # variance of one Gaussian observation; None for rates
    own: Flags  # (arms,) whether the next two replace the learned prior
    mean: Floats
    size: Floats  # in trials
    tilt: Floats  # the rate to expect of an arm, as a multiple of the usual one

    def of_runs(self, runs: Flags) -> Self:
        noise = None if self.noise is None else self.noise[runs]
        return type(self)(noise, self.own, self.mean[runs], self.size[runs], self.tilt[runs])


@dataclass(frozen=True, slots=True)
class Inputs:
    """Impressions and hits, or Gaussian observations and their sum, by (run, period, arm)."""

    trials: Floats
    totals: Floats
    sizes: Floats  # (periods,) trials in each, which all runs share
    assumed: Assumed
    origin: Floats | float = 0.0  # a Gaussian reward x is held as (x - origin) / unit
    unit: Floats | float = 1.0

    @property
    def of_rates(self) -> bool:
        return self.assumed.noise is None

    @property
    def size(self) -> float:
        return max(float(self.sizes.sum()), 1.0)

    def part(self, runs: Flags, periods: slice) -> Self:
        trials, totals = self.trials[runs, periods], self.totals[runs, periods]
        return type(self)(trials, totals, self.sizes[periods], self.assumed.of_runs(runs))


def over_periods(cells: Floats) -> Floats:
    sums: Floats = np.ones(cells.shape[1]) @ cells
    return sums
