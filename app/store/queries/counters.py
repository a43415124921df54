"""Keeps the counters, in total and per period, in step with what a transaction logs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, Subquery, and_, func, select

from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL
from ...bandit.model import Kind
from ...bandit.periods import LONGEST_PERIOD, period_size
from ...clock import NEVER
from ..engine.statements import insert, lookup, matching, update
from ..engine.transaction import Transaction
from ..tables import cells, counters, experiments, periods
from ..totals import Sums


@dataclass(slots=True)
class Period:
    """Known by its `start`. A merged period also stands for every start up to its `finish`."""

    start: int
    finish: int
    made: int
    closes_at: int


def _period_at(given: Subquery) -> Select[*tuple[Any, ...]]:
    earlier = periods.alias()
    start = (
        select(func.max(earlier.c.start))
        .where(earlier.c.experiment == given.c.experiment, earlier.c.start <= given.c.start)
        .scalar_subquery()
    )
    exists = and_(experiments.c.id == given.c.experiment, experiments.c.name.is_not(None))
    found = and_(periods.c.experiment == given.c.experiment, periods.c.start == start)
    columns = [periods.c.start, periods.c.finish, periods.c.made, periods.c.closes_at]
    return select(given, *columns).join_from(given, experiments, exists).outerjoin(periods, found)


_COUNTED = ["impressions", "hits"]
_PERIOD_AT = lookup([periods.c.experiment, periods.c.start], _period_at)
_SUMS = matching(list(counters.primary_key), [*counters.primary_key, counters.c.sums])
_ADD_COUNTS = insert(
    counters, ["experiment", "arm", *_COUNTED, "revision"], add=_COUNTED, replace=["revision"]
)
_SET_SUMS = update(counters, ["sums"])
ADD_CELLS = insert(cells, cells.c.keys(), add=[*_COUNTED, "total"])
_SAVE_PERIODS = insert(periods, periods.c.keys(), replace=["finish", "made", "revision"])


class CounterUpdate:
    """Gathers one change's counts, and adds them to the tables in a few statements."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._found: dict[tuple[int, int], Period | None] = {}
        self._periods: dict[int, dict[int, Period]] = defaultdict(dict)
        self._cells: dict[tuple[int, int, int], list[float]] = defaultdict(lambda: [0, 0, 0.0])
        self._amounts: dict[tuple[int, int], list[tuple[tuple[float, ...], int]]] = defaultdict(
            list
        )

    def load(self, moments: Iterable[tuple[int, int]]) -> set[int]:
        """Fetch the period at each (experiment, time). Returns the experiments that still exist."""
        for experiment, at, start, *rest in self._transaction.fetch(_PERIOD_AT, list(moments)):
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
            period = Period(start, start, made, made + period_size(made, arms))
            self._found[experiment, NEVER] = self._periods[experiment][start] = period
            self._transaction.grown.add(experiment)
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
        return period.start

    def holder(self, experiment: int, start: int) -> int:
        """The period that now holds a decision made in the loaded period `start`."""
        period = self._found[experiment, start]
        assert period
        return period.start

    def add_impressions(self, experiment: int, period: int, arm: int, count: int) -> None:
        self._cells[experiment, period, arm][IMPRESSIONS] += count

    def add_reward(
        self, kind: Kind, experiment: int, period: int, arm: int, value: float | None, times: int
    ) -> None:
        """Count a reward `times` times; a negative number takes it back."""
        counted = kind.counted(value)
        if counted is not None:
            cell = self._cells[experiment, period, arm]
            cell[HITS] += times
            cell[TOTAL] += times * counted
            if numbers := kind.summed(counted):
                self._amounts[experiment, arm].append((numbers, times))

    def flush(self) -> None:
        transaction, revision = self._transaction, self._transaction.revision
        totals: dict[tuple[int, int], list[float]] = defaultdict(lambda: [0, 0])
        for (experiment, _, arm), (impressions, hits, _) in self._cells.items():
            total = totals[experiment, arm]
            total[IMPRESSIONS] += impressions
            total[HITS] += hits
        spans = [
            (experiment, period.start, period.finish, period.made, period.closes_at, revision)
            for experiment, known in self._periods.items()
            for period in known.values()
        ]
        transaction.write_together(
            (_ADD_COUNTS, [(*key, *total, revision) for key, total in totals.items()]),
            (ADD_CELLS, [(*key, *cell) for key, cell in self._cells.items()]),
            (_SAVE_PERIODS, spans),
        )
        self._flush_sums()

    def _flush_sums(self) -> None:
        rows = []
        for experiment, arm, text in self._transaction.fetch(_SUMS, list(self._amounts)):
            sums = Sums.parse(text)
            for amount in self._amounts[experiment, arm]:
                sums.add(*amount)
            rows.append((experiment, arm, str(sums)))
        self._transaction.write(_SET_SUMS, rows)
