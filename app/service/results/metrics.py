"""Each arm's figures for the metrics that are measured beside the reward."""

import asyncio
from functools import partial
from typing import Any

import numpy as np
from cachetools import LRUCache

from ...bandit.analysis.like_visitors import on_like_visitors
from ...bandit.analysis.metrics import Timing, misleading_timing
from ...bandit.arrays import Counts, Flags, Floats, ratio, rough_size
from ...bandit.model import Kind, Model
from ...bandit.subset import Subset
from ...bandit.tracking.stretches import counts_without
from ...clock import Clock
from ...store.engine.database import Database
from ...store.engine.session import Session
from ...store.queries.metric_periods import read_metric_periods
from ...store.queries.metrics import read_metrics, read_within
from ...store.queries.visitors import visitors_return
from ..experiments.state import Experiment
from ..experiments.views import Tallies, known
from ..learning.sampling import read_metric_sample

CACHED_ARMS = 500_000


class MetricView(Tallies):
    """Counts are for life. `average` is what the arm's own visitors did, which a guardrail judges.

    `mean` and `interval` are for comparing arms, and `adjusted` says that they allow for unlike
    times or visitors. An arm that is not `comparable` has its average as its mean, and no interval.
    All three figures are null until the arm has had traffic.
    """

    average: float | None
    mean: float | None
    interval: tuple[float, float] | None
    adjusted: bool
    comparable: bool


class Metrics:
    """Figures are means and the ends of their intervals, by (3, arm), or NaN if not comparable."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._one_at_a_time = asyncio.Lock()  # each fit holds its whole sample in memory
        self._fitted: LRUCache[tuple[int, int], tuple[object, Floats]] = LRUCache(
            CACHED_ARMS, getsizeof=lambda entry: entry[1].shape[1] + 100
        )

    async def views(
        self, experiment: Experiment, wanted: Subset | None = None
    ) -> dict[str, list[MetricView]]:
        """By metric, and by arm or by place among the `wanted` ones."""
        if not experiment.metrics:
            return {}
        measures, tracked = experiment.measures[1:], experiment.tracked
        left_out, shape = experiment.left_out, (len(measures), tracked.total)
        shown = wanted or Subset(np.arange(tracked.total), tracked.total)
        stopped = shown.take(_stopped_early(experiment, self._clock()))
        fitted = await self._on_like_visitors(experiment) if experiment.is_targeted else []

        def read(session: Session) -> dict[str, list[MetricView]]:
            lost = read_within(session, experiment.id, left_out, *shape) if left_out else None
            # Its visitors had to move on, while those of the others went on adding to theirs.
            cut_short = stopped & (stopped.any() and visitors_return(session, experiment.id))
            views = {}
            for i, counts in enumerate(read_metrics(session, experiment.id, *shape)):
                kind, kept, timing = measures[i].kind, counts, None
                if lost is not None and kind.ceiling is not None:
                    kept = counts_without(counts, lost[i])
                if fitted:
                    figures = fitted[i][:, shown.positions]
                else:
                    timing = _timing(session, experiment, tracked, i + 1, counts)
                    fair = timing.removed_from(kind, kept) if timing else kept
                    figures = _figures(kind, shown.counts(fair))
                figures[:, cut_short] = np.nan
                both = map(shown.counts, (counts, kept))
                views[measures[i].name or ""] = _views(kind, bool(fitted or timing), figures, *both)
            return views

        return await self._database.read(read)

    async def _on_like_visitors(self, experiment: Experiment) -> list[Floats]:
        """A metric is fitted again only once its counts have changed by some hundredths."""
        measures, arms, found = experiment.measures[1:], experiment.tracked, []
        read = partial(read_metrics, experiment=experiment.id, metrics=len(measures))
        lifetimes = await self._database.read(partial(read, arms=arms.total))
        traffic = experiment.config.features, experiment.targeting.dictated, experiment.left_out
        shared = arms.total, arms.positions.tobytes(), *traffic
        for metric, counts in enumerate(lifetimes, start=1):
            kind = measures[metric - 1].kind
            basis = *shared, kind, rough_size(kind.cells(counts).sum(axis=0))
            found.append(await self._fit(experiment, arms, metric, counts, basis))
        return found

    async def _fit(
        self, experiment: Experiment, arms: Subset, metric: int, counts: Counts, basis: object
    ) -> Floats:
        key, kind = (experiment.id, metric), experiment.measures[metric].kind

        def kept() -> Floats | None:
            entry = self._fitted.get(key)
            return entry[1] if entry and entry[0] == basis else None

        if (figures := kept()) is not None:
            return figures
        async with self._one_at_a_time:
            if (figures := kept()) is not None:  # another report has just fitted it
                return figures
            sample, absent = await read_metric_sample(self._database, experiment, metric, counts)
            figures = await asyncio.to_thread(on_like_visitors, sample, kind, counts, arms, absent)
            self._fitted[key] = basis, figures
            return figures


def _stopped_early(experiment: Experiment, now: int) -> Flags:
    """The arms of a sticky experiment that have ever stopped while another went on."""
    if not experiment.config.sticky:
        return np.zeros(len(experiment.arms), dtype=bool)
    until = experiment.served_until(now)
    stopped: Flags = until < until.max()
    stopped[[arm for arm, _ in experiment.status.breaks]] = True
    return stopped


def _timing(
    session: Session, experiment: Experiment, tracked: Subset, metric: int, counts: Counts
) -> Timing | None:
    kind, left_out = experiment.measures[metric].kind, experiment.left_out
    sums = kind.cells(counts).sum(axis=0)
    basis = tracked, left_out, rough_size(sums), (counts.impressions > 0).tobytes()
    entry = experiment.timings.get(metric)
    if entry is None or entry[0] != basis:
        own = read_metric_periods(
            session, experiment.id, metric, kind, tracked.counts(counts), tracked
        )
        timing = misleading_timing(own.merged(~own.during(left_out)))
        timing = timing and Timing(*(tracked.spread(each, 0) for each in timing))
        entry = experiment.timings[metric] = basis, timing
    return entry[1]


def _averages(kind: Kind, counts: Counts) -> Floats:
    trials = kind.trials(counts.impressions, counts.hits)
    return np.where(trials > 0, ratio(kind.totals(counts), trials), np.nan)


def _figures(kind: Kind, counts: Counts) -> Floats:
    mean = _averages(kind, counts)
    low, high, tried = mean.copy(), mean.copy(), np.flatnonzero(~np.isnan(mean))
    if least := kind.least_interval(counts):
        ends = least[0][tried], least[1][tried]
    else:
        shape = kind.posterior(Model.plain(kind, len(mean)), counts).shape().take(tried)
        ends = shape.quantile(0.025), shape.quantile(0.975)
    low[tried], high[tried] = np.minimum(ends[0], mean[tried]), np.maximum(ends[1], mean[tried])
    return np.array([mean, low, high])


def _views(
    kind: Kind, adjusted: bool, figures: Floats, lifetime: Counts, kept: Counts
) -> list[Any]:
    tallies = lifetime.impressions, lifetime.hits, kind.totals(lifetime)
    averages = _averages(kind, kept)
    comparable = ~np.isnan(figures[0] + averages)
    return [
        kind.tallies(*tallied)
        | {
            "average": (own := known(average)),
            "mean": mean if fair else own,
            "interval": (low, high) if fair else None,
            "adjusted": adjusted and bool(fair),
            "comparable": bool(fair),
        }
        for *tallied, average, fair, mean, low, high in np.transpose(
            [*tallies, averages, comparable, *figures]
        ).tolist()
    ]
