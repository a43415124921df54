"""How far an experiment's visitors return, which bears on what its metrics show."""

from typing import Any

import numpy as np
from sqlalchemy import BigInteger, Select, Subquery, and_, column, exists, func, or_, select

from ...bandit.analysis.limits import Trials
from ...bandit.model import Kind
from ...bandit.tracking.stretches import TimeRanges, touching
from ...clock import NEVER
from ..engine.session import Session
from ..engine.statements import lookup, scalars
from ..tables import archived, decisions, measurements
from .samples import first_id_from

MOST_IMPRESSIONS = 50_000
MOST_DECISIONS = 1_000_000  # that are searched for them
FIRST_DECISIONS = 500  # whose visitors have had the longest to return


def _latest(given: Subquery) -> Select[*tuple[Any, ...]]:
    (experiment, metric, arm, first, before), d, m = scalars(given), decisions.c, measurements.c
    own = and_(m.experiment == d.experiment, m.decision == d.id, m.metric == metric)
    value = select(m.value).where(own).scalar_subquery().label("value")
    query = select(d.period, func.coalesce(d.visitor, d.id).label("visitor"), value)
    query = query.where(d.experiment == experiment, d.id >= first, d.id < before)
    query = query.where(d.arm == arm, d.seen, d.metrics >= metric)
    return query.order_by(d.id.desc()).limit(MOST_IMPRESSIONS)


_GIVEN = [column(name, BigInteger) for name in ("experiment", "metric", "arm", "first", "before")]
_LATEST = lookup(_GIVEN, _latest, pack=True)


def read_trials(
    session: Session, experiment: int, metric: int, kind: Kind, arm: int, without: TimeRanges
) -> Trials:
    """Who an arm's latest impressions were for, and what each had for a metric."""
    until = min((start for start, end in without if end == NEVER), default=NEVER)
    before, id = first_id_from(session, decisions, experiment, until), decisions.c.id
    earlier = select(id).filter_by(experiment=experiment).where(id < before).order_by(id.desc())
    first = session.execute(earlier.offset(MOST_DECISIONS).limit(1)).scalar() or 0
    rows = session.fetch_packed(_LATEST, [(experiment, metric, arm, first, before)])
    periods, visitors = (np.array([row[i] for row in rows], np.int64) for i in (0, 1))
    values = np.array([kind.counted(row[2]) for row in rows], dtype=float)
    is_trial = kind.trials(np.ones(len(rows)), 1.0 - np.isnan(values)) > 0
    kept = is_trial & ~touching(periods, periods, without)
    return Trials(visitors[kept], np.nan_to_num(values[kept]))


def visitors_return(session: Session, experiment: int) -> bool:
    """Whether any of the first sticky visitors has come back, or may have and was then pruned."""
    d = decisions.c
    first = select(d.id, d.visitor, d.renewed_at).filter_by(experiment=experiment).order_by(d.id)
    early = first.limit(FIRST_DECISIONS).subquery().c
    again = select(d.id).where(d.experiment == experiment, d.visitor == early.visitor)
    came_again = again.where(d.id != early.id).limit(1).scalar_subquery().is_not(None)
    returned = select(early.id).where(or_(early.renewed_at.is_not(None), came_again)).exists()
    pruned = exists().where(archived.c.experiment == experiment)
    return bool(session.execute(select(or_(pruned, returned))).scalar())
