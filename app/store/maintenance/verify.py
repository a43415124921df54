"""Adding the log up again, to see that the counters equal it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from sqlalchemy import Select, func, select

from ...bandit.kinds import kind_of
from ...bandit.model import Kind
from ..engine.session import Session
from ..queries.decisions import Decision, earned, find_decisions, find_returns
from ..queries.definitions import list_experiments
from ..queries.metrics import find_measurements, read_metric_totals
from ..tables import (
    archived,
    arms,
    cells,
    counters,
    decisions,
    measurements,
    metric_counters,
    metrics_archived,
    observations,
)
from ..totals import Sums, Totals
from .retention import add_measured, metric_kinds, read_totals


def differences(session: Session) -> Iterator[str]:
    """A line for each arm whose counts disagree. Reads one snapshot, so servers may be running."""
    session.begin_reading()
    for experiment in list_experiments(session):
        logged = _sum_of_log(session, experiment.id, kind_of(experiment.settings["reward"]))
        counted = read_totals(session, counters, experiment.id)
        by_period = _sum_of_periods(session, experiment.id)
        names = select(arms.c.position, arms.c.name).filter_by(experiment=experiment.id)
        metrics = list(enumerate(experiment.settings.get("metrics", ()), start=1))
        measured = _sum_of_measurements(session, experiment.id) if metrics else {}
        metric_totals = read_metric_totals(session, metric_counters, experiment.id)
        for arm, name in session.execute(names.order_by(arms.c.position)).all():
            place = f"{experiment.name}, arm {name!r}"
            if not _agree(counted[arm], logged[arm]):
                yield f"{place}: the counters have {counted[arm]}, but the log has {logged[arm]}"
            elif by_period[arm] != Totals(logged[arm].impressions, logged[arm].hits):
                yield f"{place}: the periods have {by_period[arm]}, but the log has {logged[arm]}"
            for metric, title in metrics:
                if not _agree(kept := metric_totals[metric, arm], added := measured[metric, arm]):
                    yield f"{place}, {title}: the counters have {kept}, but the log has {added}"


def _sum_of_measurements(session: Session, experiment: int) -> dict[tuple[int, int], Totals]:
    totals = read_metric_totals(session, metrics_archived, experiment)
    kinds = metric_kinds(session, experiment)
    alike = decisions.c.metrics, decisions.c.arm
    shown = select(*alike, func.count()).filter_by(experiment=experiment, seen=True)
    for metrics, arm, count in session.execute(shown.where(alike[0] > 0).group_by(*alike)):
        totals[metrics, arm].impressions += count
    measured = select(measurements.c.decision).filter_by(experiment=experiment)
    firsts = select(func.coalesce(decisions.c.first, decisions.c.id)).distinct()
    firsts = firsts.where(decisions.c.experiment == experiment, decisions.c.id.in_(measured))
    for together in _with_returns(session, experiment, firsts):
        found = find_measurements(session, [(experiment, d.id) for ds in together for d in ds])
        for own in together:
            add_measured(totals, kinds, own, found)
    return totals


def _sum_of_log(session: Session, experiment: int, kind: Kind) -> dict[int, Totals]:
    totals = read_totals(session, archived, experiment)
    alike = decisions.c.arm, decisions.c.value
    query = select(*alike, func.count()).filter_by(experiment=experiment, seen=True)
    for arm, value, times in session.execute(query.group_by(*alike)):
        totals[arm].impressions += times
        totals[arm].add_hits(kind, kind.counted(value), times)
    firsts = select(decisions.c.first).filter_by(experiment=experiment).distinct()
    firsts = firsts.where(decisions.c.first.is_not(None), decisions.c.value.is_not(None))
    for first, *returns in chain.from_iterable(_with_returns(session, experiment, firsts)):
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


def _with_returns(
    session: Session, experiment: int, ids: Select[int]
) -> Iterator[list[list[Decision]]]:
    """These decisions, some at a time, each followed by its sticky visitor's later ones."""
    for some in session.execute(ids).scalars().partitions(2000):
        firsts = find_decisions(session, [(experiment, id) for id in some])
        returns = find_returns(session, firsts)
        yield [[first, *returns[ref]] for ref, first in firsts.items()]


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
