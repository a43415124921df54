"""Reading an experiment's periods, and merging old ones."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, Select, Subquery, and_, column, func, select

from ...bandit.analysis.finality import LateCells
from ...bandit.arrays import Floats, Ints
from ...bandit.subset import Subset
from ..engine.session import Session
from ..engine.statements import delete, insert, lookup, matching
from ..engine.transaction import Transaction
from ..tables import cells, late_cells, merged, parts, periods
from .counters import ADD_CELLS, IS_MERGED


class Span(NamedTuple):
    start: int
    finish: int
    revision: int
    # If it is merged: its revision and its hits when its corrections were worked out.
    corrected_revision: int | None
    corrected_hits: int | None


class Corrections(NamedTuple):
    """For the period that is made of these neighbouring `spans`, as they stood when read."""

    experiment: int
    spans: Sequence[Span]
    hits: int
    arms: Subset
    values: Floats  # (arms, 3)


# Corrections for only some arms start with this infinity, and then give each arm's position too.
_SOME_ARMS = np.array(np.inf, "<f8").tobytes()
_FIELDS = ("impressions", "hits", "total")
_CELL_KEY = [cells.c.experiment, cells.c.period]


def _spans(given: Subquery) -> Select[*tuple[Any, ...]]:
    corrected = merged.c.revision.label("corrected_revision"), merged.c.hits
    query = select(*periods.c["start", "finish", "revision"], *corrected)
    own = periods.c.experiment == given.c.experiment
    return query.join_from(given, periods, own).outerjoin(merged, IS_MERGED)


def _pooled_cells(given: Subquery) -> Select[*tuple[Any, ...]]:
    sums = (func.sum(field).cast(field.type) for field in cells.c[*_FIELDS])
    same = and_(cells.c.experiment == given.c.experiment, cells.c.period == given.c.period)
    return select(cells.c.arm, *sums).join_from(given, cells, same).group_by(cells.c.arm)


def _cells_of_arms(given: Subquery) -> Select[*tuple[Any, ...]]:
    same = and_(cells.c.experiment == given.c.experiment, cells.c.period == given.c.period)
    wanted = and_(same, cells.c.arm.between(given.c.low, given.c.high))
    return select(*cells.c["period", "arm", *_FIELDS]).join_from(given, cells, wanted)


def _sizes(given: Subquery) -> Select[*tuple[Any, ...]]:
    query = select(cells.c.period, func.sum(cells.c.impressions).label("size"))
    own = cells.c.experiment == given.c.experiment
    return query.join_from(given, cells, own).group_by(cells.c.period)


def _parts_between(given: Subquery) -> Select[*tuple[Any, ...]]:
    between = parts.c.period.between(given.c.start, given.c.finish)
    own = and_(parts.c.experiment == given.c.experiment, between)
    return select(*parts.c["period", "arm", *_FIELDS]).join_from(given, parts, own)


def _part_starts(given: Subquery) -> Select[*tuple[Any, ...]]:
    return _parts_between(given).with_only_columns(parts.c.period).distinct()


_RANGE = [column(name, BigInteger) for name in ("experiment", "start", "finish")]
_SPANS = lookup([periods.c.experiment], _spans, pack=True)
_ARM_RANGE = [column(name, BigInteger) for name in ("low", "high")]
_CELLS = lookup([*_CELL_KEY, *_ARM_RANGE], _cells_of_arms, pack=True)
_SIZES = lookup([cells.c.experiment], _sizes, pack=True)
_ARMS_IN = matching(_CELL_KEY, [cells.c.arm], pack=True)
_PARTS, _PART_STARTS = (
    lookup(_RANGE, build, pack=True) for build in (_parts_between, _part_starts)
)
_CORRECTIONS = matching(list(merged.primary_key), list(merged.c["period", "corrections"]))
_LATE = matching(
    [late_cells.c.experiment], list(late_cells.c["at", "period", "arm", *_FIELDS]), pack=True
)
_PROGRESS = matching(list(periods.primary_key), list(periods.c["made", "closes_at"]))
_POOLED_CELLS = lookup(_CELL_KEY, _pooled_cells)
_DELETE_CELLS = delete(_CELL_KEY)
_DELETE_PERIODS = delete(list(periods.primary_key))
_DELETE_MERGED = delete(list(merged.primary_key))
_ADD_PERIOD = insert(periods, periods.c.keys())


def read_spans(session: Session, experiment: int) -> list[Span]:
    return sorted(starmap(Span, session.fetch_packed(_SPANS, [(experiment,)])))


def read_sizes(session: Session, experiment: int) -> dict[int, int]:
    """The impressions of each period that has any, by its start."""
    return dict(map(tuple, session.fetch_packed(_SIZES, [(experiment,)])))


def read_arms_in(session: Session, experiment: int, starts: Sequence[int]) -> Ints:
    """Those that have a cell in any of these periods, with repeats."""
    found = session.fetch_packed(_ARMS_IN, [(experiment, start) for start in starts])
    return np.array(found, np.int64).reshape(-1)


def read_cells(
    session: Session, experiment: int, starts: Sequence[int], arms: Subset
) -> tuple[Floats, Floats]:
    """The cells and the merge corrections of these periods.

    A correction is NaN if it has yet to be worked out for that arm.
    """
    keys, runs = [(experiment, start) for start in starts], arms.runs()
    wanted = [(*key, *run) for key in keys for run in runs]
    found = as_cells(session.fetch_packed(_CELLS, wanted), starts, arms)
    corrections = np.zeros_like(found)
    for start, blob in session.fetch(_CORRECTIONS, keys):
        corrections[starts.index(start)] = _unpacked(blob, arms)
    corrections[np.isnan(corrections) & ~found.any(axis=-1, keepdims=True)] = 0
    return found, corrections


def _packed(values: Floats, arms: Subset) -> bytes:
    if arms.is_whole:
        return values.astype("<f8").tobytes()
    return _SOME_ARMS + np.column_stack([arms.positions, values]).astype("<f8").tobytes()


def _unpacked(blob: bytes, arms: Subset) -> Floats:
    if blob.startswith(_SOME_ARMS):
        rows = np.frombuffer(blob, "<f8", offset=len(_SOME_ARMS)).reshape(-1, 4)
        places, stored, others = arms.places(rows[:, 0].astype(np.int64)), rows[:, 1:], np.nan
    else:
        stored = np.frombuffer(blob, "<f8").reshape(-1, 3)
        places, others = arms.places(np.arange(len(stored))), 0
    values = np.full((len(arms), 3), others, dtype=float)
    values[places[places >= 0]] = stored[places >= 0]
    return values


def read_parts(
    session: Session,
    experiment: int,
    span: Span | tuple[int, int],
    arms: Subset,
    at_once: int,
    less: LateCells | None = None,
) -> Iterator[Floats]:
    """The cells of the periods that a merged one was made of, so many periods at a time."""
    found = session.fetch_packed(_PART_STARTS, [(experiment, *span[:2])])
    starts = sorted(start for (start,) in found)
    for some in (starts[i : i + at_once] for i in range(0, len(starts), at_once)):
        own = as_cells(session.fetch_packed(_PARTS, [(experiment, some[0], some[-1])]), some, arms)
        yield less.take(np.isin(less.periods, some)).taken_from(own, some) if less else own


def as_cells(rows: list[list[Any]], starts: Sequence[int], arms: Subset) -> Floats:
    """From rows of a period, an arm and three numbers."""
    found = np.zeros((len(starts), len(arms), 3))
    if rows:
        period, arm, *values = map(np.array, zip(*rows, strict=True))
        place = arms.places(arm)
        known = place >= 0
        found[np.searchsorted(starts, period[known]), place[known]] = np.transpose(values)[known]
    return found


def read_late_cells(session: Session, experiment: int, arms: Subset) -> LateCells:
    rows = np.reshape(np.array(session.fetch_packed(_LATE, [(experiment,)]), float), (-1, 6))
    keys: Ints = rows[:, :3].astype(np.int64)
    at, period, arm = keys.T
    place = arms.places(arm)
    known = place >= 0
    return LateCells(at[known], period[known], place[known], rows[known, 3:])


def save_corrections(transaction: Transaction, wanted: list[Corrections]) -> list[bool]:
    """Each set of spans becomes one period, unless another worker has rearranged them."""
    return [_save(transaction, each) for each in wanted]


def _save(transaction: Transaction, corrections: Corrections) -> bool:
    experiment, seen = corrections.experiment, corrections.spans
    first, last = seen[0].start, seen[-1].start
    stored = [span for span in read_spans(transaction, experiment) if first <= span.start <= last]
    if [(s.start, s.corrected_revision) for s in stored] != [
        (s.start, s.corrected_revision) for s in seen
    ]:
        return False
    revision = seen[0].revision
    if len(seen) > 1:
        _pool(transaction, experiment, stored)
        revision = transaction.revision if stored == list(seen) else 0  # or a reward came between
    transaction.write(_DELETE_MERGED, [(experiment, span.start) for span in seen])
    row = {
        "experiment": experiment,
        "period": first,
        "revision": revision,
        "hits": corrections.hits,
    }
    blob = _packed(corrections.values, corrections.arms)
    transaction.execute(merged.insert(), row | {"corrections": blob})
    return True


def _pool(transaction: Transaction, experiment: int, spans: list[Span]) -> None:
    keys = [(experiment, span.start) for span in spans]
    unmerged = [span.start for span in spans if span.corrected_revision is None]
    to_keep = select(cells).where(cells.c.experiment == experiment, cells.c.period.in_(unmerged))
    transaction.execute(parts.insert().from_select(cells.c.keys(), to_keep))
    later, [progress] = (
        transaction.fetch(_POOLED_CELLS, keys[1:]),
        transaction.fetch(_PROGRESS, keys[-1:]),
    )
    transaction.write(ADD_CELLS, [(*keys[0], *cell) for cell in later])
    transaction.write(_DELETE_CELLS, keys[1:])
    transaction.write(_DELETE_PERIODS, keys)
    transaction.write(_ADD_PERIOD, [(*keys[0], spans[-1].finish, *progress, transaction.revision)])
