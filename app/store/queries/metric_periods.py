"""A metric's counts over time: the recent periods one by one, and all earlier ones merged."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, Select, Subquery, case, column, func, select

from ...bandit.arrays import HITS, IMPRESSIONS, Counts, Flags, Floats, Ints
from ...bandit.merging import PARTS_AT_ONCE, merge_in
from ...bandit.model import Kind, Model
from ...bandit.periods import Evidence
from ...bandit.subset import Subset
from ...bandit.tracking.stretches import TimeRanges, touching
from ...bandit.tracking.unheard import unheard_periods
from ...clock import NEVER
from ..engine.session import Session
from ..engine.statements import delete, insert, lookup, matching, scalars
from ..tables import metric_cells, metrics_merged
from .metrics import first_open_period, read_metrics
from .periods import as_cells


def _cells(given: Subquery) -> Select[*tuple[Any, ...]]:
    (experiment, metric), c = scalars(given), metric_cells.c
    own = (case((c.metric == metric, field), else_=0) for field in (c.hits, c.total))
    sums = (func.sum(field).label(f"sum{i}") for i, field in enumerate((c.impressions, *own)))
    query = select(c.period, c.arm, *sums).group_by(c.period, c.arm)
    query = query.where(c.experiment == experiment, c.metric >= metric)
    # What comes late for a period that has been merged has no impressions beside it.
    return query.having(func.sum(c.impressions) > 0)


_GIVEN = [column(name, BigInteger) for name in ("experiment", "metric")]
_CELLS = lookup(_GIVEN, _cells, pack=True)
_KEY, _VALUES = list(metrics_merged.c)[:2], metrics_merged.c.keys()[3:]
_MERGED = matching(_KEY, list(metrics_merged.c["arm", *_VALUES]), pack=True)
_DELETE_CELLS = delete([metric_cells.c.experiment, metric_cells.c.period])
_SAVE_MERGED = insert(metrics_merged, metrics_merged.c.keys(), replace=_VALUES)


class MetricPeriods(NamedTuple):
    kind: Kind
    counts: Counts
    earlier: Floats  # (arms, field): the sum of the periods that have been merged
    corrections: Floats  # (arms, 3): its merge corrections
    earlier_unheard: Floats  # (arms, field): the part of it in which the metric was silent
    unheard_span: TimeRanges  # from the first of those periods to the last, if there are any
    starts: Ints  # of the other periods
    cells: Floats  # (periods, arms, field)

    def during(self, stretches: TimeRanges) -> Flags:
        return touching(self.starts, self.starts, stretches)

    def unheard(self, only_sure: bool = False) -> Flags:
        """A missing score is no observation anyway."""
        if self.kind.ceiling is None:
            return np.zeros(len(self.starts), dtype=bool)
        return unheard_periods(self.earlier - self.earlier_unheard, self.cells, only_sure)

    def merged(self, periods: Flags) -> Evidence:
        """The earlier ones and these, as one period."""
        model, cells = Model.plain(self.kind, len(self.earlier)), self.cells[periods]
        parts = (cells[i : i + PARTS_AT_ONCE] for i in range(0, len(cells), PARTS_AT_ONCE))
        pooled, corrections = merge_in(model, self.counts, self.earlier, self.corrections, parts)
        evidence = Evidence.pooled(model, self.counts)
        evidence.periods.cells[0], evidence.periods.corrections[0] = pooled, corrections
        return evidence


def read_metric_periods(
    session: Session, experiment: int, metric: int, kind: Kind, counts: Counts, arms: Subset
) -> MetricPeriods:
    """`counts` are the metric's lifetime ones for these arms, from the same snapshot."""
    rows = session.fetch_packed(_CELLS, [(experiment, metric)])
    starts = sorted({row[0] for row in rows})
    cells = as_cells(rows, starts, arms)
    stored = session.fetch_packed(_MERGED, [(experiment, metric)])
    [corrections] = as_cells([[0, *row[:4]] for row in stored], [0], arms)
    [unheard] = as_cells([[0, row[0], *row[4:7]] for row in stored], [0], arms)
    span = sorted(((first, last) for *_, first, last in stored if last), reverse=True)
    earlier = kind.cells(counts) - cells.sum(axis=0)
    earlier[earlier[:, IMPRESSIONS] == 0] = 0  # or the rounding of sums would be left
    # Hits may have been taken back since, or have come late and need impressions beside them.
    unheard = np.minimum(unheard, np.maximum(earlier, 0))
    heard = earlier - unheard
    unheard[:, IMPRESSIONS] -= np.maximum(heard[:, HITS] - heard[:, IMPRESSIONS], 0)
    times = np.array(starts, np.int64)
    return MetricPeriods(kind, counts, earlier, corrections, unheard, span[:1], times, cells)


def end_of_excess(
    session: Session, experiment: int, metric: int, kind: Kind, arm: int, limit: float
) -> int:
    """The start of the latest periods that together take the most off an arm's excess."""
    rows = [row for row in session.fetch_packed(_CELLS, [(experiment, metric)]) if row[1] == arm]
    end, excess, least = NEVER, 0.0, 0.0
    for start, _, impressions, hits, total in sorted(rows, reverse=True):
        excess += total - limit * kind.trials(impressions, hits)
        if excess < least:
            end, least = start, excess
    return end


class MetricMerge(NamedTuple):
    experiment: int
    closed: dict[int, bool]  # whether each of the periods that had closed is to be merged
    rows: list[tuple[float, ...]]  # of metrics_merged


def _closed_periods(session: Session, experiment: int, end: int) -> list[int]:
    """Those that start before `end`, and have yet to be merged."""
    query = select(metric_cells.c.period).distinct().filter_by(experiment=experiment)
    return sorted(session.execute(query.where(metric_cells.c.period < end)).scalars())


def end_of_merge(session: Session, experiment: int, closed_by: int) -> int | None:
    """The period before which all had finished by then, if there are enough of those to merge.

    The effects of a few periods could not be told from chance.
    """
    end = (first_open_period(session, experiment, closed_by) or (closed_by,))[0]
    return end if len(_closed_periods(session, experiment, end)) >= PARTS_AT_ONCE else None


def plan_merge(
    experiment: int,
    metrics: Sequence[tuple[Kind, bool]],
    arms: Subset,
    end: int,
    silences: TimeRanges,
    session: Session,
) -> MetricMerge | None:
    """Each metric comes with whether it has a `min`. Silences stay apart, to be left out."""
    starts = np.array(_closed_periods(session, experiment, end), np.int64)
    lifetimes = read_metrics(session, experiment, len(metrics), arms.total)
    due, found, rows = ~touching(starts, starts, silences), [], []
    latest = starts[-PARTS_AT_ONCE:]  # enough of a silence to know it again by
    for metric, ((kind, has_min), counts) in enumerate(zip(metrics, lifetimes, strict=True), 1):
        own = read_metric_periods(session, experiment, metric, kind, arms.counts(counts), arms)
        is_used = has_min or bool(counts.hits.any())
        settled = own.unheard(only_sure=True) & ~np.isin(own.starts, latest) & is_used
        due &= ~np.isin(starts, own.starts[own.unheard() & ~settled & is_used])
        found.append((own, settled))
    if due.sum() < PARTS_AT_ONCE:
        return None
    for metric, (own, settled) in enumerate(found, start=1):
        joining = np.isin(own.starts, starts[due])
        [corrections] = own.merged(joining).periods.corrections
        unheard = own.earlier_unheard + own.cells[joining & settled].sum(axis=0)
        times = [*chain(*own.unheard_span), *own.starts[joining & settled].tolist()] or [0]
        stored = np.hstack([corrections, unheard])
        by_arm = zip(arms.positions.tolist(), stored.tolist(), strict=True)
        rows += [
            (experiment, metric, arm, *values, min(times), max(times)) for arm, values in by_arm
        ]
    return MetricMerge(experiment, dict(zip(starts.tolist(), due.tolist(), strict=True)), rows)


def save_merge(session: Session, merge: MetricMerge) -> None:
    """Unless another worker has merged some of them meanwhile."""
    experiment, closed, rows = merge
    if _closed_periods(session, experiment, max(closed) + 1) == [*closed]:
        session.write(_DELETE_CELLS, [(experiment, start) for start, due in closed.items() if due])
        session.write(_SAVE_MERGED, rows)
