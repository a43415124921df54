"""Each arm's figures for the metrics that are measured beside the reward."""

from typing import Any

import numpy as np

from ...bandit.arrays import Counts, ratio
from ...bandit.model import Kind, Model
from ...bandit.subset import Subset
from ...store.engine.database import Database
from ...store.engine.session import Session
from ...store.queries.metrics import read_metrics
from ..experiments.state import Experiment
from ..experiments.views import Tallies


class MetricView(Tallies):
    """`mean` is the plain average over the arm's own traffic, and null until it has had any."""

    mean: float | None
    interval: tuple[float, float] | None


async def metric_views(
    database: Database, experiment: Experiment, wanted: Subset | None = None
) -> dict[str, list[MetricView]]:
    """By metric, and by arm or by place among the `wanted` ones."""
    measures, arms = experiment.measures[1:], len(experiment.arms)

    def read(session: Session) -> dict[str, list[MetricView]]:
        found = zip(
            measures, read_metrics(session, experiment.id, len(measures), arms), strict=True
        )
        return {
            measure.name or "": _views(measure.kind, wanted.counts(counts) if wanted else counts)
            for measure, counts in found
        }

    return await database.read(read) if measures else {}


def _views(kind: Kind, counts: Counts) -> list[Any]:
    trials, totals = kind.trials(counts.impressions, counts.hits), kind.totals(counts)
    mean, tried = ratio(totals, trials), np.flatnonzero(trials)
    low, high = mean.copy(), mean.copy()
    if least := kind.least_interval(counts):
        ends = least[0][tried], least[1][tried]
    else:
        shape = kind.posterior(Model.plain(kind, len(mean)), counts).shape().take(tried)
        ends = shape.quantile(0.025), shape.quantile(0.975)
    low[tried], high[tried] = np.minimum(ends[0], mean[tried]), np.maximum(ends[1], mean[tried])
    rows = np.transpose([counts.impressions, counts.hits, totals, trials, mean, low, high]).tolist()
    return [
        kind.tallies(*tallied)
        | {"mean": mean if trials else None, "interval": (low, high) if trials else None}
        for *tallied, trials, mean, low, high in rows
    ]
