"""A model's tables as one array, so that a prediction is a sum of a few of its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Ints
from .model import ContextModel, Singles, groupings
from .sample import Tags


class Lookup:
    """For the `arms` at these positions, or else for all that `tags` describes. The model need not
    have been fitted to them."""

    def __init__(self, model: ContextModel, tags: Tags, arms: Ints | None = None) -> None:
        self.tables, fitted = model.tables, model.arms
        arms = np.arange(len(tags)) if arms is None else arms
        self.fitted_arm = np.where(np.isin(arms, fitted), fitted.searchsorted(arms), len(fitted))
        tags = [tags[arm] for arm in arms.tolist()]
        groups = groupings(self.fitted_arm, model.tag_values, tags)
        sizes = [table.effects[0].shape[1] for table in model.tables]
        self.starts: list[int] = np.cumsum([0, *sizes[:-1]]).tolist()
        # By (cell of a table, mean or variance, arm).
        self.rows: Singles = np.zeros((sum(sizes), 2, len(tags)), dtype=np.float32)
        for start, size, table in zip(self.starts, sizes, model.tables, strict=True):
            for (mean, variance, confounding), group in zip(table.effects, groups, strict=True):
                effects = np.stack([mean, variance + confounding], axis=1)
                self.rows[start : start + size] += effects.take(group, axis=2)

    def predict(
        self, codes: Mapping[str, NDArray[Any]], visitors: int, only: str | None = None
    ) -> Singles:
        """The predictor less its common part, by (mean or variance, visitor, arm).

        With `only`, just the part that depends on that feature.
        """
        total = np.zeros((visitors, *self.rows.shape[1:]), dtype=np.float32)
        for start, table in zip(self.starts, self.tables, strict=True):
            if only is None or only in table.cells:
                cells = sum(cells[codes[name]] for name, cells in table.cells.items())
                total += self.rows[start + cells]
        return total.swapaxes(0, 1)
