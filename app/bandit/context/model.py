"""A fitted model: plain arrays, which one worker fits and the others load."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Ints
from .encoding import Encoding
from .sample import Tags

Singles = NDArray[np.float32]

# A fit is due once the decisions, or the rewards, have grown by this share of the last sample.
GROWTH = 0.07
FEWEST_DECISIONS, FEWEST_REWARDS = 20, 5
LIKELY = 0.8  # the chance that some table matters, above which the model personalises


class Effects(NamedTuple):
    """What a feature, a pair of them or, with none, the arm itself adds to the predictor."""

    # For each feature, what each of its codes adds to the number of the visitor's cell.
    cells: dict[str, Ints]
    # For each of the `groupings`, by (3, cell, group): the means, their variances, and the further
    # variances from not knowing what is common to all arms.
    effects: list[Singles]
    chance: float  # that these effects are not all zero


class Audience(NamedTuple):
    """Visitors drawn evenly from the sample, to average over."""

    codes: dict[str, NDArray[np.uint8]]
    baseline: Floats  # the part of each one's predictor that is common to all arms
    impressions: dict[str, Floats]  # by code, in the whole sample


class Probes(NamedTuple):
    """The chances of serving an arm that does not score highest, to learn whether tastes differ."""

    runner_up: float
    unmet: dict[str, Singles]  # by a feature's (code, arm), where the arm has met too few of those


@dataclass(frozen=True, slots=True)
class ContextModel:
    """Arrays by arm have an entry for each of `arms`, and one more that stands for every other."""

    family: str
    origin: float  # a mean reward is `origin + unit * family.mean(predictor)`
    unit: float
    arms: Ints  # their positions, rising
    encodings: dict[str, Encoding]
    tag_values: dict[str, list[str]]  # those that some arms share
    tables: list[Effects]  # the first is that of the arms themselves
    trials: Floats  # by arm, with as many more as the prior is worth
    extra_variance: Floats  # by arm, for being shown in other periods or candidate sets
    # By arm, and only for reports: for leaning on the arms' average, which is in doubt too, and for
    # what a change made the fit forget about the arm's visitors.
    shared_variance: Floats
    probes: Probes
    audience: Audience
    since: int  # the first position that the model rests on
    rows: int
    hits: int

    @property
    def personalises(self) -> bool:
        return tastes_differ(table.chance for table in self.tables[1:])

    def is_due(self, decisions: int, rewards: int) -> bool:
        """Whether to fit again, after so many new decisions and new or corrected rewards."""
        enough_decisions = max(GROWTH * self.rows, FEWEST_DECISIONS)
        return decisions >= enough_decisions or rewards >= max(GROWTH * self.hits, FEWEST_REWARDS)


def tastes_differ(chances: Iterable[float]) -> bool:
    """Whether visitors are likely to, given the chance that each table of tastes matters."""
    return any(chance > LIKELY for chance in chances)


def groupings(fitted_arm: Ints, tag_values: Mapping[str, list[str]], tags: Tags) -> list[Ints]:
    """Each arm's group: first by itself, then by each tag. The last group takes all others."""
    found = [fitted_arm]
    for name, values in tag_values.items():
        places: dict[str | None, int] = {value: place for place, value in enumerate(values)}
        found.append(np.array([places.get(arm.get(name), len(values)) for arm in tags]))
    return found
