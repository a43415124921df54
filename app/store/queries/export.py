"""Reading the log for the export, a page at a time."""

from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Select, Subquery, column, func, select

from ...clock import NEVER
from ..engine.session import Session
from ..engine.statements import exact, hexadecimal, lookup, scalars
from ..engine.transaction import CLOCK_BITS
from ..tables import decisions, measurements

PAGE_ROWS = 2000


class Extent(NamedTuple):
    """The decisions with ids past `after` and up to `last`, made from `since` to before `until`."""

    experiment: int
    after: int
    last: int
    since: int
    until: int


class Logged(NamedTuple):
    """Floats may come as text, and bytes come in hexadecimal."""

    id: int
    arm: int
    at: int
    seen: int
    value: float | str | None
    rewarded_at: int | None
    rewards: int | None
    visitor: int | None
    probability: float | str | None
    cohort: int | None
    lineup: int | None
    barred: str | None
    context: str | None


def _within(*wanted: Any) -> list[ColumnElement[bool]]:
    (experiment, after, last, since, until), c = wanted, decisions.c
    return [c.experiment == experiment, c.id > after, c.id <= last, c.at >= since, c.at < until]


def _page(given: Subquery) -> Select[*tuple[Any, ...]]:
    written = {"value": exact, "probability": exact, "barred": hexadecimal, "context": hexadecimal}
    columns = [
        written[c.name](c).label(c.name) if c.name in written else c
        for c in decisions.c[*Logged._fields]
    ]
    query = select(*columns).where(*_within(*scalars(given)))
    return query.order_by(decisions.c.id).limit(PAGE_ROWS)


def _measured(given: Subquery) -> Select[*tuple[Any, ...]]:
    (experiment, after, last), c = scalars(given), measurements.c
    own = c.experiment == experiment, c.decision > after, c.decision <= last
    value = exact(c.value).label("value")
    return select(c.decision, c.metric, value, c.rewarded_at, c.rewards).where(*own)


_BOUNDS = [column(name, BigInteger) for name in Extent._fields]
_PAGE = lookup(_BOUNDS, _page, pack=True)
_MEASURED = lookup(_BOUNDS[:3], _measured, pack=True)


def up_to_now(session: Session, experiment: int, since: int | None, until: int | None) -> Extent:
    query = select(func.max(decisions.c.id)).where(decisions.c.experiment == experiment)
    times = -NEVER if since is None else since, NEVER if until is None else until
    last = session.execute(query).scalar() or 0
    # An id is never behind the clock, so those that are too low for `since` need not be read.
    return Extent(experiment, min(max(since or 0, 0) << CLOCK_BITS, last), last, *times)


def first_page(session: Session, wanted: Extent) -> list[Logged]:
    return list(map(Logged._make, sorted(session.fetch_packed(_PAGE, [wanted]))))


def measured(session: Session, experiment: int, rows: list[Logged]) -> dict[tuple[int, int], Any]:
    """These decisions' values, times and numbers of rewards, by decision and metric."""
    found = session.fetch_packed(_MEASURED, [(experiment, rows[0].id - 1, rows[-1].id)])
    return {(decision, metric): rest for decision, metric, *rest in found}


def arms_served(session: Session, wanted: Extent) -> int:
    """A number with a bit for each."""
    query = select(decisions.c.arm).where(*_within(*wanted)).distinct()
    return sum(1 << arm for arm in session.execute(query).scalars())
