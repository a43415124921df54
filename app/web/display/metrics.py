"""The metrics that are measured beside the reward, as columns of a table."""

from typing import NamedTuple

from ...service.experiments.state import Experiment
from ...service.results.metrics import MetricView
from .figures import MeanFormat


class MetricColumn(NamedTuple):
    name: str
    measure: MeanFormat
    min: float | None
    max: float | None
    arms: list[MetricView]  # by position

    @property
    def adjusted(self) -> bool:
        return self.arms[0]["adjusted"]

    def is_past(self, mean: float) -> bool:
        return (self.min is not None and mean < self.min) or (
            self.max is not None and mean > self.max
        )


def metric_columns(
    experiment: Experiment, views: dict[str, list[MetricView]]
) -> list[MetricColumn]:
    columns = []
    for metric, (name, arms) in zip(experiment.measures[1:], views.items(), strict=False):
        ranges = (arm["interval"] for arm in arms if arm["interval"])
        narrowest = min((high - low for low, high in ranges), default=0)
        measure = MeanFormat.telling_apart(metric.kind, narrowest / 4)
        columns.append(MetricColumn(name, measure, metric.min, metric.max, arms))
    return columns
