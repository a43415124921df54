"""The server's bookkeeping without its database: counts, periods and merges, in memory."""

import sys
from typing import NamedTuple

import numpy as np

from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL, Counts, Floats, Ints
from ...bandit.merging import Merge, plan_merges
from ...bandit.model import Model
from ...bandit.periods import LONGEST_PERIOD, Evidence, Periods, period_size


class Hits(NamedTuple):
    """Rewards, one per entry. Without an axis of runs, `runs` is all zeros."""

    runs: Ints
    arms: Ints
    decisions: Ints  # how many decisions its run had made before the rewarded one
    values: Floats


class Ledger:
    """One experiment, or `runs` of them that all make their decisions in step."""

    def __init__(self, model: Model, runs: int | None = None, by_period: bool = True) -> None:
        self.by_period = by_period  # or else the whole life is one period
        self.model = model
        self.arms = len(model.alpha)
        self.runs = () if runs is None else (runs,)
        self.counts = Counts.zeros(*self.runs, self.arms)
        self.now = 0  # microseconds, which the caller moves on
        self.decisions = 0
        self._closes_at = 0
        self._firsts, self._starts, self._ends = np.zeros((3, 0), dtype=np.int64)
        # Fields come first, so that each is contiguous for the fit.
        self._cells, self._corrections = np.zeros((2, 3, *self.runs, 0, self.arms))

    @property
    def periods(self) -> Periods:
        cells, corrections = (np.moveaxis(x, 0, -1) for x in (self._cells, self._corrections))
        return Periods(self._starts, self._ends, cells, corrections)

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.model, self.counts, self.periods)

    def decide(self, chosen: Ints) -> None:
        """Count decisions, in order: the arm of each, along the last axis."""
        chosen = chosen.reshape(-1, chosen.shape[-1])
        slots = chosen + self.arms * np.arange(len(chosen))[:, None]
        while slots.size:
            if self.decisions == self._closes_at or self._is_old():
                self._open_period()
            now, slots = np.hsplit(slots, [self._closes_at - self.decisions])
            shown = self._sum(now.ravel())
            self.counts.impressions += shown
            self._cells[IMPRESSIONS, ..., -1, :] += shown
            self._ends[-1] = self.now
            self.decisions += now.shape[1]

    def reward(self, hits: Hits) -> None:
        period = np.searchsorted(self._firsts, hits.decisions, side="right") - 1
        cell = (hits.runs * len(self._firsts) + period) * self.arms + hits.arms
        np.add.at(self._cells[HITS].reshape(-1), cell, 1.0)
        np.add.at(self._cells[TOTAL].reshape(-1), cell, hits.values)
        counts, slots = self.counts, hits.runs * self.arms + hits.arms
        summed = zip(*map(self.model.kind.summed, hits.values.tolist()), strict=True)
        for numbers, (mean, scatter) in zip(summed, counts.moments(), strict=False):
            self._add_moments(slots, np.array(numbers), mean, scatter)
        counts.hits += self._sum(slots)

    def merge(self, merges: list[Merge] | None = None) -> None:
        """Apply these merges, or else those that are due."""
        merges = merges or plan_merges(self.evidence)
        if not merges:
            return
        stays = np.ones(len(self._starts), dtype=bool)
        for first, last, corrections in merges:
            self._cells[..., first, :] = self._cells[..., first : last + 1, :].sum(axis=-2)
            self._corrections[..., first, :] = np.moveaxis(corrections, -1, 0)
            self._ends[first], stays[first + 1 : last + 1] = self._ends[last], False
        self._firsts, self._starts, self._ends = (
            x[stays] for x in (self._firsts, self._starts, self._ends)
        )
        self._cells, self._corrections = (
            x.compress(stays, axis=-2) for x in (self._cells, self._corrections)
        )

    def _is_old(self) -> bool:
        return self.by_period and bool(self.now - self._starts[-1] >= LONGEST_PERIOD)

    def _open_period(self) -> None:
        self._closes_at = self.decisions + (
            period_size(self.decisions, self.arms) if self.by_period else sys.maxsize
        )
        self._firsts = np.append(self._firsts, self.decisions)
        self._starts, self._ends = (np.append(x, self.now) for x in (self._starts, self._ends))
        self._cells, self._corrections = (
            np.concatenate([x, np.zeros((*x.shape[:-2], 1, self.arms))], axis=-2)
            for x in (self._cells, self._corrections)
        )

    def _sum(self, slots: Ints, values: Floats | None = None) -> Floats:
        shape = self.counts.hits.shape
        return np.bincount(slots, values, self.counts.hits.size).reshape(shape).astype(float)

    def _add_moments(self, slots: Ints, values: Floats, mean: Floats, scatter: Floats) -> None:
        """Join a group's mean and scatter to the earlier ones (Chan, Golub and LeVeque)."""
        new, old = self._sum(slots), self.counts.hits
        new_mean = self._sum(slots, values) / np.maximum(new, 1)
        gap, share = new_mean - mean, new / np.maximum(old + new, 1)
        scatter += self._sum(slots, (values - new_mean.ravel()[slots]) ** 2) + gap**2 * old * share
        mean += gap * share
