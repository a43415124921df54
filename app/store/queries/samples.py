"""Reading the rows that the contextual model is fitted to, newest first and a page at a time."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    Select,
    Subquery,
    Table,
    and_,
    case,
    column,
    literal,
    or_,
    select,
)

from ...bandit.arrays import Floats, Ints
from ...bandit.context.sample import MOST_ROWS, lottery
from ...bandit.model import Kind
from ..contexts import Layout, unpack_barred, unpack_contexts
from ..engine.session import Session
from ..engine.statements import exact, hexadecimal, lookup, scalars
from ..tables import decisions, measurements, observations, retained
from .decisions import earned, find_decisions, find_returns
from .metrics import find_measurements

PAGE = 5000  # rows that are decoded at once, while the event loop waits for the GIL
# The share of misses is drawn by id, in steps that keep pace with no cycle in the traffic.
_TICKETS, _STEP = 1_000_003, 618_034


class Wanted(NamedTuple):
    experiment: int
    kind: Kind
    layouts: Sequence[Layout]
    share_of_misses: float
    as_of: int  # rewards that came later are left out
    metric: int = 0  # or else the reward


class Page(NamedTuple):
    at: Ints
    arm: Ints
    outcome: Floats
    weight: Floats
    features: dict[str, NDArray[Any]]
    barred: list[int]
    lineup: Sequence[int | None]  # 0, which has no arm, for traffic that was served elsewhere


def _rows(table: Table, of_metric: bool, given: Subquery) -> Select[*tuple[Any, ...]]:
    experiment, first, before, tickets, zeros, as_of, metric = scalars(given)
    c, value, returned = table.c, table.c.value, literal(0)
    conditions = [c.experiment == experiment, c.id >= first, c.id < before]

    def value_of(rows: FromClause) -> ColumnElement[Any]:
        if not of_metric:
            return rows.c.value
        m = measurements.c
        own = m.experiment == rows.c.experiment, m.decision == rows.c.id, m.metric == metric
        return select(m.value).where(*own).scalar_subquery()

    if table is decisions:
        later = decisions.alias()
        own = and_(later.c.experiment == c.experiment, later.c.first == c.id)
        has_earned = select(later.c.id).where(own, value_of(later).is_not(None)).exists()
        returned = case((and_(c.visitor.is_not(None), has_earned), 1), else_=0)  # type: ignore[assignment]
        value = value_of(table) if of_metric else case((c.rewarded_at <= as_of, c.value))  # type: ignore[assignment]
        conditions += [c.seen, c.metrics >= metric] if of_metric else [c.seen]
    is_hit = or_(value != 0, and_(zeros == 1, value.is_not(None)))
    drawn = c.id % _TICKETS * _STEP % _TICKETS < tickets
    blobs = (hexadecimal(c[name]).label(name) for name in ("context", "barred"))
    wanted = c.id, c.at, c.arm, exact(value).label("value"), returned.label("returned"), *blobs
    return select(*wanted, c.lineup).where(*conditions, or_(drawn, is_hit, returned == 1))


def _observed(given: Subquery) -> Select[*tuple[Any, ...]]:
    (experiment, first, before), c = scalars(given), observations.c
    wanted = (
        c.at,
        c.arm,
        c.impressions,
        exact(c.value).label("value"),
        hexadecimal(c.context).label("context"),
    )
    within = c.experiment == experiment, c.at >= first, c.at < before, c.impressions > 0
    return select(*wanted).where(*within).order_by(c.at.desc()).limit(MOST_ROWS)


def _given(*names: str) -> list[Any]:
    return [column(name, BigInteger) for name in ("experiment", "first", "before", *names)]


SOURCES = (decisions, retained)
_ROWS = {
    source: lookup(
        _given("tickets", "zeros", "as_of", "metric"), partial(_rows, *source), pack=True
    )
    for source in ((decisions, False), (retained, False), (decisions, True))
}
_OBSERVED = lookup(_given(), _observed, pack=True)


def first_id_from(session: Session, table: Table, experiment: int, time: int) -> int:
    """Where the decisions made since this time begin. Ids rise with time, but run ahead of it."""

    def is_recent(id: int) -> bool:
        query = select(table.c.at).where(table.c.experiment == experiment, table.c.id >= id)
        at = session.execute(query.order_by(table.c.id).limit(1)).scalar()
        return at is None or bool(at >= time)

    return bisect_left(range(2**62), True, key=is_recent)


def read_page(
    session: Session, table: Table, wanted: Wanted, before: int, length: int
) -> tuple[Page, int | None]:
    """The sample of the `length` decisions before this id, and the id to go on from, if any."""
    kind, experiment = wanted.kind, wanted.experiment
    earlier = select(table.c.id).where(table.c.experiment == experiment, table.c.id < before)
    first = session.execute(
        earlier.order_by(table.c.id.desc()).offset(length - 1).limit(1)
    ).scalar()
    zero_is_hit = kind.counted(0.0) is not None  # and so a decision with no reward is no miss
    tickets = 0 if zero_is_hit else int(np.ceil(wanted.share_of_misses * _TICKETS))
    bounds = experiment, first or 0, before, tickets, int(zero_is_hit), wanted.as_of
    rows = session.fetch_packed(_ROWS[table, wanted.metric > 0], [(*bounds, wanted.metric)])
    columns = zip(*rows, strict=True) if rows else [()] * 8
    ids, at, arm, values, returned, contexts, barred, lineups = columns
    counted = [None if value is None else float(value) for value in values]
    if table is decisions:
        counted = [value and kind.counted(value) for value in counted]
        _add_returns(session, wanted, ids, returned, counted)
    outcome = np.array(counted, dtype=float)
    is_hit = ~np.isnan(outcome) if zero_is_hit else np.nan_to_num(outcome) != 0
    drawn = np.array(ids, dtype=np.int64) % _TICKETS * _STEP % _TICKETS < tickets
    weight = np.where(is_hit, 1, drawn * _TICKETS / max(tickets, 1))
    features, times = unpack_contexts(wanted.layouts, contexts), np.array([at, arm], dtype=np.int64)
    decoded = {text: unpack_barred(text) for text in set(barred)}
    sets = [decoded[text] for text in barred]
    return Page(times[0], times[1], np.nan_to_num(outcome), weight, features, sets, lineups), first


def _add_returns(
    session: Session,
    wanted: Wanted,
    ids: Sequence[int],
    returned: Sequence[int],
    counted: list[float | None],
) -> None:
    """A sticky visitor's first decision stands for all that they have earned."""
    rows = {(wanted.experiment, ids[row]): row for row in np.flatnonzero(returned).tolist()}
    returns = find_returns(session, rows)
    visits = {ref: [first, *returns[ref]] for ref, first in find_decisions(session, rows).items()}
    refs = ((each.experiment, each.id) for own in visits.values() for each in own)
    measured = find_measurements(session, refs) if wanted.metric else {}
    for ref, own in visits.items():
        holders = (
            measured.get((each.experiment, each.id, wanted.metric)) if wanted.metric else each
            for each in own
        )
        known = (each for each in holders if each and (each.rewarded_at or 0) <= wanted.as_of)
        counted[rows[ref]] = earned(wanted.kind, known)


def read_observed(session: Session, wanted: Wanted, first: int, before: int) -> Page:
    """The newest observations of that time, as rows for single impressions."""
    rows = session.fetch_packed(_OBSERVED, [(wanted.experiment, first, before)])
    at, arm, impressions, values, contexts = zip(*rows, strict=True) if rows else [()] * 5
    rewards = [wanted.kind.rewards_in(float(value)) for value in values]
    outcome = np.array([wanted.kind.counted(value) for value, _ in rewards], dtype=float)
    hits = np.array([times for _, times in rewards], dtype=float) * ~np.isnan(outcome)
    misses = wanted.kind.trials(np.array(impressions, dtype=float), hits) - hits
    hit_rows, hit_weight = _thinned(hits, MOST_ROWS - min(misses.sum(), MOST_ROWS // 2))
    miss_rows, miss_weight = _thinned(misses, MOST_ROWS - len(hit_rows))
    source, sizes = np.append(hit_rows, miss_rows), [len(hit_rows), len(miss_rows)]
    features = {n: c[source] for n, c in unpack_contexts(wanted.layouts, contexts).items()}
    outcome = np.append(outcome[hit_rows], np.zeros(len(miss_rows)))
    times, weight = (
        np.array([at, arm], dtype=np.int64)[:, source],
        np.repeat([hit_weight, miss_weight], sizes),
    )
    return Page(times[0], times[1], outcome, weight, features, [0] * len(source), [0] * len(source))


def _thinned(counts: Floats, most: float) -> tuple[Ints, float]:
    """Each row's index as often as it counts, thinned evenly to about `most`, and their weight."""
    share = min(1.0, most / max(counts.sum(), 1))
    copies = (counts * share + lottery(np.arange(len(counts))) * (share < 1)).astype(np.int64)
    return np.repeat(np.arange(len(counts)), copies), 1 / share
