"""The report and the history as callers read them."""

from itertools import compress
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

import numpy as np

from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL
from ...bandit.periods import Evidence
from ...clock import to_text
from ...store.rows import Arm
from ..experiments.state import Experiment
from ..experiments.views import Tallies, Winner, known
from ..schemas.specs import ArmState
from .findings import Findings
from .lift import LiftAt, LiftView
from .metrics import MetricView
from .segments import FeatureGain, SegmentView


class ArmReport(Tallies):
    """Counts are for life. `interval` holds the mean with a chance of 95%.

    An arm that is not yet `tried` has only its prior's figures.
    """

    name: str
    state: ArmState
    tried: bool
    mean: float | None
    sd: float | None
    interval: tuple[float, float] | None
    prob_best: float | None
    expected_loss: float | None
    metrics: dict[str, MetricView]


class RecordedWin(Winner):
    at: str


class Report(TypedDict):
    """`adjusted` says that lifetime rates would mislead, so means compare like with like.

    `last_winner` is the latest arm to have won, which stays on record whatever has changed since.
    `warnings` holds `rewards_stopped` while far too few rewards come. `left_out` counts the
    impressions of such times, which the means do not rest on.
    """

    experiment: str
    leader: str | None
    winner: Winner | None
    last_winner: RecordedWin | None
    lift: LiftView | None
    warnings: list[Literal["rewards_stopped"]]
    left_out: int
    adjusted: bool
    impressions: int
    unrecorded: dict[str, int]
    arms: list[ArmReport]
    features: list[FeatureGain]
    segments: NotRequired[list[SegmentView]]


class ArmInPeriod(Tallies):
    """`total` is the sum of the rewards."""

    name: str
    total: float


class PeriodView(TypedDict):
    """Arms that had no traffic in the period are left out."""

    start: str
    end: str
    arms: list[ArmInPeriod]


class HistoryView(TypedDict):
    experiment: str
    periods: list[PeriodView]
    lift: list[LiftAt]


class Beside(NamedTuple):
    """What a report gives beside the reward's own figures."""

    lift: LiftView | None
    metrics: dict[str, list[MetricView]]  # by name and tracked arm


def report_view(
    experiment: Experiment, findings: Findings, beside: Beside, unrecorded: dict[str, int]
) -> Report:
    (tracked, _, summary), model = findings.tracked, findings.model
    counts = tracked.counts(findings.counts)
    listed = [experiment.arms[position] for position in tracked.positions.tolist()]
    tallied = counts.impressions, counts.hits, model.kind.totals(counts)
    beliefs = summary.mean, summary.sd, summary.low, summary.high
    rows = np.transpose([*tallied, *beliefs, summary.prob_best, summary.expected_loss]).tolist()
    arms: list[Any] = [
        {
            "name": arm.name,
            "state": arm.state,
            "tried": bool(summary.tried[i]),
            **model.kind.tallies(impressions, hits, total),
            "mean": known(mean),
            "sd": known(sd),
            "interval": None if known(high - low) is None else (low, high),
            "prob_best": known(best),
            "expected_loss": known(loss),
            "metrics": {name: own[i] for name, own in beside.metrics.items()},
        }
        for i, (arm, (impressions, hits, total, mean, sd, low, high, best, loss)) in enumerate(
            zip(listed, rows, strict=True)
        )
    ]
    winner: Winner | None = None
    if summary.winner is not None:
        winner = {"arm": arms[summary.winner]["name"], "provisional": bool(summary.provisional)}
    return {
        "experiment": experiment.name,
        "leader": None if summary.leader is None else arms[summary.leader]["name"],
        "winner": winner,
        "last_winner": _recorded_win(experiment),
        "lift": beside.lift,
        "warnings": ["rewards_stopped"] if experiment.rewards_stopped else [],
        "left_out": findings.left_out,
        "adjusted": bool(summary.adjusted),
        "impressions": int(findings.counts.impressions.sum()),
        "unrecorded": unrecorded,
        "arms": list(compress(arms, map(experiment.lists, listed))),
        "features": findings.features,
    }


def _recorded_win(experiment: Experiment) -> RecordedWin | None:
    if (win := experiment.status.win) is None:
        return None
    name = experiment.arms[win.arm].name
    return {"arm": name, "provisional": win.provisional, "at": to_text(win.at)}


def period_views(tracked: list[Arm], evidence: Evidence) -> list[PeriodView]:
    kind, periods = evidence.model.kind, evidence.periods
    views: list[PeriodView] = []
    for start, end, cells in zip(periods.starts, periods.ends, periods.cells, strict=True):
        arms: list[Any] = [
            {
                "name": arm.name,
                **kind.tallies(cell[IMPRESSIONS], cell[HITS], cell[TOTAL]),
                "total": cell[TOTAL],
            }
            for arm, cell in zip(tracked, cells.tolist(), strict=True)
            if cell[IMPRESSIONS]
        ]
        views.append({"start": to_text(int(start)), "end": to_text(int(end)), "arms": arms})
    return views
