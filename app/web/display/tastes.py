"""Which features matter, and which arm suits each value of one of them."""

from math import hypot
from typing import NamedTuple

from ...service.results.segments import ArmInSegment, FeatureGain, SegmentView
from ...store.rows import Arm
from .readout import Readout

MOST_COLUMNS = 6
CLEAR_GAP = 2  # standard deviations by which an arm must beat all others to be preferred


class Row(NamedTuple):
    value: str | None  # None stands for rare and unknown ones
    impressions: int
    means: list[float]  # for each column
    leader: str | None
    clear: bool


class Grid(NamedTuple):
    columns: list[Arm]
    rows: list[Row]

    @property
    def preferences(self) -> dict[str | None, list[str | None]]:
        """For each arm that is clearly best for some values, those values."""
        found: dict[str | None, list[str | None]] = {}
        for row in self.rows:
            if row.clear:
                found.setdefault(row.leader, []).append(row.value)
        return found


def that_matter(features: list[FeatureGain], readout: Readout) -> list[FeatureGain]:
    """A gain within the doubt about the best known arm's mean could be noise."""
    if readout.leader is None:
        return []
    doubt = readout.summary.sd[readout.tried].min(initial=float("inf"))
    return [feature for feature in features if feature["gain"] > doubt]


def grid(segments: list[SegmentView], readout: Readout) -> Grid:
    """The columns are the arms that lead for some value, and then the best of the others."""
    rivals = [a for a in readout.ranked if readout.tried[a.position] and readout.live[a.position]]
    leaders = {segment["leader"] for segment in segments}
    columns = sorted(rivals, key=lambda arm: arm.name not in leaders)[:MOST_COLUMNS]
    rows = [
        Row(
            segment["value"],
            segment["impressions"],
            [each["mean"] for each in _estimates(segment, columns).values()],
            segment["leader"],
            _is_clear(segment, rivals),
        )
        for segment in segments
    ]
    return Grid(columns, rows)


def _estimates(segment: SegmentView, arms: list[Arm]) -> dict[str, ArmInSegment]:
    by_name = {each["name"]: each for each in segment["arms"]}
    return {arm.name: by_name[arm.name] for arm in arms}


def _is_clear(segment: SegmentView, rivals: list[Arm]) -> bool:
    arms = _estimates(segment, rivals)
    best = arms.pop(segment["leader"] or "", None)
    if best is None or not arms:
        return False
    return all(
        best["mean"] - arm["mean"] > CLEAR_GAP * hypot(best["sd"], arm["sd"])
        for arm in arms.values()
    )
