"""Finding which visitors were steered to which arms, so that no arm gets the credit for them.

A feature's values are put in groups that got about the same mix of arms. Within a group the arms
have met like visitors, however many values it holds, so one effect is enough for all of them.
"""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..arrays import Ints
from ..context.encoding import learn_encoding
from ..context.fitting.fit import MOST_VALUES
from ..context.fitting.tastes import PAIRED_FEATURES
from ..context.sample import Sample, Values

# Far more ranges than serving tells apart, since the ends of its own move from fit to fit.
FINE_RANGES, PAIR_RANGES = 200, 24
RANGE_ROWS = 16
STEPS = 12  # to which the root of an arm's share is rounded
MOST_PAIRS = 6
BEYOND_CHANCE = 3.0  # standard deviations
GROUP = ""  # as a feature, under a name that no other can have


class _Division(NamedTuple):
    groups: Ints  # by row
    steering: float  # how far Pearson's statistic of cells against arms is above its usual value
    sd: float  # of that, were arms served at random

    def beyond(self, steering: float = 0) -> float:
        return (self.steering - max(steering, 0)) / self.sd


def in_groups(sample: Sample) -> Sample:
    """Divided by each feature that has steered visitors, and by pairs that did more than either."""
    singles = {
        name: _divide(sample, _cells(column, FINE_RANGES))
        for name, column in sample.features.items()
    }
    pairs = _steering_pairs(sample, singles)
    divisions = [each for each in singles.values() if each.beyond() > BEYOND_CHANCE]
    divisions += pairs.values()
    if not divisions:
        return sample
    # Arms may differ by group. Fitted singly, a pair's features would pass off its effect as that.
    features = {GROUP: max(divisions, key=lambda each: each.steering).groups}
    paired = {name for pair in pairs for name in pair}
    features |= {name: column for name, column in sample.features.items() if name not in paired}
    return replace(sample, features=features, divisions=[each.groups for each in divisions])


def _steering_pairs(
    sample: Sample, singles: dict[str, _Division]
) -> dict[tuple[str, str], _Division]:
    names = sorted(singles, key=lambda name: -singles[name].steering)[:PAIRED_FEATURES]
    cells, found = {name: _cells(sample.features[name], PAIR_RANGES) for name in names}, []
    for a, b in combinations(names, 2):
        pair = _divide(sample, _cells(cells[a] * (cells[b].max() + 1) + cells[b]))
        if (gain := pair.beyond(singles[a].steering)) > BEYOND_CHANCE:
            found.append((gain, (a, b), pair))
    return {names: pair for _, names, pair in sorted(found)[-MOST_PAIRS:]}


def _cells(column: Values, ranges: int = 1) -> Ints:
    """All of a category's values but the rare ones, or even ranges of a number."""
    if column.dtype.kind != "f":
        return learn_encoding(column, len(column)).codes(column)
    known = np.sort(column[np.isfinite(column)])
    ends = known[:: max(len(known) // ranges, RANGE_ROWS)]
    return np.searchsorted(np.append(ends, np.inf), column, side="right")


def _divide(sample: Sample, cells: Ints) -> _Division:
    weight, by_arm = sample.weight, np.bincount(sample.arm, sample.weight)
    # Only the entries that have rows, since a whole table of cells by arms could be huge.
    entries, entry = np.unique(cells * len(by_arm) + sample.arm, return_inverse=True)
    (cell, arm), met = np.divmod(entries, len(by_arm)), np.bincount(entry, weight)
    shares = met / np.bincount(cell, met)[cell]
    pearson = (shares @ (met / by_arm[arm]) - 1) * weight.sum() ** 2 / (weight @ weight)
    freedom = (len(np.unique(cell)) - 1) * (np.count_nonzero(by_arm) - 1)
    # Each cell's mix, as a hash.
    keys = np.random.default_rng(0).integers(2**32, size=len(by_arm))
    mix = np.bincount(cell, np.ceil(STEPS * np.sqrt(shares)) * keys[arm]).astype(np.int64)[cells]
    groups = learn_encoding(mix, MOST_VALUES).codes(mix)
    return _Division(groups, pearson - freedom, np.sqrt(2 * freedom + 1))
