"""The table of who would click what."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...files import FileError, Options, open_table

ADS_RATES = (0.1703, 0.1295, 0.0728, 0.1196, 0.2695, 0.0126, 0.1112, 0.2091, 0.0952, 0.0489)
ADS_ROUNDS = 10_000


@dataclass(frozen=True)
class ClickTable:
    arms: list[str]
    cells: NDArray[np.bool_]  # A row for each round and a column for each arm.
    simulated: bool = False

    @classmethod
    def read(cls, path: Path, options: Options | None = None, rounds: int | None = None) -> Self:
        with open_table(path, "flag", options) as table:
            arms = list(table.found)
            parts = [np.array([chunk[arm] for arm in arms], dtype=bool).T for chunk in table]
        if not parts:
            raise FileError("The table has no rows. Add a row of zeros and ones for each user.")
        return cls(arms, np.concatenate(parts)[:rounds])

    @classmethod
    def simulate(cls, rounds: int | None = None) -> Self:
        # RandomState's stream is the same in every version of NumPy, and so is this table.
        draws = np.random.RandomState(0).random_sample((rounds or ADS_ROUNDS, len(ADS_RATES)))
        arms = [f"Ad {number}" for number in range(1, len(ADS_RATES) + 1)]
        return cls(arms, draws < np.array(ADS_RATES), simulated=True)

    @property
    def rounds(self) -> int:
        return len(self.cells)

    @property
    def best(self) -> int:
        """The column that a clairvoyant would show to everyone."""
        return int(self.cells.sum(axis=0).argmax())
