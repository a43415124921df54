"""Reading an experiment's periods, and merging old ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Select, Subquery, and_, func, select

from ..engine.session import Rows, Session
from ..engine.statements import Statement, delete, insert, lookup, matching
from ..engine.transaction import Transaction
from ..tables import cells, merged, periods
from .counters import ADD_CELLS


class Span(NamedTuple):
    start: int
    finish: int
    revision: int


class Pooling(NamedTuple):
    """Neighbouring periods that are to become one, and what it must keep of them."""

    experiment: int
    starts: Sequence[int]
    kept: bytes


def _pooled_cells(given: Subquery) -> Select[*tuple[Any, ...]]:
    sums = (func.sum(column).cast(column.type) for column in list(cells.c)[3:])
    same = and_(cells.c.experiment == given.c.experiment, cells.c.period == given.c.period)
    return select(cells.c.arm, *sums).join_from(given, cells, same).group_by(cells.c.arm)


_CELL_KEY = [cells.c.experiment, cells.c.period]
_SPANS = matching([periods.c.experiment], [periods.c[name] for name in Span._fields], pack=True)
_PERIODS = matching([periods.c.experiment], list(periods.c)[1:-1])
_CELLS = matching(_CELL_KEY, list(cells.c)[1:], pack=True)
_KEPT = matching(list(merged.primary_key), [merged.c.period, merged.c.kept])
_POOLED_CELLS = lookup(_CELL_KEY, _pooled_cells)
_DELETE_CELLS = delete(_CELL_KEY)
_DELETE_PERIODS = delete(list(periods.primary_key))
_DELETE_KEPT = delete(list(merged.primary_key))
_ADD_PERIOD = insert(periods, periods.c.keys())
_ADD_KEPT = merged.insert()


def _unpacked(session: Session, statement: Statement, rows: Rows) -> list[list[Any]]:
    [(text,)] = session.fetch(statement, rows)
    found: list[list[Any]] = from_json(text)
    return found


def read_spans(session: Session, experiment: int) -> list[Span]:
    return sorted(map(Span._make, _unpacked(session, _SPANS, [(experiment,)])))


def read_cells(session: Session, experiment: int, starts: Sequence[int]) -> list[list[Any]]:
    """Rows of period, arm, impressions, hits and total."""
    return _unpacked(session, _CELLS, [(experiment, start) for start in starts])


def read_kept(session: Session, experiment: int, starts: Sequence[int]) -> dict[int, bytes]:
    return dict(session.fetch(_KEPT, [(experiment, start) for start in starts]))


def merge(transaction: Transaction, poolings: list[Pooling]) -> list[bool]:
    return [_pool(transaction, *pooling) for pooling in poolings]


def _pool(transaction: Transaction, experiment: int, starts: Sequence[int], kept: bytes) -> bool:
    """Pool the periods `starts` into the first, unless another worker has rearranged them."""
    first, keys = starts[0], [(experiment, start) for start in starts]
    found = sorted(
        p for p in transaction.fetch(_PERIODS, [(experiment,)]) if first <= p[0] <= starts[-1]
    )
    if [period[0] for period in found] != list(starts):
        return False
    later = transaction.fetch(_POOLED_CELLS, keys[1:])
    transaction.write(ADD_CELLS, [(experiment, first, *cell) for cell in later])
    transaction.write(_DELETE_CELLS, keys[1:])
    transaction.write(_DELETE_PERIODS, keys)
    transaction.write(_ADD_PERIOD, [(experiment, first, *found[-1][1:], transaction.revision)])
    transaction.write(_DELETE_KEPT, keys)
    transaction.execute(_ADD_KEPT, {"experiment": experiment, "period": first, "kept": kept})
    return True
