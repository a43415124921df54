"""What is known of an experiment at one moment, for its report and its pages."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ...bandit.analysis.report import Summary
from ...bandit.arrays import IMPRESSIONS, Counts, Ints
from ...bandit.context.summary import Predictions
from ...bandit.model import Model
from ...bandit.periods import Evidence, Periods
from ...bandit.shapes import Shape
from ...bandit.subset import Subset
from .segments import FeatureGain


class Tracked(NamedTuple):
    """Arrays have an entry for each of `arms`, by its place among them."""

    arms: Subset
    evidence: Evidence  # without the stretches whose rewards were lost
    summary: Summary


@dataclass
class Findings:
    """`summary` has an entry for every arm, but is blank for untracked ones."""

    tracked: Tracked
    periods: Periods  # of the tracked arms, with nothing left out
    model: Model
    counts: Counts
    features: list[FeatureGain]
    predictions: Predictions | None

    @property
    def left_out(self) -> int:
        """The impressions that the estimates do not rest on."""
        lost = self.periods.cells - self.tracked.evidence.periods.cells
        return int(lost[..., IMPRESSIONS].sum())

    @cached_property
    def summary(self) -> Summary:
        arms, _, summary = self.tracked
        leader, winner = (
            None if place is None else int(arms.positions[place])
            for place in (summary.leader, summary.winner)
        )
        return replace(
            summary,
            leader=leader,
            winner=winner,
            tried=arms.spread(summary.tried, False),
            ranks=arms.spread(summary.ranks, np.nan),
            mean=arms.spread(summary.mean, np.nan),
            sd=arms.spread(summary.sd, np.nan),
            low=arms.spread(summary.low, np.nan),
            high=arms.spread(summary.high, np.nan),
            prob_best=arms.spread(summary.prob_best, 0),
            expected_loss=arms.spread(summary.expected_loss, np.nan),
            shape=cast(Shape, _ByPosition(summary.shape, arms)),
        )


class _ByPosition(NamedTuple):
    """A summary only ever takes arms from its shape."""

    shape: Shape
    arms: Subset

    def take(self, positions: Ints) -> Shape:
        return self.shape.take(self.arms.places(positions))
