"""Which features matter, and who prefers what, as the contextual model has it."""

from collections.abc import Mapping
from math import isfinite
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from ...bandit.arrays import Flags
from ...bandit.context.summary import Predictions, Segment
from ...bandit.subset import Subset
from ..experiments.state import Experiment


class FeatureGain(TypedDict):
    """`gain` is the reward per impression that choosing by this feature is estimated to add."""

    name: str
    gain: float


class ArmInSegment(TypedDict):
    name: str
    mean: float
    sd: float


class SegmentView(TypedDict):
    """A null `value` stands for rare and unknown ones. A number's `range` leaves out its end."""

    value: str | None
    range: NotRequired[tuple[float | None, float | None]]
    impressions: int
    leader: str | None
    arms: list[ArmInSegment]


class Segments(NamedTuple):
    found: list[Segment]
    labels: Mapping[int, str]
    arms: Subset


def gains(
    experiment: Experiment, predictions: Predictions | None, live: Flags
) -> list[FeatureGain]:
    found = predictions.gains(np.flatnonzero(live)) if predictions and live.any() else {}
    ranked = sorted(experiment.config.features, key=lambda name: -found.get(name, 0))
    return [{"name": name, "gain": found.get(name, 0.0)} for name in ranked]


def segment_views(experiment: Experiment, segments: Segments, can_lead: Flags) -> list[SegmentView]:
    """The impressions are shared out as they are in the model's sample."""
    views: list[SegmentView] = []
    scale = experiment.counts.impressions.sum() / max(sum(s.impressions for s in segments.found), 1)
    tracked = [experiment.arms[position] for position in segments.arms.positions.tolist()]
    can_lead = segments.arms.take(can_lead)
    for value, impressions, (means, sds) in segments.found:
        arms = zip(tracked, means.tolist(), sds.tolist(), strict=True)
        best = int(np.where(can_lead, means, -np.inf).argmax())
        view: SegmentView = {
            "value": segments.labels.get(value) if isinstance(value, int) else None,
            "impressions": round(impressions * scale),
            "leader": tracked[best].name if can_lead.any() else None,
            "arms": [
                {"name": arm.name, "mean": mean, "sd": sd}
                for arm, mean, sd in arms
                if experiment.lists(arm)
            ],
        }
        if isinstance(value, tuple):
            low, high = (end if isfinite(end) else None for end in value)
            view |= {"value": _range_in_words(low, high), "range": (low, high)}
        views.append(view)
    return views


def _range_in_words(low: float | None, high: float | None) -> str:
    start, end = (None if each is None else f"{float(f'{each:.4g}'):,.15g}" for each in (low, high))
    if start and end:
        return f"{start} to under {end}"
    return f"under {end}" if end else f"{start} or more" if start else "any"
