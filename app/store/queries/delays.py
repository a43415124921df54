"""How long an experiment's rewards take to arrive."""

import numpy as np
from sqlalchemy import func, select

from ...bandit.tracking.overdue import Delays
from ...bandit.tracking.silences import LEAST_HITS
from ..engine.session import Session
from ..engine.statements import insert
from ..tables import delays, periods

ADD_DELAYS = insert(delays, delays.c.keys(), add=["hits"])


def band_of(delay: int) -> int:
    """There are two for each doubling."""
    return (max(delay, 0) ** 2).bit_length()


def read_delays(session: Session, experiment: int) -> Delays | None:
    """None until enough are known. Observations have none, as they bring their rewards along."""
    decided = periods.c.experiment == experiment, periods.c.made > 0
    since = session.execute(select(func.min(periods.c.start)).where(*decided)).scalar()
    if since is None:
        return Delays(0, 0, 0)
    query = select(delays.c.band, delays.c.hits).filter_by(experiment=experiment)
    bands, hits = np.reshape(session.execute(query.order_by(delays.c.band)).all(), (-1, 2)).T
    if hits.sum() < LEAST_HITS:
        return None
    ends = 2 ** (bands[hits.cumsum().searchsorted(np.array([0.5, 0.95]) * hits.sum())] / 2)
    return Delays(float(ends[0]), float(ends[1]), since)
