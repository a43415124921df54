"""What the experiment has earned over its holdout, now and as it grew."""

from functools import partial
from typing import TypedDict

from ...bandit.analysis.lift import Lift, estimate_lift
from ...clock import to_text
from ...store.engine.database import Database
from ...store.engine.session import Session
from ...store.queries.groups import in_pairs, read_groups
from ..experiments.state import Experiment

MOST_POINTS = 100


class LiftView(TypedDict):
    """`mean` is the reward per impression outside the holdout, less that inside it.

    `total` is that times the `impressions` outside, and `relative` is that over the holdout's own
    mean. `interval` holds it with 95% confidence, however often anyone looks. It is `provisional`
    while rewards that are still to come could be all that makes it a gain or a loss.
    """

    mean: float
    interval: tuple[float, float]
    relative: float | None
    total: float
    impressions: int
    provisional: bool


class LiftAt(LiftView):
    """Of the decisions made up to this time."""

    at: str


def _side(lift: Lift | None) -> int:
    """1 for a sure gain, and -1 for a sure loss."""
    return (lift.low > 0) - (lift.high < 0) if lift else 0


def _view(lift: Lift, provisional: bool) -> LiftView:
    return {
        "mean": lift.mean,
        "interval": (lift.low, lift.high),
        "relative": lift.mean / lift.baseline if lift.baseline > 0 else None,
        "total": lift.mean * lift.impressions,
        "impressions": round(lift.impressions),
        "provisional": provisional,
    }


def _read(
    experiment: Experiment, now: int, points: int, session: Session
) -> list[tuple[int, LiftView]]:
    """The last point is always the latest."""
    steps = read_groups(session, experiment.grouping, experiment.first_stretch, experiment.left_out)
    if not steps:
        return []
    start, end, closed_by = steps[0][0], steps[-1][0], now - experiment.window
    chosen = {(end - step[0]) * points // (end - start + 1): step for step in steps}
    closed = next((sums for until, sums in steps[::-1] if until <= closed_by), {})
    settled = _side(estimate_lift(experiment.kind, in_pairs(closed)))
    return [
        (until, _view(lift, until > closed_by and not (settled and settled == _side(lift))))
        for until, sums in chosen.values()
        if (lift := estimate_lift(experiment.kind, in_pairs(sums)))
    ]


async def _points(
    database: Database, experiment: Experiment, now: int, points: int
) -> list[tuple[int, LiftView]]:
    read = partial(_read, experiment, now, points)
    return await database.read(read) if experiment.holdout else []


async def lift_over_time(database: Database, experiment: Experiment, now: int) -> list[LiftAt]:
    found = await _points(database, experiment, now, MOST_POINTS)
    return [{"at": to_text(min(until, now)), **view} for until, view in found]


async def current_lift(database: Database, experiment: Experiment, now: int) -> LiftView | None:
    return next((view for _, view in await _points(database, experiment, now, 1)), None)
