"""Each arm's figures for the metrics that are measured beside the reward."""

from typing import Any

import numpy as np

from ...bandit.analysis.metrics import Timing, misleading_timing
from ...bandit.arrays import Counts, ratio, rough_size
from ...bandit.model import Kind, Model
from ...bandit.subset import Subset
from ...bandit.tracking.stretches import counts_without
from ...store.engine.database import Database
from ...store.engine.session import Session
from ...store.queries.metric_periods import read_metric_periods
from ...store.queries.metrics import read_metrics, read_within
from ..experiments.state import Experiment
from ..experiments.views import Tallies


class MetricView(Tallies):
    """Counts are for life. `mean` is null until the arm has had traffic.

    `adjusted` says that plain averages would mislead, so means compare arms within periods.
    """

    mean: float | None
    interval: tuple[float, float] | None
    adjusted: bool


async def metric_views(
    database: Database, experiment: Experiment, wanted: Subset | None = None
) -> dict[str, list[MetricView]]:
    """By metric, and by arm or by place among the `wanted` ones."""
    measures, tracked, left_out = experiment.measures[1:], experiment.tracked, experiment.left_out
    shape = len(measures), tracked.total

    def timing_of(session: Session, metric: int, kind: Kind, counts: Counts) -> Timing | None:
        sums = kind.cells(counts).sum(axis=0)
        basis = tracked, left_out, rough_size(sums), (counts.impressions > 0).tobytes()
        known = experiment.timings.get(metric)
        if known is None or known[0] != basis:
            own = read_metric_periods(
                session, experiment.id, metric, kind, tracked.counts(counts), tracked
            )
            timing = misleading_timing(own.merged(~own.during(left_out)))
            timing = timing and Timing(*(tracked.spread(each, 0) for each in timing))
            known = experiment.timings[metric] = basis, timing
        return known[1]

    def read(session: Session) -> dict[str, list[MetricView]]:
        lost = read_within(session, experiment.id, left_out, *shape) if left_out else None
        views = {}
        for i, counts in enumerate(read_metrics(session, experiment.id, *shape)):
            kind, fair = measures[i].kind, counts
            if lost is not None and kind.ceiling is not None:
                fair = counts_without(counts, lost[i])
            if timing := timing_of(session, i + 1, kind, counts):
                fair = timing.removed_from(kind, fair)
            both = (wanted.counts(each) if wanted else each for each in (counts, fair))
            views[measures[i].name or ""] = _views(kind, timing is not None, *both)
        return views

    return await database.read(read) if measures else {}


def _views(kind: Kind, adjusted: bool, lifetime: Counts, counts: Counts) -> list[Any]:
    trials, totals = kind.trials(counts.impressions, counts.hits), kind.totals(counts)
    mean, tried = ratio(totals, trials), np.flatnonzero(trials)
    low, high = mean.copy(), mean.copy()
    if least := kind.least_interval(counts):
        ends = least[0][tried], least[1][tried]
    else:
        shape = kind.posterior(Model.plain(kind, len(mean)), counts).shape().take(tried)
        ends = shape.quantile(0.025), shape.quantile(0.975)
    low[tried], high[tried] = np.minimum(ends[0], mean[tried]), np.maximum(ends[1], mean[tried])
    tallies = lifetime.impressions, lifetime.hits, kind.totals(lifetime)
    rows = np.transpose([*tallies, trials, mean, low, high]).tolist()
    return [
        kind.tallies(*tallied)
        | {"mean": mean if trials else None, "interval": (low, high) if trials else None}
        | {"adjusted": adjusted}
        for *tallied, trials, mean, low, high in rows
    ]
