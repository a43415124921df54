"""In an export, a sticky visitor's returns add to the row of their impression of that arm."""

from collections import defaultdict

import numpy as np

from ...bandit.arrays import Flags, Floats, Ints
from ...bandit.kinds import KINDS

NO_HOLDER = -1


def holders_of(visitor: Ints, arm: Ints, seen: Flags, is_export: bool) -> Ints:
    """For each row, the row of the impression that its value counts for. Visitor 0 is unknown."""
    holders = np.where(seen, np.arange(len(seen)), NO_HOLDER)
    if is_export and (returns := ~seen & (visitor > 0)).any():
        _, pair = np.unique(visitor * (arm.max() + 1) + arm, return_inverse=True)
        latest = np.full(len(seen), NO_HOLDER)
        np.maximum.at(latest, pair, holders)
        holders[returns] = latest[pair[returns]]
    return holders


def combined(kind: str, values: Floats, counts: Floats, holders: Ints) -> Floats:
    """Each impression's value with those of its returns, joined as the server joins them.

    `counts` is how many rewards each value was made of, or NaN if the log does not say.
    """
    elsewhere = (holders != np.arange(len(values))) & (holders != NO_HOLDER)
    later = defaultdict(list)
    for row in np.flatnonzero(elsewhere & ~np.isnan(values)):
        later[holders[row]].append(row)
    joined, weights = values.copy(), np.fmax(counts, 1)
    for holder, rows in later.items():
        rows += [] if np.isnan(values[holder]) else [holder]
        joined[holder] = KINDS[kind].combined(values[rows].tolist(), weights[rows].tolist())
    return joined
