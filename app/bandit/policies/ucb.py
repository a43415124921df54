"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002): mean + sqrt(1.5 ln t / n), untried arms first."""

import numpy as np

from ..arrays import ArmIndex, Arms, Counts, Floats, Rng, across
from ..choice import Context
from ..model import Model
from .base import Policy


class UpperBound(Policy):
    name, title, about = "ucb", "UCB", "Textbook upper confidence bound"

    def __init__(self, model: Model, counts: Counts, fit: None = None) -> None:
        self._impressions = counts.impressions.copy()
        self._bounds = model.kind.upper_bounds(counts)

    def draw(self, rng: Rng, arms: Arms, context: Context = ()) -> Floats:
        reach = 1.5 * np.log(across(self._impressions) + 1)
        return self._bounds(self._impressions[arms], reach, rng, arms)

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:
        self._impressions[arm] += count
