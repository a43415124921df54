"""Running the policies' fits, which take too long for a request, in the background."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from heapq import nlargest
from math import sqrt
from time import monotonic, thread_time
from typing import Any

from ...bandit.arrays import Floats
from ...bandit.tracking.stretches import cells_in, without
from ...store.engine.session import StorageError
from ..experiments.state import Experiment
from .learner import Fitted
from .period_cache import PeriodCache

log = logging.getLogger("highdraw")

REST_FACTOR = 20  # refits in the background take about one part in this many of a core
CLOSE, LONGEST_REST = 0.05, 1.0  # a fit is kept so many seconds, while counts move by no more
READ_SECONDS = 0.0005  # what reading the periods is taken to add to a fit's cost
LONGEST_RANKING = 0.05  # seconds; a report that takes longer has mostly been waiting
FIRST_FIT_SECONDS = 0.3  # longest that a select waits for a fit, when there is none to use
CATCH_UP_SECONDS = 1.0  # longest that a batch or an upload waits for fresh ones
WAIT_PER_SELECT = 0.0002  # seconds of fitting that one item of a batch may wait for


class Fitter:
    """`ranks` gives the order of the arms in a report, by which a stopped experiment serves."""

    def __init__(
        self, period_cache: PeriodCache, ranks: Callable[[Experiment], Awaitable[Floats]]
    ) -> None:
        self._period_cache, self._ranks = period_cache, ranks
        self._stale: set[Experiment] = set()
        self._wake = asyncio.Event()
        self._running: dict[Experiment, asyncio.Task[None]] = {}

    def note_change(self, experiment: Experiment) -> None:
        if (
            experiment not in self._stale
            and experiment.learner.in_use
            and experiment.learner.wants_fit
        ):
            self._stale.add(experiment)
            self._wake.set()

    async def refit_stale(self) -> None:
        """Those that have changed most, once there are any."""
        while not self._stale:
            self._wake.clear()
            await self._wake.wait()
        for experiment in nlargest(1 + len(self._stale) // 100, self._stale, key=_staleness):
            await asyncio.wait([self._start(experiment)])
            await asyncio.sleep(REST_FACTOR * experiment.learner.fitted.seconds)
            rested = monotonic() + LONGEST_REST
            while self._stale == {experiment} and _is_close(experiment) and monotonic() < rested:
                await asyncio.sleep(LONGEST_REST / 20)

    async def provide(self, experiment: Experiment, deadline: float) -> None:
        """Fit an experiment that has no fit, since it was loaded or edited."""
        if experiment.learner.wants_fit:
            # A stopped experiment promises its leader, which the lifetime counts may get wrong.
            if not experiment.stopped:
                deadline = min(deadline, monotonic() + FIRST_FIT_SECONDS)
            await self._wait_until_current(experiment, deadline)
        if not experiment.learner.in_use:  # lifetime counts will have to do for now
            experiment.learner.sampler()
            self.note_change(experiment)

    async def catch_up(self, experiments: Iterable[Experiment], selects: int | None) -> None:
        """Take in the latest rewards now, where that is worth it for so many `selects`.

        Without this, a client that alternates batches quickly would learn a step late.
        """
        deadline = monotonic() + CATCH_UP_SECONDS
        budget = CATCH_UP_SECONDS if selects is None else selects * WAIT_PER_SELECT
        for experiment in experiments:
            learner, fitted = experiment.learner, experiment.learner.fitted
            if not (learner.in_use and learner.wants_fit) or fitted.seconds > budget:
                continue
            if selects is None or fitted.hits != experiment.counts.hits.sum():
                budget -= fitted.seconds
                await self._wait_until_current(experiment, deadline)

    async def _wait_until_current(self, experiment: Experiment, deadline: float) -> None:
        version = experiment.version
        for _ in range(2):  # a fit that is under way may have begun too early
            if experiment.learner.fitted.version < version and monotonic() < deadline:
                await asyncio.wait([self._start(experiment)], timeout=deadline - monotonic())

    def _start(self, experiment: Experiment) -> asyncio.Task[None]:
        if experiment not in self._running:
            self._stale.discard(experiment)
            self._running[experiment] = asyncio.create_task(self._fit(experiment))
        return self._running[experiment]

    async def _fit(self, experiment: Experiment) -> None:
        learner, edits, version = experiment.learner, experiment.edits, experiment.version
        counts = experiment.counts
        seen = Fitted(None, version, counts.hits.sum(), counts.impressions.sum())
        try:
            fit = self._rank if experiment.stopped else self._fit_policy
            fitted = await fit(experiment, seen)
            if fitted and edits == experiment.edits:
                learner.install(fitted)
                if version != experiment.version:
                    self.note_change(experiment)
        except StorageError:
            await asyncio.sleep(0.1)
            self.note_change(experiment)
        except Exception:
            log.exception("Could not fit %s, which goes on with its last fit", experiment.name)
        finally:
            del self._running[experiment]

    async def _fit_policy(self, experiment: Experiment, seen: Fitted) -> Fitted | None:
        learner, edits = experiment.learner, experiment.edits
        evidence = await self._period_cache.evidence(experiment, exact=False)
        if edits != experiment.edits or not learner.policy.needs_fit:
            return None
        if stretches := experiment.left_out:
            learner.leave_out(cells_in(evidence.periods, stretches))
            evidence = without(evidence, stretches)
        return await asyncio.to_thread(_timed_fit, partial(learner.policy.fit, evidence), seen)

    async def _rank(self, experiment: Experiment, seen: Fitted) -> Fitted:
        started = monotonic()
        ranks = await self._ranks(experiment)
        return seen._replace(result=ranks, seconds=min(monotonic() - started, LONGEST_RANKING))


def _is_close(experiment: Experiment) -> bool:
    """Whether a new fit would add little to what the sampler works out from the counts."""
    fitted, counts = experiment.learner.fitted, experiment.counts
    now, then = (counts.hits.sum(), counts.impressions.sum()), (fitted.hits, fitted.impressions)
    return fitted.result is not None and all(
        abs(new - old) <= CLOSE * old for new, old in zip(now, then, strict=True)
    )


def _staleness(experiment: Experiment) -> float:
    fitted = experiment.learner.fitted
    return (experiment.version - fitted.version) / sqrt(1 + fitted.hits)


def _timed_fit(work: Callable[[], Any], seen: Fitted) -> Fitted:
    started = thread_time()
    result = work()
    seconds = thread_time() - started + READ_SECONDS
    return seen._replace(result=result, seconds=seconds)
