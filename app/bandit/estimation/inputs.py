"""Counts per period, in the form that `auto` fits.

Every array has a leading axis of runs, which the server fills with one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..beliefs import noise_sd
from ..evidence import TINY, Counts, Floats, Model, across
from ..purchases import purchase_size


@dataclass(frozen=True, slots=True)
class Assumed:
    """What is taken as known, by (run, arm)."""

    noise: Floats | None  # variance of one Gaussian observation; None for rates
    own: NDArray[np.bool_]  # (arms,) whether the next two replace the learned prior
    mean: Floats
    worth: Floats  # in trials
    tilt: Floats  # the rate to expect of an arm, as a multiple of the usual one

    def of_runs(self, runs: NDArray[np.bool_]) -> Self:
        noise = None if self.noise is None else self.noise[runs]
        return type(self)(noise, self.own, self.mean[runs], self.worth[runs], self.tilt[runs])


@dataclass(frozen=True, slots=True)
class History:
    """Impressions and hits, or Gaussian observations and their sum, by (run, period, arm)."""

    trials: Floats
    totals: Floats
    sizes: Floats  # (periods,) trials in each, which all runs share
    assumed: Assumed
    origin: Floats | float = 0.0  # a Gaussian reward x is held as (x - origin) / unit
    unit: Floats | float = 1.0

    @classmethod
    def read(cls, model: Model, counts: Counts, cells: Floats, inner_tide: Floats) -> Self:
        """From a `Periods`' cells, and the first column of what it has kept."""
        shape = (-1, *inner_tide.shape[-2:])
        impressions, hits, total = (cells[..., field].reshape(shape) for field in range(3))
        inner_tide, hits = inner_tide.reshape(shape), np.ascontiguousarray(hits)
        if model.kind == "gaussian":
            assumed, origin, unit = _standardise(model, counts)
            totals = (total + inner_tide - hits * origin[..., None]) / unit[..., None]
            return cls(hits, totals, hits.sum(axis=2).mean(axis=0), assumed, origin, unit)
        worth = np.tile(model.alpha + model.beta, (len(hits), 1))
        assumed = Assumed(None, model.own_prior, model.alpha / worth, worth, _tilt(model, counts))
        trials = np.maximum(impressions + inner_tide, 0)
        return cls(trials, hits, impressions[0].sum(axis=1), assumed)

    @property
    def of_rates(self) -> bool:
        return self.assumed.noise is None

    @property
    def size(self) -> float:
        return max(float(self.sizes.sum()), 1.0)

    def part(self, runs: NDArray[np.bool_], first: int) -> Self:
        """Some runs, from period `first` on."""
        trials, totals = self.trials[runs, first:], self.totals[runs, first:]
        return type(self)(trials, totals, self.sizes[first:], self.assumed.of_runs(runs))


def _tilt(model: Model, counts: Counts) -> Floats:
    """Arms are alike in what they earn, so a dearer one is expected to sell less often."""
    if model.kind != "revenue":
        return np.ones_like(np.atleast_2d(counts.hits))
    logs = np.atleast_2d(np.log(np.maximum(purchase_size(model, counts).mean, TINY)))
    tilt: Floats = np.exp(np.clip(logs.mean(axis=1, keepdims=True) - logs, -3, 3))
    return tilt


def _standardise(model: Model, counts: Counts) -> tuple[Assumed, Floats, Floats]:
    """An origin and unit that give Gaussian rewards a mean of 0 and a noise of about 1."""
    hits, mean, sd = np.atleast_2d(counts.hits, counts.mean, noise_sd(model, counts))
    if model.sigma is None:
        # A noise estimated from few observations may be far too low.
        sd = sd * np.sqrt(1 + 6 / np.maximum(across(np.maximum(hits - 1, 0)), 1))
    # Sums are no more exact than this, and their rounding must not pass for evidence.
    sd = np.maximum(sd, np.maximum(1e-14 * abs(mean).max(axis=1, keepdims=True), 1e-100))
    share = (hits + 1e-30) / across(hits + 1e-30)
    origin, unit = across(share * mean), np.sqrt(across(share * sd**2))
    worth = np.clip(sd / np.maximum(model.prior_sd or sd, 1e-100), 1e-30, 1e30) ** 2
    prior_mean = np.broadcast_to(np.clip((model.prior_mean - origin) / unit, -1e30, 1e30), sd.shape)
    own = np.full(hits.shape[1], model.prior_sd is not None)
    return Assumed((sd / unit) ** 2, own, prior_mean, worth, np.ones_like(sd)), origin, unit


def over_periods(cells: Floats) -> Floats:
    return np.ones(cells.shape[1]) @ cells
