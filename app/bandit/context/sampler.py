"""Serving: a score for each arm, for one visitor or for many."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..arrays import ArmIndex, Arms, Floats, Ints, Rng
from .lookup import Lookup
from .model import ContextModel, Singles
from .sample import Tags, Values

# As in plain `auto`, a draw is centred sqrt(ln(1 + horizon / trials)) standard deviations above
# the mean, and scattered by only a little of one. The experiment is taken to run as long again,
# and this many decisions more.
HORIZON = 20_000
OPTIMISM = 1.0
SCATTER = 0.05
EXTRA_SCATTER = 0.7
# How much the variance of a level counts. Trying an arm for its tastes also shows its level, so
# that needs less of a bonus; what a tag's level teaches serves all of its arms, so that earns more.
ARM_LEVEL, TAG_LEVEL = 0.3, 2.0


class ContextSampler:
    """`features` names the entries of a context, and `tags` has an entry for each arm.

    Both may have changed since the fit. A new arm starts from what its tags say, a new feature is
    ignored, and one that is gone is unknown. Unless it `explores`, a score is the predictor alone.
    """

    def __init__(
        self, model: ContextModel, features: Sequence[str], tags: Tags, explores: bool = True
    ) -> None:
        self._lookup = lookup = Lookup(model, tags)
        own = model.tables[0].effects[0][1, 0, lookup.fitted_arm]
        lookup.rows[0, 1] = ARM_LEVEL * own + TAG_LEVEL * (lookup.rows[0, 1] - own)
        self._trials = model.trials[lookup.fitted_arm]
        horizon = (model.trials.sum() + HORIZON) / np.sqrt(3 * len(tags))
        self._optimism = OPTIMISM * np.sqrt(np.log1p(horizon / self._trials))
        self._scatter = np.full(len(tags), SCATTER)
        # Only showing arms side by side settles this doubt, so it is scattered more.
        self._extra_sd = EXTRA_SCATTER * np.sqrt(model.extra_variance[lookup.fitted_arm])
        if not explores:
            self._optimism[:] = self._scatter[:] = self._extra_sd[:] = 0

        used = {name: model.encodings[name] for table in model.tables for name in table.cells}
        self._encodings = {name: used[name] for name in features if name in used}
        self._gone = {name: used[name].unknown() for name in used if name not in features}
        self._coders = [
            (features.index(name), each.coder()) for name, each in self._encodings.items()
        ]
        self._plan_lookups()

    def draw(self, rng: Rng, arms: Arms, context: Sequence[float] = ()) -> Floats:
        """One visitor's score for each of `arms`. Highest wins."""
        codes = [code(context[place]) for place, code in self._coders]
        rows = self._fixed + [cells[codes[place]] for place, cells in self._singles]
        for first, across, second, down in self._pairs:
            rows.append(across[codes[first]] + down[codes[second]])
        # A product, since `sum` takes several times as long to start.
        total = self._ones.dot(self._flat.take(rows, axis=0)).astype(float)
        return self._scores(rng, arms, total[self._means][arms], total[self._variances][arms])

    def draw_many(self, rng: Rng, arms: Arms, features: Mapping[str, Values], size: int) -> Floats:
        """Scores by (visitor, arm), for `size` visitors given as columns."""
        mean, variance = self.predict(features, size)[..., arms].astype(float)
        return self._scores(rng, arms, mean, variance)

    def predict(self, features: Mapping[str, Values], size: int) -> Singles:
        """By (mean or variance, visitor, arm). The highest mean is the choice without exploring."""
        codes = {name: each.codes(features[name]) for name, each in self._encodings.items()}
        gone = {name: np.full(size, code) for name, code in self._gone.items()}
        return self._lookup.predict(codes | gone, size)

    def add_pending(self, arm: ArmIndex | Arms, count: int | Ints = 1) -> None:
        """A pending decision says nothing of the mean, but will narrow the doubt about it."""
        trials = self._trials[arm]
        narrowing = (trials / (trials + count)) ** 0.5
        self._trials[arm] = trials + count
        self._optimism[arm] *= narrowing
        self._scatter[arm] *= narrowing

    def _scores(self, rng: Rng, arms: Arms, mean: Floats, variance: Floats) -> Floats:
        luck = rng.standard_normal(mean.shape)
        bonus = self._optimism[arms] + luck * self._scatter[arms]
        scores: Floats = mean + np.sqrt(variance) * bonus
        scores += luck * self._extra_sd[arms]
        return scores

    def _plan_lookups(self) -> None:
        """`Lookup.predict` in plain lists, which are much faster for one visitor."""
        lookup, places = self._lookup, {name: place for place, name in enumerate(self._encodings)}
        self._fixed: list[int] = []
        self._singles: list[tuple[int, list[int]]] = []
        self._pairs: list[tuple[int, list[int], int, list[int]]] = []
        for start, table in zip(lookup.starts, lookup.tables, strict=True):
            start += sum(int(table.cells[n][c]) for n, c in self._gone.items() if n in table.cells)
            match [(places[name], cells) for name, cells in table.cells.items() if name in places]:
                case [(place, cells)]:
                    self._singles.append((place, (start + cells).tolist()))
                case [(first, across), (second, down)]:
                    self._pairs.append((first, (start + across).tolist(), second, down.tolist()))
                case _:
                    self._fixed.append(start)
        arms = lookup.rows.shape[2]
        self._flat = lookup.rows.reshape(-1, 2 * arms)
        self._means, self._variances = slice(arms), slice(arms, None)
        self._ones = np.ones(len(lookup.tables), dtype=np.float32)
