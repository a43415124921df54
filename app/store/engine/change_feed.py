"""The change feed: what was written since a revision, as absolute values for a worker."""

from collections.abc import Callable, Collection, Sequence
from itertools import starmap
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Select, Subquery, Table, select

from .. import tables
from ..rows import ARM_COLUMNS, COUNTER_COLUMNS, Arm, CounterRow, ExperimentRow, KeyRow
from .session import Session
from .statements import Statement, lookup
from .transaction import REMEMBERED

T = TypeVar("T")


class Updates(NamedTuple):
    revision: int
    counters: Sequence[CounterRow] = ()
    experiments: Sequence[ExperimentRow] = ()
    arms: Sequence[Arm] = ()
    keys: Sequence[KeyRow] = ()
    models: Sequence[tuple[int, int]] = ()  # an experiment, and its contextual model's revision
    # All experiments that still exist, for a worker so far behind that tombstones may have gone.
    existing: Collection[int] | None = None
    grown: Collection[int] = ()  # experiments in which this worker has just opened a period


def _changed(table: Table, names: Sequence[str]) -> Statement:
    def build(given: Subquery) -> Select[*tuple[Any, ...]]:
        return select(*table.c[*names]).where(table.c.revision > select(given).scalar_subquery())

    return lookup([table.c.revision], build)


_COUNTERS = _changed(tables.counters, COUNTER_COLUMNS)
_EXPERIMENTS = _changed(tables.experiments, ExperimentRow._fields)
_ARMS = _changed(tables.arms, ARM_COLUMNS)
_KEYS = _changed(tables.keys, KeyRow._fields)
_MODELS = _changed(tables.models, ["experiment", "revision"])
_EXISTING = select(tables.experiments.c.id).where(tables.experiments.c.name.is_not(None))


def read_updates(session: Session, since: int, revision: int, edited: int) -> Updates:
    """`revision` and `edited` are the head's, in the session's snapshot."""

    def read(statement: Statement, decode: Callable[..., T]) -> list[T]:
        return list(starmap(decode, session.fetch(statement, [(since,)])))

    if revision == since:
        return Updates(revision)
    counters = read(_COUNTERS, CounterRow.decode)
    if edited <= since:
        return Updates(revision, counters)
    experiments, arms = read(_EXPERIMENTS, ExperimentRow.decode), read(_ARMS, Arm.decode)
    models = session.fetch(_MODELS, [(since,)])
    updates = Updates(revision, counters, experiments, arms, read(_KEYS, KeyRow), models)
    if since < 0 or revision - since < REMEMBERED:
        return updates
    return updates._replace(existing=set(session.execute(_EXISTING).scalars()))


def poll(session: Session, since: int) -> Updates:
    session.begin_reading()
    revision, edited = session.execute(select(tables.head.c.revision, tables.head.c.edited)).one()
    updates = read_updates(session, since, revision, edited)
    session.end_reading()
    return updates


def read_secret(session: Session) -> bytes:
    secret: bytes = session.execute(select(tables.head.c.secret)).scalar_one()
    return secret
