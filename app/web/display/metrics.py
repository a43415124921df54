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
        return any(arm["adjusted"] for arm in self.arms)

    @property
    def comparable(self) -> bool:
        return all(arm["comparable"] or arm["mean"] is None for arm in self.arms)

    def is_past(self, average: float) -> bool:
        return (self.min is not None and average < self.min) or (
            self.max is not None and average > self.max
        )


def metric_columns(
    experiment: Experiment, views: dict[str, list[MetricView]]
) -> list[MetricColumn]:
    columns = []
    for metric, (name, arms) in zip(experiment.measures[1:], views.items(), strict=False):
        widths = [arm["interval"][1] - arm["interval"][0] for arm in arms if arm["interval"]]
        # With no interval to go by, an average gets two or three digits.
        widths = widths or [abs(arm["average"]) / 10 for arm in arms if arm["average"]]
        narrowest = min(widths, default=0)
        measure = MeanFormat.telling_apart(metric.kind, narrowest / 4)
        columns.append(MetricColumn(name, measure, metric.min, metric.max, arms))
    return columns
