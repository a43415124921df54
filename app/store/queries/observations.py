"""The log of observations: traffic that was served elsewhere."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Select, Subquery, Text, and_, column, func, select

from ..engine.session import Session
from ..engine.statements import insert, lookup, matching
from ..tables import counters, observations

ObservationRef = tuple[int, str]
ArmRef = tuple[int, int]  # experiment and arm


class Observed(NamedTuple):
    experiment: int
    key: str
    arm: int
    at: int
    impressions: int
    value: float
    context: bytes | None = None
    period: int = 0


_COLUMNS = [observations.c[name] for name in Observed._fields]
_BY_KEY = matching(list(observations.primary_key), _COLUMNS)


def _day_ends(given: Subquery) -> Select[*tuple[Any, ...]]:
    c = observations.c
    within = and_(c.experiment == given.c.experiment, c.key.between(given.c.low, given.c.high))
    ends_a_second = func.substr(c.key, func.length(c.key) - 5) == "999999"
    return (
        select(given.c.low, *_COLUMNS).join_from(given, observations, within).where(ends_a_second)
    )


_DAY_ENDS = lookup(
    [observations.c.experiment, column("low", Text), column("high", Text)], _day_ends
)
_SAVE = insert(
    observations,
    Observed._fields,
    replace=["arm", "at", "impressions", "value", "context", "period"],
)
_IMPRESSIONS = matching(list(counters.primary_key), [*counters.primary_key, counters.c.impressions])
_SET_IMPRESSIONS = insert(
    counters, ["experiment", "arm", "impressions", "hits", "revision"], replace=["impressions"]
)


def find(session: Session, keys: Iterable[ObservationRef]) -> dict[ObservationRef, Observed]:
    found = map(Observed._make, session.fetch(_BY_KEY, list(keys)))
    return {(row.experiment, row.key): row for row in found}


def find_day_ends(
    session: Session, ranges: Iterable[tuple[int, str, str]]
) -> list[tuple[str, Observed]]:
    """The rows in each range of keys that end as a day's last microsecond does, by its start."""
    return [(low, Observed(*row)) for low, *row in session.fetch(_DAY_ENDS, list(ranges))]


def save(session: Session, changed: Iterable[Observed]) -> None:
    session.write(_SAVE, sorted(changed))


def find_impressions(session: Session, arms: Iterable[ArmRef]) -> dict[ArmRef, int]:
    found = session.fetch(_IMPRESSIONS, list(arms))
    return {(experiment, arm): impressions for experiment, arm, impressions in found}


def save_dry_run_impressions(dry_run: Session, impressions: Mapping[ArmRef, int]) -> None:
    dry_run.write(_SET_IMPRESSIONS, [(*arm, count, 0, 0) for arm, count in impressions.items()])
