"""What an experiment measures: its reward, and the metrics beside it."""

from collections.abc import Mapping
from typing import NamedTuple

from ...bandit.kinds import kind_of
from ...bandit.model import Kind
from ...files.header import fold
from ..schemas.errors import invalid
from ..schemas.specs import MOST_METRICS, Configuration, MetricSpec

CLICK = "click"


class Measure(NamedTuple):
    name: str | None  # None for the reward
    kind: Kind
    takes_several: bool
    min: float | None = None
    max: float | None = None

    @property
    def is_guardrail(self) -> bool:
        return self.min is not None or self.max is not None


def measures_of(config: Configuration) -> list[Measure]:
    """The reward comes first, so that a metric's number is its place."""
    kind = kind_of(config.reward.of_kind())
    measures = [Measure(None, kind, kind.takes_several(config.sticky))]
    for name, spec in config.metrics.items():
        kind = kind_of(spec.of_kind())
        measures.append(Measure(name, kind, kind.takes_several(config.sticky), spec.min, spec.max))
    return measures


def counts_clicks(name: str, spec: MetricSpec) -> bool:
    return name == CLICK and kind_of(spec.of_kind()).click_value is not None


def merged(old: Mapping[str, MetricSpec], sent: Mapping[str, MetricSpec]) -> dict[str, MetricSpec]:
    """Metrics are only ever added, since stored values go by their place."""
    metrics = dict(old)
    for name, spec in sent.items():
        if name in old:
            given = {field: getattr(spec, field) for field in spec.model_fields_set}
            spec = old[name].model_copy(update=given)
            if spec.of_kind() != old[name].of_kind():
                raise invalid(f"metrics.{name}: only min and max can change. Add another metric.")
        _check_limits(name, spec)
        metrics[name] = spec
    if len(metrics) > MOST_METRICS:
        raise invalid(f"metrics: an experiment has at most {MOST_METRICS}, and none is removed.")
    if len(set(map(fold, metrics))) < len(metrics):
        raise invalid("metrics: two names differ only in letter case, - or _. Rename one.")
    return metrics


def _check_limits(name: str, spec: MetricSpec) -> None:
    kind, limits = kind_of(spec.of_kind()), [x for x in (spec.min, spec.max) if x is not None]
    if limits and counts_clicks(name, spec):
        raise invalid(f"metrics.{name}: anyone can follow a link, so it cannot be a guardrail.")
    if limits != sorted(limits):
        raise invalid(f"metrics.{name}: min must not be above max.")
    if kind.ceiling is not None and not all(0 <= limit <= kind.ceiling for limit in limits):
        example = " A rate of 3% is 0.03." if kind.click_value else ""
        raise invalid(
            f"metrics.{name}: min and max are means for each impression, so they lie between 0 "
            f"and {kind.ceiling:.15g}.{example}"
        )
