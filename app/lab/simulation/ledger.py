"""The server's bookkeeping without its database: counts, periods and merges, in memory."""

import sys
from typing import NamedTuple

import numpy as np

from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL, Counts, Floats, Ints
from ...bandit.merging import PARTS_AT_ONCE, corrections_from_parts, has_moved, plan_merges
from ...bandit.model import Model
from ...bandit.periods import LONGEST_PERIOD, Evidence, Periods, period_size
from ...bandit.tracking.stretches import TimeRanges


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
        self._hits_when_corrected = np.zeros(0)  # over all runs; NaN for an unmerged period
        self._parts: list[Floats] = []  # each period's cells as they would be with no merging
        self._part_firsts: list[int] = []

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
            self._parts[-1][IMPRESSIONS] += shown
            self._ends[-1] = self.now
            self.decisions += now.shape[1]

    def reward(self, hits: Hits) -> None:
        period = np.searchsorted(self._firsts, hits.decisions, side="right") - 1
        cell = (hits.runs * len(self._firsts) + period) * self.arms + hits.arms
        np.add.at(self._cells[HITS].reshape(-1), cell, 1.0)
        np.add.at(self._cells[TOTAL].reshape(-1), cell, hits.values)
        counts, slots = self.counts, hits.runs * self.arms + hits.arms
        parts = np.searchsorted(self._part_firsts, hits.decisions, side="right") - 1
        for part in np.unique(parts):
            own = parts == part
            self._parts[part][HITS] += self._sum(slots[own])
            self._parts[part][TOTAL] += self._sum(slots[own], hits.values[own])
        summed = zip(*map(self.model.kind.summed, hits.values.tolist()), strict=True)
        for numbers, (mean, scatter) in zip(summed, counts.moments(), strict=False):
            self._add_moments(slots, np.array(numbers), mean, scatter)
        counts.hits += self._sum(slots)

    def merge(self, exact: bool = False, silences: TimeRanges = ()) -> None:
        """Correct merged periods for late rewards (`exact`ly, for a report), and merge more."""
        hits, then = self._hits_by_period(), self._hits_when_corrected
        for period in np.flatnonzero(abs(hits - then) > 0 if exact else has_moved(hits, then)):
            self._correct(int(period))
            then[period] = hits[period]
        merges = plan_merges(self.evidence, silences)
        if not merges:
            return
        stays = np.ones(len(self._starts), dtype=bool)
        for first, last, corrections in merges:
            self._cells[..., first, :] = self._cells[..., first : last + 1, :].sum(axis=-2)
            self._corrections[..., first, :] = np.moveaxis(corrections, -1, 0)
            then[first] = np.where(np.isnan(then), hits, then)[first : last + 1].sum()
            self._ends[first], stays[first + 1 : last + 1] = self._ends[last], False
        self._firsts, self._starts, self._ends = (
            x[stays] for x in (self._firsts, self._starts, self._ends)
        )
        self._hits_when_corrected = then[stays]
        self._cells, self._corrections = (
            x.compress(stays, axis=-2) for x in (self._cells, self._corrections)
        )

    def _hits_by_period(self) -> Floats:
        hits: Floats = self._cells[HITS].sum(axis=-1)
        return hits.sum(axis=0) if self.runs else hits

    def _correct(self, period: int) -> None:
        first, after = np.searchsorted(self._part_firsts, self._firsts[period : period + 2])
        parts = np.moveaxis(np.stack(self._parts[first:after], axis=-2), 0, -1)
        some = np.split(parts, range(PARTS_AT_ONCE, after - first, PARTS_AT_ONCE), axis=-3)
        corrections = corrections_from_parts(self.model, self.counts, parts.sum(axis=-3), some)
        self._corrections[..., period, :] = np.moveaxis(corrections, -1, 0)

    def _is_old(self) -> bool:
        return self.by_period and bool(self.now - self._starts[-1] >= LONGEST_PERIOD)

    def _open_period(self) -> None:
        self._closes_at = self.decisions + (
            period_size(self.decisions, self.arms) if self.by_period else sys.maxsize
        )
        self._firsts = np.append(self._firsts, self.decisions)
        self._hits_when_corrected = np.append(self._hits_when_corrected, np.nan)
        self._parts.append(np.zeros((3, *self.runs, self.arms)))
        self._part_firsts.append(self.decisions)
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
