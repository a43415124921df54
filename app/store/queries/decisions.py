"""The log: decisions, and the events that reward them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

from sqlalchemy import Select, Subquery, and_, case, func, select

from ..engine.session import Rows, Session
from ..engine.statements import insert, lookup, matching, update
from ..tables import decisions, events

Ref = tuple[int, int]  # experiment and decision


@dataclass(slots=True, eq=False)
class Decision:
    experiment: int
    id: int
    arm: int
    seen: int
    period: int
    at: int
    renewed_at: int | None = None
    rewarded_at: int | None = None
    value: float | None = None
    first_value: float | None = None
    corrected_at: int | None = None

    def window_closes(self, window: int) -> int:
        return (self.renewed_at or self.at) + window


@dataclass(slots=True, eq=False)
class Event:
    experiment: int
    key: str
    decision: int
    value: float | None = None
    first_value: float | None = None
    corrected_at: int | None = None


_DECISION = [decisions.c[field.name] for field in fields(Decision)]
_CHANGING = ["seen", "renewed_at", "rewarded_at", "value", "first_value", "corrected_at"]
_EVENT = [field.name for field in fields(Event)]


def _latest(given: Subquery) -> Select[*tuple[Any, ...]]:
    own = decisions.alias()
    latest = (
        select(own.c.id)
        .where(own.c.experiment == given.c.experiment, own.c.visitor == given.c.visitor)
        .where(own.c.at <= given.c.at)
        .order_by(own.c.at.desc(), own.c.id.desc())
        .limit(1)
        .scalar_subquery()
    )
    found = and_(decisions.c.experiment == given.c.experiment, decisions.c.id == latest)
    return select(given.c.visitor, given.c.at, *_DECISION).join_from(given, decisions, found)


_NEW = ["experiment", "id", "arm", "seen", "period", "at"]
_ADD_ANONYMOUS, _ADD_VISITS = insert(decisions, _NEW), insert(decisions, [*_NEW, "visitor"])
_BY_ID = matching([decisions.c.experiment, decisions.c.id], _DECISION)
_BY_VISITOR = lookup([decisions.c.experiment, decisions.c.visitor, decisions.c.at], _latest)
_SAVE_DECISIONS = update(decisions, _CHANGING)
_SAVE_DRY_RUN = insert(decisions, [column.name for column in _DECISION], replace=_CHANGING)
_BY_KEY = matching([events.c.experiment, events.c.key], list(events.c))
_BY_DECISION = matching([events.c.experiment, events.c.decision], list(events.c))
_SAVE_EVENTS = insert(events, _EVENT, replace=_EVENT[3:])


def add_decisions(session: Session, anonymous: Rows, visits: Rows) -> None:
    """Apart, because SQLite's driver takes as long over one null as over the rest of a row."""
    session.write(_ADD_ANONYMOUS, anonymous)
    session.write(_ADD_VISITS, visits)


def find_decisions(session: Session, refs: Iterable[Ref]) -> dict[Ref, Decision]:
    return {(row[0], row[1]): Decision(*row) for row in session.fetch(_BY_ID, list(refs))}


def find_latest_decisions(
    session: Session, wanted: Iterable[tuple[int, int, int]]
) -> dict[tuple[int, int, int], Decision]:
    """For each (experiment, visitor, time), that visitor's last decision up to then."""
    rows = session.fetch(_BY_VISITOR, list(wanted))
    return {(row[2], row[0], row[1]): Decision(*row[2:]) for row in rows}


def save_decisions(session: Session, changed: Iterable[Decision]) -> None:
    session.write(_SAVE_DECISIONS, list(map(attrgetter("experiment", "id", *_CHANGING), changed)))


def save_dry_run(dry_run: Session, changed: Iterable[Decision]) -> None:
    dry_run.write(_SAVE_DRY_RUN, list(map(attrgetter(*(c.name for c in _DECISION)), changed)))


def last_decision(session: Session, experiment: int) -> int:
    query = select(func.max(decisions.c.id)).where(decisions.c.experiment == experiment)
    return session.execute(query).scalar() or 0


def page_of_decisions(
    session: Session, experiment: int, after: int, last: int, size: int
) -> list[list[Any]]:
    """Rows of id, arm, at, seen, value (perhaps as text), rewarded_at and visitor, by id."""
    c = decisions.c
    # Quoting keeps the digits that SQLite's JSON would round away.
    value = case((c.value.is_not(None), func.quote(c.value))) if session.sqlite else c.value
    query = select(c.id, c.arm, c.at, c.seen, value.label("value"), c.rewarded_at, c.visitor)
    query = query.where(c.experiment == experiment, c.id > after, c.id <= last)
    return sorted(session.fetch_packed(query.order_by(c.id).limit(size)))


def find_events(
    session: Session, keys: Sequence[tuple[int, str]] = (), of_decisions: Sequence[Ref] = ()
) -> dict[tuple[int, str], Event]:
    rows = session.fetch(_BY_KEY, keys) + session.fetch(_BY_DECISION, of_decisions)
    return {(row[0], row[1]): Event(*row) for row in rows}


def save_events(session: Session, changed: Iterable[Event]) -> None:
    session.write(_SAVE_EVENTS, list(map(attrgetter(*_EVENT), changed)))
