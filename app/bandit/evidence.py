"""What an experiment has seen, as one array entry per arm.

Arms lie along the last axis. The simulator puts an axis of independent runs in front.
"""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Kind = Literal["binary", "gaussian", "revenue"]
TINY = 1e-300  # stands in for a zero that is divided by


def across(values: NDArray[Any]) -> Floats:
    """The sum over the last axis, shaped to broadcast against `values`."""
    # A product, since `sum` is several times slower along a short axis.
    total: Floats = values @ np.ones((values.shape[-1], 1))
    return total


@dataclass(slots=True)
class Model:
    """What is assumed about rewards before any arrives."""

    kind: Kind
    alpha: Floats  # Beta prior on the chance of a hit
    beta: Floats
    own_prior: NDArray[np.bool_]  # whether the user chose this arm's alpha and beta
    sigma: float | None = None  # Gaussian noise; None is learned
    prior_mean: float = 0.0
    prior_sd: float | None = None  # None is a flat prior
    cap: float | None = None  # most that one revenue decision can earn

    @classmethod
    def plain(cls, kind: Kind, arms: int) -> Self:
        """Beta(1, 1) for every arm, and nothing known about amounts."""
        return cls(kind, np.ones(arms), np.ones(arms), np.zeros(arms, dtype=bool))


@dataclass(slots=True)
class Counts:
    """Lifetime statistics. A hit is a click, a Gaussian observation or a decision that earned.

    `mean` and `scatter` (the sum of squared deviations) describe the hits' values, and are 0
    without hits and for binary rewards. The `log_` pair does so for logarithms of revenue.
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
