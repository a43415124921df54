"""The server's bookkeeping without its database: counts, periods and merges, in memory."""

import sys
from typing import NamedTuple

import numpy as np

from ...bandit.evidence import Counts, Floats, Ints, Model
from ...bandit.periods import (
    HITS,
    IMPRESSIONS,
    KEPT_FIELDS,
    TOTAL,
    Periods,
    period_size,
    plan_merges,
)


class Hits(NamedTuple):
    """Rewards, one per entry. Without an axis of runs, `runs` is all zeros."""

    runs: Ints
    arms: Ints
    decisions: Ints  # how many decisions its run had made before the rewarded one
    values: Floats


class Ledger:
    """One experiment, or `runs` of them that all make their decisions in step.

    Time is counted in decisions: a period's start is the number of its first one.
    """

    def __init__(self, model: Model, runs: int | None = None, by_period: bool = True) -> None:
        self.by_period = by_period  # or else the whole life is one period
        self.model = model
        self.arms = len(model.alpha)
        self.runs = () if runs is None else (runs,)
        self.counts = Counts.zeros(*self.runs, self.arms)
        self.decisions = 0
        self._closes_at = 0
        self._starts = np.zeros(0, dtype=np.int64)
        # Fields come first, so that each is contiguous for the fit.
        self._cells = np.zeros((3, *self.runs, 0, self.arms))
        self._kept = np.zeros((KEPT_FIELDS if runs is None else 1, *self.runs, 0, self.arms))

    @property
    def periods(self) -> Periods:
        ends = np.append(self._starts, self.decisions)[1:] - 1
        cells, kept = np.moveaxis(self._cells, 0, -1), np.moveaxis(self._kept, 0, -1)
        return Periods(self._starts, ends, cells, kept)

    def decide(self, chosen: Ints) -> None:
        """Count decisions, in order: the arm of each, along the last axis."""
        chosen = chosen.reshape(-1, chosen.shape[-1])
        slots = chosen + self.arms * np.arange(len(chosen))[:, None]
        while slots.size:
            if self.decisions == self._closes_at:
                self._open_period()
            now, slots = np.hsplit(slots, [self._closes_at - self.decisions])
            shown = self._sum(now.ravel())
            self.counts.impressions += shown
            self._cells[IMPRESSIONS, ..., -1, :] += shown
            self.decisions += now.shape[1]

    def close_period(self) -> None:
        """End the open period early, as the passing of an hour does."""
        self._closes_at = self.decisions

    def reward(self, hits: Hits) -> None:
        period = np.searchsorted(self._starts, hits.decisions, side="right") - 1
        cell = (hits.runs * len(self._starts) + period) * self.arms + hits.arms
        np.add.at(self._cells[HITS].reshape(-1), cell, 1.0)
        np.add.at(self._cells[TOTAL].reshape(-1), cell, hits.values)
        counts, slots = self.counts, hits.runs * self.arms + hits.arms
        if self.model.kind != "binary":
            self._add_moments(slots, hits.values, counts.mean, counts.scatter)
        if self.model.kind == "revenue":
            self._add_moments(slots, np.log(hits.values), counts.log_mean, counts.log_scatter)
        counts.hits += self._sum(slots)

    def merge(self) -> None:
        """Apply the merges that are due."""
        merges = plan_merges(self.model, self.counts, self.periods)
        if not merges:
            return
        stays = np.ones(len(self._starts), dtype=bool)
        for first, last, kept in merges:
            self._cells[..., first, :] = self._cells[..., first : last + 1, :].sum(axis=-2)
            self._kept[..., first, :] = np.moveaxis(kept, -1, 0)
            stays[first + 1 : last + 1] = False
        self._starts = self._starts[stays]
        self._cells, self._kept = (x.compress(stays, axis=-2) for x in (self._cells, self._kept))

    def _open_period(self) -> None:
        self._closes_at = self.decisions + (
            period_size(self.decisions, self.arms) if self.by_period else sys.maxsize
        )
        self._starts = np.append(self._starts, self.decisions)
        self._cells, self._kept = (
            np.concatenate([x, np.zeros((*x.shape[:-2], 1, self.arms))], axis=-2)
            for x in (self._cells, self._kept)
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
