"""Adding the log up again, to see that the counters equal it."""

import math
from collections import defaultdict
from collections.abc import Iterator

from sqlalchemy import func, select

from ...bandit.kinds import kind_of
from ...bandit.model import Kind
from ..engine.session import Session
from ..queries.decisions import Decision, earned, find_decisions, find_returns
from ..queries.definitions import list_experiments
from ..tables import archived, arms, cells, counters, decisions, observations
from ..totals import Sums, Totals
from .retention import read_totals


def differences(session: Session) -> Iterator[str]:
    """A line for each arm whose counts disagree. Reads one snapshot, so servers may be running."""
    session.begin_reading()
    for experiment in list_experiments(session):
        logged = _sum_of_log(session, experiment.id, kind_of(experiment.settings["reward"]))
        counted = read_totals(session, counters, experiment.id)
        by_period = _sum_of_periods(session, experiment.id)
        names = select(arms.c.position, arms.c.name).filter_by(experiment=experiment.id)
        for arm, name in session.execute(names.order_by(arms.c.position)).all():
            place = f"{experiment.name}, arm {name!r}"
            if not _agree(counted[arm], logged[arm]):
                yield f"{place}: the counters have {counted[arm]}, but the log has {logged[arm]}"
            elif by_period[arm] != Totals(logged[arm].impressions, logged[arm].hits):
                yield f"{place}: the periods have {by_period[arm]}, but the log has {logged[arm]}"


def _sum_of_log(session: Session, experiment: int, kind: Kind) -> dict[int, Totals]:
    totals = read_totals(session, archived, experiment)
    alike = decisions.c.arm, decisions.c.value
    query = select(*alike, func.count()).filter_by(experiment=experiment, seen=True)
    for arm, value, times in session.execute(query.group_by(*alike)):
        totals[arm].impressions += times
        totals[arm].add_hits(kind, kind.counted(value), times)
    for first, returns in _returning_visitors(session, experiment):
        totals[first.arm].add_hits(kind, kind.counted(first.value), -1)
        totals[first.arm].add_hits(kind, earned(kind, [first, *returns]), 1)
    alike = observations.c.arm, observations.c.value
    observed = select(*alike, func.count(), func.sum(observations.c.impressions))
    for arm, value, times, impressions in session.execute(
        observed.filter_by(experiment=experiment)
        .where(observations.c.impressions > 0)
        .group_by(*alike)
    ):
        value, each = kind.rewards_in(value)
        totals[arm].impressions += int(impressions)
        totals[arm].add_hits(kind, kind.counted(value), each * times)
    return totals


def _returning_visitors(
    session: Session, experiment: int
) -> Iterator[tuple[Decision, list[Decision]]]:
    """The first decision and the later ones of each sticky visitor who earned on a return."""
    query = select(decisions.c.first).filter_by(experiment=experiment).distinct()
    rewarded = decisions.c.first.is_not(None), decisions.c.value.is_not(None)
    for some in session.execute(query.where(*rewarded)).scalars().partitions(2000):
        firsts = find_decisions(session, [(experiment, first) for first in some])
        returns = find_returns(session, firsts)
        yield from ((first, returns[ref]) for ref, first in firsts.items())


def _sum_of_periods(session: Session, experiment: int) -> dict[int, Totals]:
    query = select(cells.c.arm, func.sum(cells.c.impressions), func.sum(cells.c.hits))
    rows = session.execute(query.filter_by(experiment=experiment).group_by(cells.c.arm))
    return defaultdict(Totals, {arm: Totals(int(shown), int(hits)) for arm, shown, hits in rows})


def _agree(one: Totals, other: Totals) -> bool:
    """Sums are compared as floats, since their 120th digit can depend on the order of adding."""
    sums = ((totals.sums or Sums()).values for totals in (one, other))
    return (one.impressions, one.hits) == (other.impressions, other.hits) and all(
        math.isclose(a, b, rel_tol=1e-14, abs_tol=1e-80) for a, b in zip(*sums, strict=True)
    )
