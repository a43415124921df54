"""Reading an experiment's periods, and merging old ones."""

from collections.abc import Sequence
from dataclasses import astuple, fields, replace
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Select, Subquery, and_, func, select

from ...bandit.arrays import Floats
from ..engine.session import Session
from ..engine.statements import delete, insert, lookup, matching
from ..engine.transaction import Transaction
from ..tables import cells, merged, periods
from .counters import ADD_CELLS, Period


class Span(NamedTuple):
    start: int
    finish: int
    revision: int


class Pooling(NamedTuple):
    """Neighbouring periods that are to become one, and its merge corrections by (arm, field)."""

    experiment: int
    starts: Sequence[int]
    corrections: Floats


_FIELDS = list(cells.c["impressions", "hits", "total"])


def _pooled_cells(given: Subquery) -> Select[*tuple[Any, ...]]:
    sums = (func.sum(column).cast(column.type) for column in _FIELDS)
    same = and_(cells.c.experiment == given.c.experiment, cells.c.period == given.c.period)
    return select(cells.c.arm, *sums).join_from(given, cells, same).group_by(cells.c.arm)


_CELL_KEY = [cells.c.experiment, cells.c.period]
_SPANS = matching([periods.c.experiment], list(periods.c[*Span._fields]), pack=True)
_PERIODS = matching([periods.c.experiment], [periods.c[f.name] for f in fields(Period)])
_CELLS = matching(_CELL_KEY, [cells.c.period, cells.c.arm, *_FIELDS], pack=True)
_CORRECTIONS = matching(list(merged.primary_key), [merged.c.period, merged.c.kept])
_POOLED_CELLS = lookup(_CELL_KEY, _pooled_cells)
_DELETE_CELLS = delete(_CELL_KEY)
_DELETE_PERIODS = delete(list(periods.primary_key))
_DELETE_MERGED = delete(list(merged.primary_key))
_ADD_PERIOD = insert(periods, periods.c.keys())


def read_spans(session: Session, experiment: int) -> list[Span]:
    return sorted(map(Span._make, session.fetch_packed(_SPANS, [(experiment,)])))


def read_cells(
    session: Session, experiment: int, starts: Sequence[int], arms: int
) -> tuple[Floats, Floats]:
    """The cells and the merge corrections of these periods, for the first so many arms."""
    found, corrections = np.zeros((2, len(starts), arms, 3))
    keys = [(experiment, start) for start in starts]
    if rows := session.fetch_packed(_CELLS, keys):
        period, arm, *values = map(np.array, zip(*rows, strict=True))
        known = arm < arms
        found[np.searchsorted(starts, period[known]), arm[known]] = np.transpose(values)[known]
    for start, blob in session.fetch(_CORRECTIONS, keys):
        stored = np.frombuffer(blob, "<f8").reshape(-1, 3)[:arms]
        corrections[starts.index(start), : len(stored)] = stored
    return found, corrections


def merge(transaction: Transaction, poolings: list[Pooling]) -> list[bool]:
    return [_pool(transaction, *pooling) for pooling in poolings]


def _pool(
    transaction: Transaction, experiment: int, starts: Sequence[int], corrections: Floats
) -> bool:
    """Pool the periods `starts` into the first, unless another worker has rearranged them."""
    first, keys = starts[0], [(experiment, start) for start in starts]
    stored = starmap(Period, sorted(transaction.fetch(_PERIODS, [(experiment,)])))
    found = [period for period in stored if first <= period.start <= starts[-1]]
    if [period.start for period in found] != list(starts):
        return False
    later, whole = transaction.fetch(_POOLED_CELLS, keys[1:]), replace(found[-1], start=first)
    transaction.write(ADD_CELLS, [(experiment, first, *cell) for cell in later])
    transaction.write(_DELETE_CELLS, keys[1:])
    transaction.write(_DELETE_PERIODS, keys)
    transaction.write(_ADD_PERIOD, [(experiment, *astuple(whole), transaction.revision)])
    transaction.write(_DELETE_MERGED, keys)
    blob = corrections.astype("<f8").tobytes()
    transaction.execute(merged.insert(), {"experiment": experiment, "period": first, "kept": blob})
    return True
