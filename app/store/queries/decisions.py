"""The log: decisions, and the events that reward them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from itertools import starmap
from operator import attrgetter
from string import digits
from typing import Any

from sqlalchemy import ScalarSelect, Select, Subquery, and_, select

from ...bandit.model import Kind
from ..engine.session import Rows, Session
from ..engine.statements import Statement, delete, insert, lookup, matching, update
from ..tables import decisions, events
from .metrics import Measurement

Ref = tuple[int, int]  # experiment and decision
VisitorRef = tuple[int, int, int]  # experiment, visitor's hash, and a time or an arm


@dataclass(slots=True, eq=False)
class Decision:
    experiment: int
    id: int
    arm: int
    seen: int
    period: int
    at: int
    visitor: int | None = None
    cohort: int | None = None
    metrics: int | None = None
    renewed_at: int | None = None
    rewarded_at: int | None = None
    value: float | None = None
    first_value: float | None = None
    corrected_at: int | None = None
    first: int | None = None
    left_at: int | None = None
    rewards: int | None = None

    @property
    def last_served(self) -> int:
        return self.renewed_at or self.at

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

    @property
    def metric(self) -> int:
        return int(self.key[: -len(self.name)] or 0)

    @property
    def name(self) -> str:
        """The key, less the metric's number in front."""
        return self.key.lstrip(digits)

    @property
    def was_ignored(self) -> bool:
        return self.value is None and self.first_value is not None


_DECISION = [decisions.c[field.name] for field in fields(Decision)]
_CHANGING = ["seen", "renewed_at", "rewarded_at", "value", "first_value", "corrected_at"]
_EVENT = [field.name for field in fields(Event)]


def _latest_id(given: Subquery) -> ScalarSelect[Any]:
    own = decisions.alias()
    return (
        select(own.c.id)
        .where(own.c.experiment == given.c.experiment, own.c.visitor == given.c.visitor)
        .where(own.c.arm == given.c.arm if "arm" in given.c else own.c.at <= given.c.at)
        .order_by(own.c.at.desc(), own.c.id.desc())
        .limit(1)
        .scalar_subquery()
    )


def _latest(given: Subquery) -> Select[*tuple[Any, ...]]:
    found = and_(decisions.c.experiment == given.c.experiment, decisions.c.id == _latest_id(given))
    _, visitor, bound = given.c
    return select(visitor.label("wanted"), bound, *_DECISION).join_from(given, decisions, found)


_AS_MADE = [column.name for column in _DECISION].index("renewed_at")
_UNTOUCHED = matching(
    list(decisions.primary_key),
    _DECISION[:_AS_MADE],
    *(column.is_(None) for column in _DECISION[_AS_MADE:]),
    pack=True,
)
_BY_ID = matching([decisions.c.experiment, decisions.c.id], _DECISION)
_VISITOR_AT = list(decisions.c["experiment", "visitor", "at"])
_BY_VISITOR = lookup(_VISITOR_AT, _latest)
_ID_BY_VISITOR = lookup(_VISITOR_AT, lambda given: select(*given.c, _latest_id(given)))
_BY_VISITOR_ON_ARM = lookup(list(decisions.c["experiment", "visitor", "arm"]), _latest)
_RETURNS = matching([decisions.c.experiment, decisions.c.first], _DECISION)
_SAVE_LEFT_AT, _SAVE_REWARDS = (update(decisions, [name]) for name in ("left_at", "rewards"))
_SAVE_REWARDED = update(decisions, ["seen", "rewarded_at", "value"], often_alike=True)
_DELETE = delete(list(decisions.primary_key))
_SAVE_DECISIONS = update(decisions, _CHANGING)
_SAVE_DRY_RUN = insert(
    decisions, [column.name for column in _DECISION], replace=[*_CHANGING, "rewards"]
)
_BY_KEY = matching([events.c.experiment, events.c.key], list(events.c))
_BY_DECISION = matching([events.c.experiment, events.c.decision], list(events.c))
_SAVE_AMOUNTS = insert(events, _EVENT[:4], replace=["value", "first_value"])
_SAVE_EVENTS = insert(events, _EVENT, replace=["value", "first_value", "corrected_at"])


def event_key(metric: int, name: str) -> str:
    """So that one id can stand for a reward and for each metric. No name starts with a digit."""
    return f"{metric}{name}" if metric else name


def add_decisions(session: Session, rows: Mapping[tuple[str, ...], Rows]) -> None:
    """Rows by the columns that they have besides the usual ones.

    They go apart because SQLite's driver takes as long over one null as over the rest of a row.
    """
    for more, some in rows.items():
        session.write(_adding(more), some)


@cache
def _adding(more: tuple[str, ...]) -> Statement:
    return insert(decisions, ["experiment", "id", "arm", "seen", "period", "at", *more])


def find_decisions(session: Session, refs: Iterable[Ref]) -> dict[Ref, Decision]:
    """Most are as they were made, and are read apart to spare the driver their nulls."""
    wanted = list(refs)
    found = {
        (d.experiment, d.id): d for d in starmap(Decision, session.fetch_packed(_UNTOUCHED, wanted))
    }
    if len(found) < len(wanted):
        others = session.fetch(_BY_ID, [ref for ref in wanted if ref not in found])
        found.update((row[:2], Decision(*row)) for row in others)
    return found


def find_latest_decisions(
    session: Session, wanted: Iterable[VisitorRef]
) -> dict[VisitorRef, Decision]:
    """For each (experiment, visitor, time), that visitor's last decision up to then."""
    return _by_visitor(session, _BY_VISITOR, wanted)


def find_latest_ids(session: Session, wanted: Iterable[VisitorRef]) -> dict[VisitorRef, int | None]:
    """The same, from the index alone."""
    return {tuple(row[:3]): row[3] for row in session.fetch(_ID_BY_VISITOR, sorted(wanted))}


def find_latest_on_arms(
    session: Session, wanted: Iterable[VisitorRef]
) -> dict[VisitorRef, Decision]:
    """For each (experiment, visitor, arm), that visitor's last decision on that arm."""
    return _by_visitor(session, _BY_VISITOR_ON_ARM, wanted)


def _by_visitor(
    session: Session, statement: Statement, wanted: Iterable[VisitorRef]
) -> dict[VisitorRef, Decision]:
    return {
        (experiment, visitor, bound): Decision(experiment, *rest)
        for visitor, bound, experiment, *rest in session.fetch(statement, list(wanted))
    }


def find_returns(session: Session, firsts: Iterable[Ref]) -> dict[Ref, list[Decision]]:
    """The later decisions of the sticky visitors who began with these."""
    returns = defaultdict(list)
    for later in starmap(Decision, session.fetch(_RETURNS, list(firsts))):
        returns[later.experiment, later.first or 0].append(later)
    return returns


def earned(kind: Kind, of_one_visitor: Iterable[Decision | Measurement]) -> float | None:
    """What a sticky visitor's decisions on an arm count as together, or None if it is no hit."""
    counted = ((kind.counted(each.value), each.rewards or 1) for each in of_one_visitor)
    hits = [(value, weight) for value, weight in counted if value is not None]
    return kind.combined(*zip(*hits, strict=True)) if hits else None


def save_decisions(session: Session, changed: Collection[Decision]) -> None:
    """Most have only had a reward, and go apart to spare the driver their nulls."""
    rewarded, others = [], []
    for d in changed:
        if d.renewed_at is None and d.corrected_at is None and not d.rewards:
            rewarded.append((d.experiment, d.id, d.seen, d.rewarded_at, d.value))
        else:
            others.append(d)
    session.write(_SAVE_REWARDED, rewarded)
    session.write(_SAVE_DECISIONS, list(map(attrgetter("experiment", "id", *_CHANGING), others)))
    session.write(_SAVE_REWARDS, [(d.experiment, d.id, d.rewards) for d in others if d.rewards])


def delete_decisions(session: Session, refs: Sequence[Ref]) -> None:
    session.write(_DELETE, refs)


def save_departures(session: Session, left: Iterable[Decision]) -> None:
    session.write(_SAVE_LEFT_AT, [(d.experiment, d.id, d.left_at) for d in left])


def save_dry_run(dry_run: Session, changed: Iterable[Decision]) -> None:
    dry_run.write(_SAVE_DRY_RUN, list(map(attrgetter(*(c.name for c in _DECISION)), changed)))


def find_events(
    session: Session, keys: Sequence[tuple[int, str]] = (), of_decisions: Sequence[Ref] = ()
) -> dict[tuple[int, str], Event]:
    rows = session.fetch(_BY_KEY, keys) + session.fetch(_BY_DECISION, of_decisions)
    return {(event.experiment, event.key): event for event in starmap(Event, rows)}


def save_events(session: Session, changed: Iterable[Event]) -> None:
    """Most have a plain amount, and go apart to spare the driver their nulls."""
    plain, others = [], []
    for e in changed:
        if e.value is not None and e.corrected_at is None:
            plain.append((e.experiment, e.key, e.decision, e.value))
        else:
            others.append(e)
    session.write(_SAVE_AMOUNTS, plain)
    session.write(_SAVE_EVENTS, list(map(attrgetter(*_EVENT), others)))
