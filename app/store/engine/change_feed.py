"""The change feed: what was written since a revision, as absolute values for a worker."""

import marshal
import zlib
from collections.abc import Callable, Collection, Sequence
from itertools import starmap
from sys import intern
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Select, Subquery, Table, select

from .. import tables
from ..rows import (
    ARM_COLUMNS,
    COUNTER_COLUMNS,
    Arm,
    CounterRow,
    ExperimentRow,
    ExperimentStatus,
    KeyRow,
)
from .session import Rows, Session
from .statements import Statement, lookup, matching
from .transaction import REMEMBERED


class Updates(NamedTuple):
    revision: int
    counters: Sequence[CounterRow] = ()
    experiments: Sequence[ExperimentRow] = ()
    arms: Sequence[Arm] = ()
    keys: Sequence[KeyRow] = ()
    models: Sequence[tuple[int, int]] = ()  # an experiment, and its contextual model's revision
    # All experiments that still exist, for a worker so far behind that tombstones may have gone.
    existing: Collection[int] | None = None
    packed: Sequence[Packed] = ()  # at the start, the concluded experiments come only as these
    grown: Collection[int] = ()  # experiments in which this worker has just opened a period

    def touched(self) -> set[int]:
        """The experiments that it has anything of."""
        ids = {row[0] for rows in (self.counters, self.experiments, self.models) for row in rows}
        return ids.union(arm.experiment for arm in self.arms)


class Packed(NamedTuple):
    """All of an experiment's rows, in a tenth of the memory that they take in use."""

    id: int
    name: str
    created_at: int
    origins: tuple[str, ...]
    rows: bytes

    def unpack(self) -> Updates:
        return _decoded(0, *marshal.loads(zlib.decompress(self.rows)))


def _changed(table: Table, names: Sequence[str]) -> Statement:
    def build(given: Subquery) -> Select[*tuple[Any, ...]]:
        return select(*table.c[*names]).where(table.c.revision > select(given).scalar_subquery())

    return lookup([table.c.revision], build)


_COUNTERS = _changed(tables.counters, COUNTER_COLUMNS)
_EXPERIMENTS = _changed(tables.experiments, ExperimentRow._fields)
_ARMS = _changed(tables.arms, ARM_COLUMNS)
_KEYS = _changed(tables.keys, KeyRow._fields)
_MODELS = _changed(tables.models, ["experiment", "revision"])
_OF_EXPERIMENTS = [
    matching([key], list(key.table.c[*names]))
    for key, names in (
        (tables.counters.c.experiment, COUNTER_COLUMNS),
        (tables.experiments.c.id, ExperimentRow._fields),
        (tables.arms.c.experiment, ARM_COLUMNS),
        (tables.models.c.experiment, ["experiment", "revision"]),
    )
]
PACKED_AT_ONCE = 200
_EXISTING = select(tables.experiments.c.id).where(tables.experiments.c.name.is_not(None))


def read_updates(session: Session, since: int, revision: int, edited: int) -> Updates:
    """`revision` and `edited` are the head's, in the session's snapshot."""

    def read[T](statement: Statement, decode: Callable[..., T]) -> list[T]:
        return list(starmap(decode, session.fetch(statement, [(since,)])))

    if revision == since:
        return Updates(revision)
    if since < 0:
        return _everything(session, revision)._replace(keys=read(_KEYS, KeyRow))
    counters = read(_COUNTERS, CounterRow.decode)
    if edited <= since:
        return Updates(revision, counters)
    experiments, arms = read(_EXPERIMENTS, ExperimentRow.decode), read(_ARMS, Arm.decode)
    models = session.fetch(_MODELS, [(since,)])
    updates = Updates(revision, counters, experiments, arms, read(_KEYS, KeyRow), models)
    if revision - since < REMEMBERED:
        return updates
    return updates._replace(existing=set(session.execute(_EXISTING).scalars()))


def _everything(session: Session, revision: int) -> Updates:
    rows = session.execute(select(*tables.experiments.c["id", "status"])).all()
    concluded = {id for id, status in rows if status and ExperimentStatus.decode(status).conclusion}
    others = [(id,) for id, _ in rows if id not in concluded]
    updates = _decoded(revision, *(session.fetch(each, others) for each in _OF_EXPERIMENTS))
    return updates._replace(packed=read_packed(session, sorted(concluded)))


def _decoded(revision: int, counters: Rows, experiments: Rows, arms: Rows, models: Any) -> Updates:
    return Updates(
        revision,
        list(starmap(CounterRow.decode, counters)),
        list(starmap(ExperimentRow.decode, experiments)),
        list(starmap(Arm.decode, arms)),
        models=models,
    )


def read_packed(session: Session, ids: Sequence[int]) -> list[Packed]:
    packed = []
    for i in range(0, len(ids), PACKED_AT_ONCE):
        own: dict[int, list[list[Any]]] = {
            id: [[], [], [], []] for id in ids[i : i + PACKED_AT_ONCE]
        }
        for place, statement in enumerate(_OF_EXPERIMENTS):
            for row in session.fetch(statement, [(id,) for id in own]):
                own[row[0]][place].append(row)
        for rows in own.values():
            for id, name, settings, created_at, *_ in (row for row in rows[1] if row[1]):
                origins = tuple(map(intern, from_json(settings)["origins"]))
                data = zlib.compress(marshal.dumps(rows), 1, wbits=10)
                packed.append(Packed(id, name, created_at, origins, data))
    return packed


def poll(session: Session, since: int) -> Updates:
    session.begin_reading()
    revision, edited = session.execute(select(tables.head.c.revision, tables.head.c.edited)).one()
    updates = read_updates(session, since, revision, edited)
    session.end_reading()
    return updates


def read_secret(session: Session) -> bytes:
    secret: bytes = session.execute(select(tables.head.c.secret)).scalar_one()
    return secret
