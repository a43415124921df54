"""What the experiment has earned over its holdout, as a sentence and as a chart's data."""

from typing import Any, NamedTuple

from ...sentences import lift_in_words
from ...service.experiments.state import Experiment
from ...service.results.lift import LiftAt
from .figures import MeanFormat


class Lift(NamedTuple):
    sentence: str
    title: str
    chart: dict[str, Any]


def describe_lift(experiment: Experiment, points: list[LiftAt], measure: MeanFormat) -> Lift | None:
    """Rewards that add up are charted as a total, and scores as a difference of averages."""
    if not (points and (holdout := experiment.config.holdout)):
        return None
    words = measure.terms
    rows = []
    for point in points:
        scale = point["impressions"] if words.adds_up else 1
        rows.append([point["at"], *(scale * x for x in (point["mean"], *point["interval"]))])
    chart = {"points": rows, "format": ",.0f" if words.style == "%" else measure.format}
    gained = (
        f"Extra {words.total_field or words.rewards}" if words.adds_up else f"Gain in {words.mean}"
    )
    return Lift(lift_in_words(points[-1], experiment.kind, holdout.arm), gained, chart)
