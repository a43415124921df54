"""Samplers that take too long to build inside a request: `auto`'s, and a stopped experiment's."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from heapq import nlargest
from math import sqrt
from time import monotonic, thread_time
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ...bandit.beliefs import Arm, Arms, Rng, posterior
from ...bandit.estimation import fit as auto
from ...bandit.evidence import Floats
from ...bandit.periods import Periods
from ...clock import Clock
from ...store.engine.session import StorageError
from ..experiments.state import Experiment, Fitted
from .period_cache import Evidence, PeriodCache

log = logging.getLogger("highdraw")
T = TypeVar("T")

REST_FACTOR = 20  # refits in the background take about one part in this many of a core
READ_SECONDS = 0.0005  # what reading the periods is taken to add to a fit's cost
FIRST_FIT_SECONDS = 0.3  # longest that a select waits for a fit, when there is none to use
CATCH_UP_SECONDS = 1.0  # longest that a batch or an upload waits for fresh ones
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

    def add_pending(self, arm: Arm, count: int = 1) -> None:
        pass


class Fitter:
    def __init__(self, period_cache: PeriodCache, clock: Clock) -> None:
        self._period_cache, self._clock = period_cache, clock
        self._stale: set[Experiment] = set()
        self._wake = asyncio.Event()
        self._running: dict[Experiment, asyncio.Task[None]] = {}

    def note_change(self, experiment: Experiment) -> None:
        if experiment.needs_fit and experiment.sampler is not None:
            self._stale.add(experiment)
            self._wake.set()

    async def refit_stale(self) -> None:
        """Those that have changed most, once there are any."""
        while not self._stale:
            self._wake.clear()
            await self._wake.wait()
        for experiment in nlargest(1 + len(self._stale) // 100, self._stale, key=_staleness):
            await asyncio.wait([self._start(experiment)])
            await asyncio.sleep(REST_FACTOR * experiment.fitted.seconds)

    async def provide(self, experiment: Experiment) -> None:
        """Give a sampler to an experiment that has none, since it was loaded or edited."""
        await self._wait_until_current(experiment, monotonic() + FIRST_FIT_SECONDS)
        if experiment.sampler is None and experiment.needs_fit:
            model, counts = experiment.model, experiment.copy_counts()
            experiment.sampler = (
                Ranking.by_lifetime(experiment)
                if experiment.stopped
                else auto.fit(model, counts, Periods.pooled(model, counts))
            )
            self.note_change(experiment)

    async def catch_up(self, experiments: Iterable[Experiment], selects: int | None) -> None:
        """Take in the latest rewards now, where that is worth it for so many `selects`.

        Without this, a client that alternates batches quickly would learn a step late.
        """
        deadline = monotonic() + CATCH_UP_SECONDS
        budget = CATCH_UP_SECONDS if selects is None else selects * WORTH_PER_SELECT
        for experiment in experiments:
            fitted = experiment.fitted
            if experiment.sampler is None or not experiment.needs_fit or fitted.seconds > budget:
                continue
            if selects is None or fitted.hits != experiment.counts.hits.sum():
                budget -= fitted.seconds
                await self._wait_until_current(experiment, deadline)

    async def _wait_until_current(self, experiment: Experiment, deadline: float) -> None:
        version = experiment.version
        for _ in range(2):  # a fit that is under way may have begun too early
            if experiment.fitted.version < version and monotonic() < deadline:
                await asyncio.wait([self._start(experiment)], timeout=deadline - monotonic())

    def _start(self, experiment: Experiment) -> asyncio.Task[None]:
        if experiment not in self._running:
            self._stale.discard(experiment)
            self._running[experiment] = asyncio.create_task(self._fit(experiment))
        return self._running[experiment]

    async def _fit(self, experiment: Experiment) -> None:
        edits, version = experiment.edits, experiment.version
        try:
            evidence = await self._period_cache.evidence(experiment)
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
        except Exception:
            log.exception("Could not fit %s, which goes on with its last fit", experiment.name)
        finally:
            del self._running[experiment]


def _staleness(experiment: Experiment) -> float:
    return (experiment.version - experiment.fitted.version) / sqrt(1 + experiment.fitted.hits)


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    started = thread_time()
    return work(), thread_time() - started + READ_SECONDS


def _judge(evidence: Evidence, competing: NDArray[np.bool_]) -> tuple[Floats, int | None]:
    from ...bandit.analysis.report import (
        judge,  # with SciPy, which a worker that only serves never needs
    )

    standing = judge(*evidence, competing, settled_before=0)
    return standing.mean, standing.leader
