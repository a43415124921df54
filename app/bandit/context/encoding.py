"""A feature's values as a few small codes: a category's commonest values, or a number's ranges."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from .sample import Values

LEAST_ROWS = 8  # a rarer value is pooled
RANGES = 24
WAVES = 8  # the cosines that a number's effect is made of
SMOOTHNESS = 2.5  # waves shorter than this one are expected to be ever lower


class Encoding(NamedTuple):
    """The last code is for the pooled values of a category, or for an unknown number."""

    # A category's hashes, commonest first; or the ranges' upper ends, the last one infinite.
    keys: Values

    @property
    def is_number(self) -> bool:
        return bool(self.keys.dtype.kind == "f")

    @property
    def size(self) -> int:
        return len(self.keys) + 1

    def codes(self, column: Values) -> Ints:
        if self.is_number:
            return np.searchsorted(self.keys, column, side="right")
        if not len(self.keys):
            return np.zeros(len(column), dtype=np.int64)
        order = np.argsort(self.keys)
        nearest = order[np.searchsorted(self.keys[order][:-1], column)]
        return np.where(self.keys[nearest] == column, nearest, len(self.keys))

    def coder(self) -> Callable[[Any], int]:
        """`codes` for one value, without NumPy's overhead."""
        keys = self.keys.tolist()
        if self.is_number:
            return partial(bisect_right, keys)  # NaN is below no key, so it gets the last code
        find, pooled = {key: code for code, key in enumerate(keys)}.get, len(keys)
        return lambda value: find(value, pooled)

    def unknown(self) -> int:
        return self.coder()(np.nan if self.is_number else 0)

    def coarse(self, cells: int) -> Ints:
        """The cell of each code, with at most so many cells for known values."""
        codes = np.arange(self.size)
        if self.is_number:
            return codes * min(cells, len(self.keys)) // len(self.keys)
        return np.minimum(codes, cells)


def learn_encoding(column: Values, most: int) -> Encoding:
    """With `most` keys or fewer."""
    if column.dtype.kind != "f":
        values, counts = np.unique(column, return_counts=True)
        common = np.flatnonzero(counts >= LEAST_ROWS)
        ranked = common[np.argsort(-counts[common], kind="stable")]
        return Encoding(values[ranked[:most]].astype(np.int64))
    known = np.sort(column[np.isfinite(column)])
    ranges = min(most, RANGES)
    # Ranges are narrower toward both ends, where the unusual visitors are.
    shares = (1 - np.cos(np.pi * np.arange(1, ranges) / ranges)) / 2
    ends = np.unique(known[(shares * len(known)).astype(int)]) if len(known) else known
    return Encoding(np.append(ends[ends > known[:1].sum()], np.inf))


def smooth_basis(rows: Ints, waves: int = WAVES) -> Floats:
    """Shapes by (range, wave) that add up to a smooth effect, from the rows in each range.

    The last range is that of unknown numbers, which are like no other.
    """
    known = rows[:-1] ** 0.5 + 1e-9
    middle = (np.cumsum(known) - known / 2) / known.sum()
    order = np.arange(1, min(waves + 1, len(known)))
    heights = 1 / (1 + (order / SMOOTHNESS) ** 2)
    basis = np.zeros((len(rows), len(order) + 1))
    basis[:-1, :-1] = np.cos(np.pi * middle[:, None] * order) * heights
    basis *= np.sqrt(2 / max(float(heights @ heights), 1e-9))
    basis[-1, -1] = 1
    return basis if rows[-1] or not len(order) else basis[:, :-1]
