"""Leaves nothing to chance: the report's leader first, and then each arm that would lead the rest.

It is not among the policies that a user can choose. It serves while an experiment is stopped.
"""

import numpy as np

from ..arrays import Arms, Counts, Floats, Rng
from ..choice import Context
from ..model import Model
from .base import Policy


class Leader(Policy):
    needs_fit = True  # which is the report's `ranks`

    def __init__(self, model: Model, counts: Counts, fit: Floats | None = None) -> None:
        if fit is None:  # an untried arm comes last, whatever its prior's mean
            fit = np.where(counts.impressions > 0, model.kind.posterior(model, counts).mean, np.nan)
        self._scores = np.nan_to_num(fit, nan=-np.inf, posinf=np.inf, neginf=-np.inf)

    def draw(self, rng: Rng, arms: Arms, context: Context = ()) -> Floats:
        return self._scores[arms].copy()
