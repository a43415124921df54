"""A feature's column. A file does not say which features are numbers, so the cells decide."""

from contextlib import suppress
from zlib import crc32

import numpy as np

from ...bandit.arrays import Floats, Ints
from ...bandit.context.sample import Values
from ...files import FileError
from ...files.errors import BadCell
from ...files.numbers import Numbers
from ...quoting import quoted

MOST_CODES = 12  # so few different numbers are taken for a category's codes
UNKNOWN = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}  # among numbers


class Feature:
    """Keeps both readings of a column for as long as both are possible."""

    def __init__(self, name: str, declared: str, decimal_mark: str | None) -> None:
        self.name, self._declared, self._reader = name, declared, Numbers(decimal_mark)
        self._hashes: list[Ints] = []
        self._numbers: list[Floats] | None = None if declared == "category" else []

    def add(self, cells: list[str | None], lines: list[int]) -> None:
        hashes = {cell: crc32(cell.casefold().encode()) if cell else 0 for cell in set(cells)}
        self._hashes.append(np.fromiter(map(hashes.__getitem__, cells), np.int64))
        if self._numbers is not None:
            try:
                self._numbers.append(self._as_numbers(cells))
            except BadCell as bad:
                if self._declared or "option decimal" in bad.problem:
                    problem = f"{quoted(bad.cell)} under {quoted(self.name)} {bad.problem}"
                    raise FileError(problem, lines[cells.index(bad.cell)]) from None
                self._numbers = None

    def _as_numbers(self, cells: list[str | None]) -> Floats:
        if self._reader.mark != ",":
            with suppress(ValueError):
                return np.array(cells, dtype=float)
        known = [cell if cell and cell.lower() not in UNKNOWN else "" for cell in cells]
        return np.array(self._reader.numbers(known), dtype=float)

    def values(self) -> Values:
        if self._numbers is None:
            return np.concatenate(self._hashes)
        numbers = np.concatenate(self._numbers)
        distinct = np.unique(numbers)
        if self._declared or len(distinct) > MOST_CODES:
            return np.where(np.isfinite(numbers), numbers, np.nan)
        return np.where(np.isnan(numbers), 0, np.searchsorted(distinct, numbers) + 1)
