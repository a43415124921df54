"""What the experiment has earned over its holdout, now and as it grew."""

from functools import partial

from typing_extensions import TypedDict

from ...bandit.analysis.lift import estimate_lift
from ...clock import to_text
from ...store.engine.database import Database
from ...store.engine.session import Session
from ...store.queries.groups import CohortSums, in_pairs, read_groups
from ..experiments.state import Experiment

MOST_POINTS = 100


class LiftView(TypedDict):
    """`mean` is the reward per impression outside the holdout, less that inside it.

    `total` is that times the `impressions` outside, and `relative` is that over the holdout's own
    mean. `interval` holds it with 95% confidence, however often anyone looks.
    """

    mean: float
    interval: tuple[float, float]
    relative: float | None
    total: float
    impressions: int


class LiftAt(LiftView):
    """Of the decisions made up to this time."""

    at: str


def _view(experiment: Experiment, sums: dict[int, CohortSums]) -> LiftView | None:
    if (lift := estimate_lift(experiment.kind, in_pairs(sums))) is None:
        return None
    return {
        "mean": lift.mean,
        "interval": (lift.low, lift.high),
        "relative": lift.mean / lift.baseline if lift.baseline > 0 else None,
        "total": lift.mean * lift.impressions,
        "impressions": round(lift.impressions),
    }


def _read(experiment: Experiment, now: int, session: Session) -> list[LiftAt]:
    """The last point is always the latest."""
    steps = read_groups(session, experiment.id, experiment.first_stretch)
    if not steps:
        return []
    start, end = steps[0][0], steps[-1][0]
    chosen = {(end - step[0]) * MOST_POINTS // (end - start + 1): step for step in steps}
    views = ((until, _view(experiment, sums)) for until, sums in chosen.values())
    return [{"at": to_text(min(until, now)), **view} for until, view in views if view]


async def lift_over_time(database: Database, experiment: Experiment, now: int) -> list[LiftAt]:
    return await database.read(partial(_read, experiment, now)) if experiment.holdout else []


async def current_lift(database: Database, experiment: Experiment) -> LiftView | None:
    def read(session: Session) -> LiftView | None:
        steps = read_groups(session, experiment.id, experiment.first_stretch)
        return _view(experiment, steps[-1][1]) if steps else None

    return await database.read(read) if experiment.holdout else None
