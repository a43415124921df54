"""The log: decisions, and the events that reward them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from itertools import starmap
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Select, Subquery, and_, column, func, select

from ...bandit.model import Kind
from ..engine.session import Rows, Session
from ..engine.statements import Statement, exact, insert, lookup, matching, scalars, update
from ..tables import decisions, events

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
    def was_ignored(self) -> bool:
        return self.value is None and self.first_value is not None


class Logged(NamedTuple):
    """A decision as the export gives it."""

    id: int
    arm: int
    at: int
    seen: int
    value: float | str | None
    rewarded_at: int | None
    visitor: int | None


PAGE_ROWS = 2000
_DECISION = [decisions.c[field.name] for field in fields(Decision)]
_CHANGING = ["seen", "renewed_at", "rewarded_at", "value", "first_value", "corrected_at"]
_EVENT = [field.name for field in fields(Event)]


def _latest(given: Subquery) -> Select[*tuple[Any, ...]]:
    own = decisions.alias()
    latest = (
        select(own.c.id)
        .where(own.c.experiment == given.c.experiment, own.c.visitor == given.c.visitor)
        .where(own.c.arm == given.c.arm if "arm" in given.c else own.c.at <= given.c.at)
        .order_by(own.c.at.desc(), own.c.id.desc())
        .limit(1)
        .scalar_subquery()
    )
    found = and_(decisions.c.experiment == given.c.experiment, decisions.c.id == latest)
    _, visitor, bound = given.c
    return select(visitor, bound, *_DECISION).join_from(given, decisions, found)


def _page(given: Subquery) -> Select[*tuple[Any, ...]]:
    experiment, after, last = scalars(given)
    wanted = [
        exact(c).label(c.name) if c.name == "value" else c for c in decisions.c[*Logged._fields]
    ]
    own = decisions.c.experiment == experiment, decisions.c.id > after, decisions.c.id <= last
    return select(*wanted).where(*own).order_by(decisions.c.id).limit(PAGE_ROWS)


_BOUNDS = [column(name, BigInteger) for name in ("experiment", "after", "last")]
_PAGE = lookup(_BOUNDS, _page, pack=True)
_BY_ID = matching([decisions.c.experiment, decisions.c.id], _DECISION)
_BY_VISITOR = lookup([decisions.c.experiment, decisions.c.visitor, decisions.c.at], _latest)
_BY_VISITOR_ON_ARM = lookup(list(decisions.c["experiment", "visitor", "arm"]), _latest)
_RETURNS = matching([decisions.c.experiment, decisions.c.first], _DECISION)
_SAVE_LEFT_AT, _SAVE_REWARDS = (update(decisions, [name]) for name in ("left_at", "rewards"))
_SAVE_REWARDED = update(decisions, ["seen", "rewarded_at", "value"])
_SAVE_DECISIONS = update(decisions, _CHANGING)
_SAVE_DRY_RUN = insert(
    decisions, [column.name for column in _DECISION], replace=[*_CHANGING, "rewards"]
)
_BY_KEY = matching([events.c.experiment, events.c.key], list(events.c))
_BY_DECISION = matching([events.c.experiment, events.c.decision], list(events.c))
_SAVE_EVENTS = insert(events, _EVENT, replace=["value", "first_value", "corrected_at"])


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
    found = starmap(Decision, session.fetch(_BY_ID, list(refs)))
    return {(decision.experiment, decision.id): decision for decision in found}


def find_latest_decisions(
    session: Session, wanted: Iterable[VisitorRef]
) -> dict[VisitorRef, Decision]:
    """For each (experiment, visitor, time), that visitor's last decision up to then."""
    return _by_visitor(session, _BY_VISITOR, wanted)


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


def earned(kind: Kind, of_one_visitor: Iterable[Decision]) -> float | None:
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


def save_departures(session: Session, left: Iterable[Decision]) -> None:
    session.write(_SAVE_LEFT_AT, [(d.experiment, d.id, d.left_at) for d in left])


def save_dry_run(dry_run: Session, changed: Iterable[Decision]) -> None:
    dry_run.write(_SAVE_DRY_RUN, list(map(attrgetter(*(c.name for c in _DECISION)), changed)))


def last_decision(session: Session, experiment: int) -> int:
    query = select(func.max(decisions.c.id)).where(decisions.c.experiment == experiment)
    return session.execute(query).scalar() or 0


def page_of_decisions(session: Session, experiment: int, after: int, last: int) -> list[Logged]:
    """Those with ids past `after` and up to `last`, in order, but no more than a page."""
    return list(map(Logged._make, sorted(session.fetch_packed(_PAGE, [(experiment, after, last)]))))


def find_events(
    session: Session, keys: Sequence[tuple[int, str]] = (), of_decisions: Sequence[Ref] = ()
) -> dict[tuple[int, str], Event]:
    rows = session.fetch(_BY_KEY, keys) + session.fetch(_BY_DECISION, of_decisions)
    return {(event.experiment, event.key): event for event in starmap(Event, rows)}


def save_events(session: Session, changed: Iterable[Event]) -> None:
    session.write(_SAVE_EVENTS, list(map(attrgetter(*_EVENT), changed)))
