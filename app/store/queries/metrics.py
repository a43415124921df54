"""What is measured beside the reward: each decision's values, and each arm's totals."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from itertools import starmap
from operator import attrgetter

import numpy as np
from sqlalchemy import ColumnElement, Table, func, or_, select

from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL, Counts, Floats
from ...bandit.model import Kind
from ...bandit.tracking.stretches import TimeRanges
from ..engine.session import Session
from ..engine.statements import insert, matching
from ..tables import measurements, metric_cells, metric_counters, periods
from ..totals import Totals

MetricRef = tuple[int, int, int]  # experiment; a decision and a metric, or a metric and an arm


@dataclass(slots=True, eq=False)
class Measurement:
    experiment: int
    decision: int
    metric: int
    rewarded_at: int | None = None
    value: float | None = None
    first_value: float | None = None
    corrected_at: int | None = None
    rewards: int | None = None


_NAMES = [field.name for field in fields(Measurement)]
_FIND = matching([measurements.c.experiment, measurements.c.decision], list(measurements.c))
_SAVE_FIRST = insert(measurements, _NAMES[:5], replace=_NAMES[3:5])
_SAVE = insert(measurements, _NAMES, replace=_NAMES[3:])
_TOTALS = matching(list(metric_counters.primary_key), list(metric_counters.c))
_SAVE_TOTALS = insert(
    metric_counters, metric_counters.c.keys(), replace=["impressions", "hits", "sums"]
)
_ADD_CELLS = insert(metric_cells, metric_cells.c.keys(), add=["impressions", "hits", "total"])


def find_measurements(
    session: Session, decisions: Iterable[tuple[int, int]]
) -> dict[MetricRef, Measurement]:
    found = starmap(Measurement, session.fetch(_FIND, list(decisions)))
    return {(each.experiment, each.decision, each.metric): each for each in found}


def save_measurements(session: Session, changed: Collection[Measurement]) -> None:
    """Most are neither corrected nor combined, and go apart to spare the driver their nulls."""
    plain, others = [], []
    for m in changed:
        if m.corrected_at is None and not m.rewards:
            plain.append((m.experiment, m.decision, m.metric, m.rewarded_at, m.value))
        else:
            others.append(attrgetter(*_NAMES)(m))
    session.write(_SAVE_FIRST, plain)
    session.write(_SAVE, others)


class MetricUpdate:
    """Gathers what one write adds to the metrics' totals."""

    def __init__(self) -> None:
        self._totals: dict[MetricRef, Totals] = defaultdict(Totals)
        self._cells: dict[tuple[int, ...], list[float]] = defaultdict(lambda: [0, 0, 0.0])

    def add_impression(
        self, experiment: int, period: int, arm: int, metrics: int, count: int
    ) -> None:
        """Of a decision that counts for the first so many metrics."""
        self._totals[experiment, metrics, arm].impressions += count
        self._cells[experiment, period, arm, metrics][IMPRESSIONS] += count

    def add_hits(
        self, kind: Kind, cell: tuple[int, int, int], metric: int, counted: float | None, times: int
    ) -> None:
        """To (experiment, period, arm). A negative number takes it back, and None is no hit."""
        if counted is not None:
            self._totals[cell[0], metric, cell[2]].add_hits(kind, counted, times)
            recent = self._cells[*cell, metric]
            recent[HITS] += times
            recent[TOTAL] += times * counted

    def flush(self, session: Session) -> None:
        if not self._totals:
            return
        for experiment, metric, arm, *stored in session.fetch(_TOTALS, list(self._totals)):
            self._totals[experiment, metric, arm].add(Totals.decode(*stored))
        session.write_together(
            (_SAVE_TOTALS, [(*key, *totals.encode()) for key, totals in self._totals.items()]),
            (_ADD_CELLS, [(*key, *cell) for key, cell in self._cells.items()]),
        )


def read_metric_totals(
    session: Session, table: Table, experiment: int
) -> dict[tuple[int, int], Totals]:
    """By metric and arm, from `metric_counters` or `metrics_archived`."""
    totals: dict[tuple[int, int], Totals] = defaultdict(Totals)
    for _, metric, arm, *stored in session.execute(select(table).filter_by(experiment=experiment)):
        totals[metric, arm] = Totals.decode(*stored)
    return totals


def read_metrics(session: Session, experiment: int, metrics: int, arms: int) -> list[Counts]:
    """The lifetime counts of the first so many metrics and arms."""
    found, impressions = [Counts.zeros(arms) for _ in range(metrics)], np.zeros((metrics, arms))
    for (metric, arm), totals in read_metric_totals(session, metric_counters, experiment).items():
        if arm < arms:
            impressions[:metric, arm] += totals.impressions
            if metric <= metrics:
                totals.copy_to(found[metric - 1], arm)
    for counts, own in zip(found, impressions, strict=True):
        counts.impressions = own
    return found


def first_open_period(session: Session, experiment: int, since: int) -> tuple[int, int] | None:
    """The start and finish of the earliest period that went on until this time."""
    query = select(periods.c.start, periods.c.finish).filter_by(experiment=experiment)
    query = query.where(periods.c.finish >= since).order_by(periods.c.start)
    return session.execute(query.limit(1)).first()


def read_within(
    session: Session, experiment: int, stretches: TimeRanges, metrics: int, arms: int
) -> Floats:
    """The cells of the periods that start in these stretches, added up by (metric, arm)."""
    c, cells = metric_cells.c, np.zeros((metrics, arms, 3))
    query = select(c.metric, c.arm, func.sum(c.impressions), func.sum(c.hits), func.sum(c.total))
    query = query.where(c.experiment == experiment, _within(stretches), c.arm < arms)
    for metric, arm, impressions, hits, total in session.execute(query.group_by(c.metric, c.arm)):
        cells[:metric, arm, IMPRESSIONS] += float(impressions)
        if metric <= metrics:
            cells[metric - 1, arm, HITS:] = float(hits), total
    return cells


def _within(stretches: TimeRanges) -> ColumnElement[bool]:
    return or_(*(metric_cells.c.period.between(*each) for each in stretches))
