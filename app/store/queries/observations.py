"""The log of observations: traffic that was served elsewhere."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..engine.session import Session
from ..engine.statements import insert, matching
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


def save(session: Session, changed: Iterable[Observed]) -> None:
    session.write(_SAVE, sorted(changed))


def find_impressions(session: Session, arms: Iterable[ArmRef]) -> dict[ArmRef, int]:
    found = session.fetch(_IMPRESSIONS, list(arms))
    return {(experiment, arm): impressions for experiment, arm, impressions in found}


def save_dry_run_impressions(dry_run: Session, impressions: Mapping[ArmRef, int]) -> None:
    dry_run.write(_SET_IMPRESSIONS, [(*arm, count, 0, 0) for arm, count in impressions.items()])
