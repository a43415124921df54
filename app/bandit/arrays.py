"""The arrays that the maths works on.

Arms lie along the last axis. The simulator puts an axis of independent runs in front.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rng = np.random.Generator | np.random.RandomState
Arms = Ints | slice
ArmIndex = int | tuple[Ints, Ints]  # the simulator names one arm in each of its runs

TINY = 1e-300  # stands in for a zero that is divided by
IMPRESSIONS, HITS, TOTAL = range(3)  # the fields of a cell, which is one arm in one period


def across(values: NDArray[Any]) -> Floats:
    """The sum over the last axis, shaped to broadcast against `values`."""
    # A product, since `sum` is several times slower along a short axis.
    total: Floats = values @ np.ones((values.shape[-1], 1))
    return total


def ratio(top: Floats | float, bottom: Floats | float) -> Floats:
    """`top / bottom`, and 0 where `bottom` is."""
    return top / np.where(bottom > 0, bottom, np.inf)


def rough_size(sums: Floats) -> bytes:
    """A key for slow work, which changes once any of these has moved by some hundredths."""
    return (np.log1p(abs(sums)) // 0.03).tobytes()


@dataclass(slots=True)
class Counts:
    """Lifetime statistics. A hit is a click, a Gaussian observation or a decision that earned.

    `mean` and `scatter` (the sum of squared deviations) describe the hits' values, and the `log_`
    pair their logarithms. Each is 0 without hits, and where the kind of reward does not sum it.
    """

    impressions: Floats
    hits: Floats
    mean: Floats
    scatter: Floats
    log_mean: Floats
    log_scatter: Floats

    @classmethod
    def zeros(cls, *shape: int) -> Self:
        return cls(*np.zeros((6, *shape)))

    def moments(self) -> list[tuple[Floats, Floats]]:
        """A mean and a scatter for each number that `Kind.summed` can give."""
        return [(self.mean, self.scatter), (self.log_mean, self.log_scatter)]
