"""The table of who would click what."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...files import FileError, Options, open_table
from ..simulation.scenarios import ADS

ADS_ROUNDS = 10_000


@dataclass(frozen=True)
class ClickTable:
    arms: list[str]
    cells: NDArray[np.bool_]  # A row for each round and a column for each arm.
    simulated: bool = False
    may_be_garbled: bool = False

    @classmethod
    def read(cls, path: Path, options: Options | None = None, rounds: int | None = None) -> Self:
        with open_table(path, "flag", options) as table:
            arms = list(table.found)
            parts = [np.array([chunk[arm] for arm in arms], dtype=bool).T for chunk in table]
        if not parts:
            raise FileError("The table has no rows. Add a row of zeros and ones for each user.")
        return cls(arms, np.concatenate(parts)[:rounds], may_be_garbled=table.encoding_is_assumed)

    @classmethod
    def simulate(cls, rounds: int | None = None) -> Self:
        # RandomState's stream is the same in every version of NumPy, and so is this table.
        draws = np.random.RandomState(0).random_sample((rounds or ADS_ROUNDS, len(ADS)))
        arms = [f"Ad {number}" for number in range(1, len(ADS) + 1)]
        return cls(arms, draws < np.array(ADS), simulated=True)

    @property
    def rounds(self) -> int:
        return len(self.cells)

    @property
    def best(self) -> int:
        """The column that a clairvoyant would show to everyone."""
        return int(self.cells.sum(axis=0).argmax())
