"""Keeps the counters, in total and per period, in step with what a transaction logs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from operator import add
from typing import Any

from sqlalchemy import Select, Subquery, and_, func, select

from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL
from ...bandit.model import Kind
from ...bandit.periods import LONGEST_PERIOD, period_size
from ...clock import NEVER
from ..engine.statements import insert, lookup, matching, update
from ..engine.transaction import Transaction
from ..tables import cells, counters, experiments, late_cells, merged, parts, periods
from ..totals import Sums
from .delays import ADD_DELAYS, band_of

LATE_STEPS = 168  # in a reward window: the times of late cells are rounded up to one

Cells = dict[tuple[int, ...], list[float]]


@dataclass(slots=True)
class Period:
    """Known by its `start`. A merged period also stands for every start up to its `finish`."""

    start: int
    finish: int
    made: int
    closes_at: int
    merged: bool = False


def _period_at(given: Subquery) -> Select[*tuple[Any, ...]]:
    earlier = periods.alias()
    start = (
        select(func.max(earlier.c.start))
        .where(earlier.c.experiment == given.c.experiment, earlier.c.start <= given.c.start)
        .scalar_subquery()
    )
    exists = and_(experiments.c.id == given.c.experiment, experiments.c.name.is_not(None))
    found = and_(periods.c.experiment == given.c.experiment, periods.c.start == start)
    columns = periods.c["start", "finish", "made", "closes_at"]
    query = select(given, experiments.c.linked, *columns, merged.c.period.is_not(None))
    query = query.join_from(given, experiments, exists).outerjoin(periods, found)
    return query.outerjoin(merged, IS_MERGED)


IS_MERGED = and_(merged.c.experiment == periods.c.experiment, merged.c.period == periods.c.start)
_COUNTED = ["impressions", "hits"]
_PERIOD_AT = lookup([periods.c.experiment, periods.c.start], _period_at)
_SUMS = matching(list(counters.primary_key), [*counters.primary_key, counters.c.sums])
_ADD_COUNTS = insert(
    counters,
    ["experiment", "arm", *_COUNTED, "targeted", "forced", "revision"],
    add=[*_COUNTED, "targeted", "forced"],
    replace=["revision"],
)
_SET_SUMS = update(counters, ["sums"])
ADD_CELLS, _ADD_PARTS, _ADD_LATE = (
    insert(table, table.c.keys(), add=[*_COUNTED, "total"]) for table in (cells, parts, late_cells)
)
_SAVE_PERIODS = insert(periods, periods.c.keys(), replace=["finish", "made", "revision"])


def _no_cells() -> Cells:
    return defaultdict(lambda: [0, 0, 0.0])


def _rows(found: Cells) -> list[tuple[float, ...]]:
    return [(*key, *cell) for key, cell in found.items()]


class CounterUpdate:
    """Gathers one write's counts, and adds them to the tables in a few statements.

    A `period` here is the start of the period that a decision was made in, before any merge.
    """

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._found: dict[tuple[int, int], Period | None] = {}
        self._periods: dict[int, dict[int, Period]] = defaultdict(dict)
        self._cells, self._late = _no_cells(), _no_cells()
        self._targeting: dict[tuple[int, int], tuple[int, int]] = {}  # by experiment and arm
        self.linked: set[int] = set()  # the loaded experiments that have aliases
        self._hits_by_time: dict[tuple[int, int], int] = defaultdict(int)  # of their decisions
        self._late_since: dict[int, int] = {}
        self._amounts: dict[tuple[int, int], list[tuple[tuple[float, ...], int]]] = defaultdict(
            list
        )

    def load(self, moments: Iterable[tuple[int, int]]) -> set[int]:
        """Fetch the period at each (experiment, time). Returns the experiments that still exist."""
        found = self._transaction.fetch(_PERIOD_AT, list(moments))
        for experiment, at, linked, start, *rest in found:
            if linked:
                self.linked.add(experiment)
            known = self._periods[experiment]
            period = None if start is None else known.setdefault(start, Period(start, *rest))
            self._found[experiment, at] = period
        return set(self._periods)

    def admit(self, experiment: int, arms: int) -> int:
        """The period of a new decision, once NEVER is loaded. A full or old one gives way."""
        period, now = self._found[experiment, NEVER], self._transaction.now
        if (
            period is None
            or period.made >= period.closes_at
            or now - period.start >= LONGEST_PERIOD
        ):
            start, made = (max(now, period.finish + 1), period.made) if period else (now, 0)
            if period:
                self._transaction.grown.add(experiment)
            period = Period(start, start, made, made + period_size(made, arms))
            self._found[experiment, NEVER] = self._periods[experiment][start] = period
        period.made += 1
        if now > period.finish:
            period.finish = now
        return period.start

    def place(self, experiment: int, at: int) -> int:
        """The period of an observation, once `at` is loaded. Place the earliest first."""
        known, hour = self._periods[experiment], at - at % LONGEST_PERIOD
        period = self._found[experiment, at]
        if period is None or (at > period.finish and at - period.start >= LONGEST_PERIOD):
            start, made = (max(hour, period.finish + 1), period.made) if period else (hour, 0)
            period = known.setdefault(start, Period(start, at, made, made))
            self._transaction.grown.add(experiment)
        period.finish = max(period.finish, at)
        part = max(hour, period.start) if period.merged else period.start
        self._found.setdefault((experiment, part), period)
        return part

    def add_impressions(self, experiment: int, period: int, arm: int, count: int) -> None:
        self._cells[experiment, period, arm][IMPRESSIONS] += count

    def add_hits(
        self, kind: Kind, experiment: int, period: int, arm: int, counted: float | None, times: int
    ) -> None:
        """Count a hit `times` times; a negative number takes it back. None is no hit."""
        if counted is not None:
            cell = self._cells[experiment, period, arm]
            cell[HITS] += times
            cell[TOTAL] += times * counted
            if numbers := kind.summed(counted):
                self._amounts[experiment, arm].append((numbers, times))

    def note_delay(self, experiment: int, decided_at: int) -> None:
        """Of a hit that has just arrived, whenever it is said to have happened."""
        self._hits_by_time[experiment, decided_at] += 1

    def note_late(
        self, cell: tuple[int, int, int], at: int, window: int, hits: int, total: float
    ) -> None:
        """Remember for one window what was added, at this time, to (experiment, period, arm)."""
        (experiment, period, arm), step = cell, window // LATE_STEPS
        self._late_since[experiment] = self._transaction.now - window
        late = self._late[experiment, at - at % step + step, period, arm]
        late[HITS] += hits
        late[TOTAL] += total

    def note_unmatched(self, cell: tuple[int, int, int], hits: int, total: float) -> None:
        """Remember for good what a visit earned that a stopped arm's visitors could not make."""
        unmatched = self._late[cell[0], NEVER, *cell[1:]]
        unmatched[HITS] += hits
        unmatched[TOTAL] += total

    def add_targeting(self, experiment: int, arm: int, targeted: int, forced: int) -> None:
        so_far = self._targeting.get((experiment, arm), (0, 0))
        self._targeting[experiment, arm] = so_far[0] + targeted, so_far[1] + forced

    def flush(self) -> None:
        transaction, revision = self._transaction, self._transaction.revision
        totals: Cells = defaultdict(lambda: [0, 0, 0, 0])
        for key_of_arm, counts in self._targeting.items():
            totals[key_of_arm] = [0, 0, *counts]
        whole, of_merged = _no_cells(), {}
        for key, cell in self._cells.items():
            experiment, start, arm = key
            total = totals[experiment, arm]
            total[IMPRESSIONS] += cell[IMPRESSIONS]
            total[HITS] += cell[HITS]
            if (holder := self._found.get((experiment, start))) and holder.merged:
                of_merged[key], key = cell, (experiment, holder.start, arm)
                cell = list(map(add, cell, whole[key], strict=True))
            whole[key] = cell
        spans = [
            (experiment, period.start, period.finish, period.made, period.closes_at, revision)
            for experiment, known in self._periods.items()
            for period in known.values()
        ]
        delays: dict[tuple[int, int], int] = defaultdict(int)
        for (experiment, at), hits in self._hits_by_time.items():
            delays[experiment, band_of(transaction.now - at)] += hits
        transaction.write_together(
            (_ADD_COUNTS, [(*key, *total, revision) for key, total in totals.items()]),
            (ADD_CELLS, _rows(whole)),
            (_ADD_PARTS, _rows(of_merged)),
            (_SAVE_PERIODS, spans),
            (ADD_DELAYS, [(*key, hits) for key, hits in delays.items()]),
        )
        self._flush_sums()
        self._flush_late()

    def _flush_sums(self) -> None:
        rows = []
        for experiment, arm, text in self._transaction.fetch(_SUMS, list(self._amounts)):
            sums = Sums.parse(text)
            for amount in self._amounts[experiment, arm]:
                sums.add(*amount)
            rows.append((experiment, arm, str(sums)))
        self._transaction.write(_SET_SUMS, rows)

    def _flush_late(self) -> None:
        self._transaction.write(_ADD_LATE, _rows(self._late))
        for experiment, since in self._late_since.items():
            old = late_cells.c.experiment == experiment, late_cells.c.at < since
            self._transaction.execute(late_cells.delete().where(*old))
