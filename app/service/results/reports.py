"""The report and the history, worked out in a thread so that selects go on."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from ...bandit.analysis.finality import Finality
from ...bandit.analysis.report import Summary, contenders, summarise
from ...bandit.analysis.winner import wins_on_estimates
from ...bandit.arrays import Floats, rough_size
from ...bandit.context.model import ContextModel
from ...bandit.context.summary import Estimates, Predictions
from ...bandit.periods import Evidence
from ...bandit.tracking.stretches import without
from ...clock import NEVER, Clock
from ...quoting import quoted
from ...store.engine.database import Database
from ...store.queries.labels import find_labels
from ...store.queries.periods import read_late_cells
from ..experiments.state import Experiment
from ..learning.period_cache import PeriodCache
from ..learning.trainer import Trainer
from ..schemas.errors import invalid
from .findings import Findings, Tracked
from .lift import current_lift, lift_over_time
from .matched import read_matched
from .metrics import Metrics
from .segments import FeatureGain, Segments, SegmentView, gains, segment_views
from .views import Beside, HistoryView, Report, period_views, report_view

CACHED_ARMS = 50_000

# Brings an experiment's silences up to date, and gives its evidence.
Review = Callable[[Experiment], Awaitable[Evidence]]


class _Predicted(NamedTuple):
    """What follows from a contextual model alone, and so outlasts many changes to the counts."""

    model: ContextModel | None
    basis: object
    features: list[FeatureGain]
    predictions: Predictions | None
    arms: Estimates | None


class _Entry(NamedTuple):
    basis: object
    summary: Summary
    predicted: _Predicted


class _Latest(NamedTuple):
    experiment: int
    model: ContextModel | None
    begun: float
    findings: Findings
    finality: Finality
    served_until: Floats


class Reports:
    def __init__(
        self,
        database: Database,
        period_cache: PeriodCache,
        review: Review,
        trainer: Trainer,
        clock: Clock,
    ) -> None:
        self._database, self._period_cache = database, period_cache
        self._review, self._trainer, self._clock = review, trainer, clock
        self.metrics = Metrics(database, clock)
        # More threads would only crowd out the event loop, and each would hold its own arrays.
        self._one_at_a_time, self._one_view_at_a_time = asyncio.Lock(), asyncio.Lock()
        self._latest: _Latest | None = None
        self._cache: LRUCache[int, _Entry] = LRUCache(CACHED_ARMS, getsizeof=_size)
        self._settled: LRUCache[object, Estimates | None] = LRUCache(100)

    async def findings(self, experiment: Experiment) -> Findings:
        *_, findings, finality, served_until = await self._current(experiment)
        arms, evidence, summary = findings.tracked
        if not summary.modelled or summary.winner is None:
            return findings
        until = contenders(served_until, summary.tried)
        final = await self._holds_when_settled(
            experiment, findings.tracked, summary.winner, until, finality
        )
        return replace(
            findings, tracked=Tracked(arms, evidence, replace(summary, provisional=not final))
        )

    async def ranks(self, experiment: Experiment) -> Floats:
        """By tracked arm."""
        return (await self._current(experiment)).findings.tracked.summary.ranks

    async def _current(self, experiment: Experiment) -> _Latest:
        """Callers who wait together share the first findings that are begun after they asked."""
        asked = monotonic()
        by_model = experiment.is_targeted or experiment.config.features
        model = None
        if by_model:
            await self._review(experiment)  # so that the model leaves out what it must
            model = await self._trainer.current(experiment)
        async with self._one_at_a_time:
            latest = self._latest
            # Findings that were begun later may still rest on a model that was fetched earlier.
            same = latest and latest.experiment == experiment.id and latest.model is model
            if not (latest and same and latest.begun > asked):
                latest = self._latest = await self._find(experiment, model)
        return latest

    async def _find(self, experiment: Experiment, model: ContextModel | None) -> _Latest:
        begun = monotonic()
        now, version, window = self._clock(), experiment.version, experiment.window
        every_until, tags = experiment.served_until(now), experiment.tags
        edits, arms = experiment.edits, experiment.tracked
        whole = experiment.model, experiment.copy_counts()
        everything, left_out = await self._review(experiment), experiment.left_out
        evidence = without(everything, left_out)
        served_until, finality = arms.take(every_until), Finality(now, window)
        unmatched = None
        if experiment.config.sticky:
            read = partial(read_late_cells, experiment=experiment.id, arms=arms)
            late = await self._database.read(read)
            resumed = np.isin(arms.positions, [arm for arm, _ in experiment.status.breaks])
            recent, unmatched = late.take(late.times < NEVER), late.take(late.times == NEVER)
            finality = Finality(now, window, recent, resumed)
        basis = (
            version,
            left_out,
            id(model),
            served_until.tobytes(),
            finality.stage(evidence.periods),
        )

        entry, live = self._cache.get(experiment.id), served_until == np.inf

        def work_out() -> _Entry:
            known, predicted_from = entry.predicted if entry else None, (edits, live.tobytes())
            if not (known and known.model is model and known.basis == predicted_from):
                predictions = Predictions(model, tags, arms.positions) if model else None
                estimates = predictions.arms() if predictions else None
                features = gains(experiment, predictions, live)
                known = _Predicted(model, predicted_from, features, predictions, estimates)
            modelled = known.arms if experiment.is_targeted else None
            return _Entry(basis, summarise(evidence, served_until, finality, modelled), known)

        if entry is None or entry.basis != basis:
            if unmatched and len(unmatched.times):
                undo = partial(read_matched, experiment.id, arms, everything, unmatched)
                matched = without(await self._database.read(undo), left_out)
                finality = finality._replace(matched=matched.periods)
            entry = self._cache[experiment.id] = await asyncio.to_thread(work_out)
        tracked = Tracked(arms, evidence, entry.summary)
        features, predictions = entry.predicted.features, entry.predicted.predictions
        findings = Findings(tracked, everything.periods, *whole, features, predictions)
        return _Latest(experiment.id, model, begun, findings, finality, served_until)

    async def view(
        self, experiment: Experiment, findings: Findings, unrecorded: dict[str, int]
    ) -> Report:
        # Outside the lock, so that other reports do not wait while a metric is fitted.
        metrics = await self.metrics.views(experiment, findings.tracked.arms)
        async with self._one_view_at_a_time:
            lift = await current_lift(self._database, experiment, self._clock())
            beside = Beside(lift, metrics)
            return await asyncio.to_thread(report_view, experiment, findings, beside, unrecorded)

    async def segments(
        self, experiment: Experiment, findings: Findings, feature: str
    ) -> list[SegmentView]:
        if feature not in experiment.config.features:
            declared = ", ".join(experiment.config.features) or "none"
            raise invalid(
                f"by: {quoted(feature)} is not among the experiment's features ({declared})."
            )
        if findings.predictions is None:
            return []
        found = await asyncio.to_thread(findings.predictions.segments, feature)
        hashes = [each.value for each in found if isinstance(each.value, int)]
        labels = await self._database.read(
            partial(find_labels, experiment=experiment.id, hashes=hashes)
        )
        tried = findings.summary.tried
        can_lead = tried & (experiment.served_until(self._clock()) == np.inf)[: len(tried)]
        segments = Segments(found, labels, findings.tracked.arms)
        return await asyncio.to_thread(segment_views, experiment, segments, can_lead)

    async def _holds_when_settled(
        self,
        experiment: Experiment,
        tracked: Tracked,
        winner: int,
        until: Floats,
        finality: Finality,
    ) -> bool:
        """Whether a model's winner wins on the settled log: now and, if sticky, a window ago."""
        (now, window, late, *_), (arms, evidence, _) = finality, tracked
        for as_of in (now, now - window) if late else (now,):
            settled = evidence.periods.ends < as_of - window
            if not settled.any():
                return False
            # Fitted again only once the settled part has changed by some hundredths.
            sizes = rough_size(abs(evidence.periods.cells[settled].sum(axis=0)).sum(axis=0))
            since = late and as_of < now and int((late.times > as_of).sum())
            key = experiment.id, arms.positions.tobytes(), as_of < now, sizes, since
            if key not in self._settled:
                model = await self._trainer.fit(experiment, as_of - window, as_of)
                predictions = (
                    Predictions(model, experiment.tags, arms.positions) if model.rows else None
                )
                self._settled[key] = (
                    await asyncio.to_thread(predictions.arms) if predictions else None
                )
            estimates = self._settled[key]
            if not (estimates and wins_on_estimates(evidence, winner, until, estimates)):
                return False
        return True

    async def history(self, experiment: Experiment) -> HistoryView:
        lift = await lift_over_time(self._database, experiment, self._clock())
        async with self._one_view_at_a_time:
            arms = experiment.tracked_arms
            evidence = await self._period_cache.evidence(experiment, exact=False)
            periods = await asyncio.to_thread(period_views, arms, evidence)
        return {"experiment": experiment.name, "periods": periods, "lift": lift}


def _size(entry: _Entry) -> int:
    return min((len(entry.summary.mean) + 100) * (5 if entry.predicted.model else 1), CACHED_ARMS)
