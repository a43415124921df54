"""What the counters and the periods leave out, read from the finer records behind them."""

from collections.abc import Iterable

from sqlalchemy import func, select, union_all

from ..engine.session import Session
from ..tables import decisions, observations, parts


def read_excess(session: Session, experiment: int, cap: float) -> dict[int, float]:
    """By arm, how much of the rewards in the log lies above the cap. It reads the whole log."""
    served = select(*decisions.c["arm", "value"]).filter_by(experiment=experiment)
    served = served.where(decisions.c.value > cap)
    observed = select(*observations.c["arm", "value"]).filter_by(experiment=experiment)
    observed = observed.where(observations.c.value > cap, observations.c.impressions > 0)
    over = union_all(served, observed).subquery()
    query = select(over.c.arm, func.sum(over.c.value - cap)).group_by(over.c.arm)
    return dict(session.execute(query).all())


def read_parts_around(
    session: Session, experiment: int, times: Iterable[int]
) -> set[tuple[int, int]]:
    """For each time within a merged period, the starts of the parts before and after it."""
    start, own, found = parts.c.period, parts.c.experiment == experiment, set()
    for time in times:
        before = select(func.max(start)).where(own, start <= time).scalar_subquery()
        after = select(func.min(start)).where(own, start > time).scalar_subquery()
        found.add(tuple(session.execute(select(before, after)).one()))
    return {(before, after) for before, after in found if None not in (before, after)}
