"""Samplers that take too long to build inside a request: `auto`'s, and a stopped experiment's."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt
from time import monotonic, thread_time
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..bandit import auto
from ..bandit.beliefs import Arm, Arms, Rng, posterior
from ..bandit.evidence import Floats
from ..bandit.periods import Periods
from ..bandit.report import judge
from ..store.session import StorageError
from .clock import Clock
from .experiment import Experiment, Fitted
from .history import Evidence, History

T = TypeVar("T")

REST_FACTOR = 20  # refits in the background take about one part in this many of a core
READ_SECONDS = 0.0005  # what reading the periods is taken to add to a fit's cost
FIRST_FIT_SECONDS = 0.3  # longest that a select waits for a fit, when there is none to use
WORTH_PER_SELECT = 0.0002  # seconds of fitting that one item of a batch may wait for


@dataclass
class Ranking:
    """A sampler that leaves nothing to chance."""

    scores: Floats

    @classmethod
    def of(cls, experiment: Experiment, mean: Floats, leader: int | None) -> "Ranking":
        """The default arm first, then the leader, then the rest by their means."""
        scores = np.nan_to_num(mean, nan=-np.inf)
        if leader is not None:
            scores[leader] = np.finfo(float).max
        if experiment.config.default_arm is not None:
            scores[experiment.positions[experiment.config.default_arm]] = np.inf
        return cls(scores)

    @classmethod
    def by_lifetime(cls, experiment: Experiment) -> "Ranking":
        """Needs no storage. An untried arm comes last, whatever its prior's mean."""
        mean = posterior(experiment.model, experiment.counts).mean
        return cls.of(experiment, np.where(experiment.counts.impressions > 0, mean, np.nan), None)

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        return self.scores[arms].copy()

    def add_silence(self, arm: Arm, count: int = 1) -> None:
        pass


class Fitter:
    def __init__(self, history: History, clock: Clock) -> None:
        self._history, self._clock = history, clock
        self._stale: set[Experiment] = set()
        self._wake = asyncio.Event()
        self._running: dict[Experiment, asyncio.Task[None]] = {}

    def note_change(self, experiment: Experiment) -> None:
        if experiment.needs_fit and experiment.sampler is not None:
            self._stale.add(experiment)
            self._wake.set()

    async def run(self) -> None:
        while await self._wake.wait():
            self._wake.clear()
            while self._stale:
                started = monotonic()
                experiment = max(self._stale, key=_staleness)
                choosing = monotonic() - started
                await self._refit(experiment)
                await asyncio.sleep(REST_FACTOR * (experiment.fitted.seconds + choosing))

    async def provide(self, experiment: Experiment) -> None:
        """Give a sampler to an experiment that has none, since it was loaded or edited."""
        await asyncio.wait([self._start(experiment)], timeout=FIRST_FIT_SECONDS)
        if experiment.sampler is None and experiment.needs_fit:
            model, counts = experiment.model, experiment.copy_counts()
            experiment.sampler = (
                Ranking.by_lifetime(experiment)
                if experiment.stopped
                else auto.fit(model, counts, Periods.pooled(model, counts))
            )
            self.note_change(experiment)

    async def catch_up(self, experiment: Experiment, selects: int | None = None) -> None:
        """Take in the latest rewards now, if that is worth it for so many `selects`.

        Without this, a client that alternates batches quickly would learn a step late.
        """
        fitted = experiment.fitted
        if not experiment.needs_fit or experiment.sampler is None:
            return
        if selects is not None and (
            fitted.hits == experiment.counts.hits.sum()
            or fitted.seconds > selects * WORTH_PER_SELECT
        ):
            return
        if experiment in self._running:
            await asyncio.shield(self._running[experiment])
        if experiment.fitted.version != experiment.version:
            await self._refit(experiment)

    async def _refit(self, experiment: Experiment) -> None:
        await asyncio.shield(self._start(experiment))

    def _start(self, experiment: Experiment) -> asyncio.Task[None]:
        if experiment not in self._running:
            self._stale.discard(experiment)
            self._running[experiment] = asyncio.create_task(self._fit(experiment))
        return self._running[experiment]

    async def _fit(self, experiment: Experiment) -> None:
        edits, version = experiment.edits, experiment.version
        try:
            evidence = await self._history.evidence(experiment)
            if edits != experiment.edits or not experiment.needs_fit:
                return
            if experiment.stopped:
                competing = experiment.mask(experiment.servable(self._clock()))
                standing, seconds = await asyncio.to_thread(
                    _timed, lambda: _judge(evidence, competing)
                )
            else:
                fit, seconds = await asyncio.to_thread(_timed, lambda: auto.fit(*evidence))
            if edits == experiment.edits:
                experiment.sampler = (
                    Ranking.of(experiment, *standing) if experiment.stopped else fit
                )
                experiment.fitted = Fitted(version, evidence.counts.hits.sum(), seconds)
                if version != experiment.version:
                    self.note_change(experiment)
        except StorageError:
            await asyncio.sleep(0.1)
            self.note_change(experiment)
        finally:
            del self._running[experiment]


def _staleness(experiment: Experiment) -> float:
    return (experiment.version - experiment.fitted.version) / sqrt(1 + experiment.fitted.hits)


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    started = thread_time()
    return work(), thread_time() - started + READ_SECONDS


def _judge(evidence: Evidence, competing: NDArray[np.bool_]) -> tuple[Floats, int | None]:
    standing = judge(*evidence, competing, settled_before=0)
    return standing.mean, standing.leader
