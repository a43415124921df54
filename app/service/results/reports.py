"""The report and the history, worked out in a thread so that selects go on."""

import asyncio
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from typing_extensions import TypedDict

from ...bandit.analysis.finality import Finality
from ...bandit.analysis.report import Summary, summarise
from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL
from ...bandit.periods import Evidence
from ...clock import Clock, to_text
from ...store.engine.database import Database
from ...store.queries.periods import read_late_cells
from ..experiments.state import Experiment
from ..experiments.views import Tallies, known
from ..learning.period_cache import PeriodCache
from ..schemas.specs import ArmState

CACHED_ARMS = 50_000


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


class Winner(TypedDict):
    """Provisional while rewards that are still to come could change it. It may be paused."""

    arm: str
    provisional: bool


class Report(TypedDict):
    """`adjusted` says that lifetime rates would mislead, so means are compared within periods."""

    experiment: str
    leader: str | None
    winner: Winner | None
    adjusted: bool
    impressions: int
    unrecorded: dict[str, int]
    arms: list[ArmReport]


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


class Findings(NamedTuple):
    evidence: Evidence
    summary: Summary


class Reports:
    def __init__(self, database: Database, period_cache: PeriodCache, clock: Clock) -> None:
        self._database = database
        self._period_cache, self._clock = period_cache, clock
        self._one_at_a_time = asyncio.Lock()  # more threads would only crowd out the event loop
        self._cache: LRUCache[int, tuple[object, Summary]] = LRUCache(
            CACHED_ARMS, getsizeof=lambda entry: min(len(entry[1].mean) + 100, CACHED_ARMS)
        )

    async def findings(self, experiment: Experiment) -> Findings:
        now, version, window = self._clock(), experiment.version, experiment.window
        served_until, late = experiment.served_until(now), None
        evidence = await self._period_cache.evidence(experiment, exact=True)
        if experiment.config.sticky:
            read = partial(read_late_cells, experiment=experiment.id, arms=len(served_until))
            late = await self._database.read(read)
        finality = Finality(now, window, late)
        basis = version, served_until.tobytes(), finality.stage(evidence.periods)
        async with self._one_at_a_time:
            entry = self._cache.get(experiment.id)
            if entry is None or entry[0] != basis:
                summary = await asyncio.to_thread(summarise, evidence, served_until, finality)
                entry = self._cache[experiment.id] = basis, summary
        return Findings(evidence, entry[1])

    async def history(self, experiment: Experiment) -> HistoryView:
        return await asyncio.to_thread(
            _history, experiment, await self._period_cache.evidence(experiment, exact=False)
        )


def report_view(experiment: Experiment, findings: Findings, unrecorded: dict[str, int]) -> Report:
    (model, counts, _), summary = findings
    tallied = counts.impressions, counts.hits, model.kind.totals(counts)
    beliefs = summary.mean, summary.sd, summary.low, summary.high
    rows = np.transpose([*tallied, *beliefs, summary.prob_best, summary.expected_loss]).tolist()
    arms: list[Any] = [
        {
            "name": arm.name,
            "state": arm.state,
            "tried": bool(summary.tried[arm.position]),
            **model.kind.tallies(impressions, hits, total),
            "mean": known(mean),
            "sd": known(sd),
            "interval": None if known(high - low) is None else (low, high),
            "prob_best": known(best),
            "expected_loss": known(loss),
        }
        for arm, (impressions, hits, total, mean, sd, low, high, best, loss) in zip(
            experiment.arms, rows, strict=False
        )
    ]
    winner: Winner | None = None
    if summary.winner is not None:
        winner = {"arm": arms[summary.winner]["name"], "provisional": bool(summary.provisional)}
    return {
        "experiment": experiment.name,
        "leader": None if summary.leader is None else arms[summary.leader]["name"],
        "winner": winner,
        "adjusted": bool(summary.adjusted),
        "impressions": int(counts.impressions.sum()),
        "unrecorded": unrecorded,
        "arms": arms,
    }


def _history(experiment: Experiment, evidence: Evidence) -> HistoryView:
    kind, periods = evidence.model.kind, evidence.periods
    views: list[PeriodView] = []
    for start, end, cells in zip(periods.starts, periods.ends, periods.cells, strict=True):
        arms: list[Any] = [
            {
                "name": arm.name,
                **kind.tallies(cell[IMPRESSIONS], cell[HITS], cell[TOTAL]),
                "total": cell[TOTAL],
            }
            for arm, cell in zip(experiment.arms, cells.tolist(), strict=False)
            if cell[IMPRESSIONS]
        ]
        views.append({"start": to_text(int(start)), "end": to_text(int(end)), "arms": arms})
    return {"experiment": experiment.name, "periods": views}
