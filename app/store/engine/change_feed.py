"""The change feed: what was written since a revision, as absolute values for a worker."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Table, select

from .. import tables
from .session import Session
from .statements import Statement, lookup


class Updates(NamedTuple):
    revision: int
    counters: Sequence[tuple[Any, ...]] = ()
    experiments: Sequence[tuple[Any, ...]] = ()
    arms: Sequence[tuple[Any, ...]] = ()
    keys: Sequence[tuple[Any, ...]] = ()
    grown: Collection[int] = ()  # experiments in which this worker has just opened a period


def _changed(table: Table) -> Statement:
    wanted = [column for column in table.c if column.name != "revision"]
    return lookup(
        [table.c.revision],
        lambda given: select(*wanted).where(table.c.revision > select(given).scalar_subquery()),
    )


COUNTERS = _changed(tables.counters)
DEFINITIONS = [_changed(tables.experiments), _changed(tables.arms), _changed(tables.keys)]


def read_updates(session: Session, since: int, revision: int, edited: int) -> Updates:
    """`revision` and `edited` are the head's, in the session's snapshot."""
    if revision == since:
        return Updates(revision)
    counters = session.fetch(COUNTERS, [(since,)])
    if edited <= since:
        return Updates(revision, counters)
    experiments, arms, keys = (session.fetch(query, [(since,)]) for query in DEFINITIONS)
    return Updates(revision, counters, experiments, arms, keys)


def poll(session: Session, since: int) -> Updates:
    session.begin_reading()
    revision, edited = session.execute(select(tables.head.c.revision, tables.head.c.edited)).one()
    updates = read_updates(session, since, revision, edited)
    session.end_reading()
    return updates


def read_secret(session: Session) -> bytes:
    secret: bytes = session.execute(select(tables.head.c.secret)).scalar_one()
    return secret
