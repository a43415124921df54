"""Serving: a score for each arm, for one visitor or for many."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import ArmIndex, Arms, Floats, Ints, Rng
from .lookup import Lookup
from .model import ContextModel, Effects, Probes, Singles
from .sample import Tags, Values

# As in plain `auto`, a draw is centred some sqrt(ln(1 + horizon / trials)) standard deviations
# above the mean, and scattered by only a little. The experiment is taken to run as long again,
# and this many decisions more.
HORIZON = 20_000
# Among few arms, a little under 1 on log-odds explores as much as plain `auto` does on the root of
# a rate. The more arms there are, the further above its mean the best of them is likely to be.
LEAST_OPTIMISM, MOST_OPTIMISM = 0.83, 1.0
FEW_ARMS, MANY_ARMS = 6, 100
SCATTER = np.array(0.07)  # as a share of the bonus; a plain float would be converted at every draw
EXTRA_SCATTER = 0.5
TAG_LEVEL = 3.0  # times its variance counts, since what it teaches serves all of the tag's arms
MOST_TASTE = 2.5  # times the variance of a taste counts, where many arms or tags compete for it
FIRST = 1e6  # added to a score, it puts the arm ahead of the rest


class ContextSampler:
    """`features` names the entries of a context, and `tags` has an entry for each arm.

    Both may have changed since the fit. A new arm starts from what its tags say, a new feature is
    ignored, and one that is gone is unknown. Unless it `explores`, a score is the predictor alone.
    Given the `live` arms, it has no others, and knows each by its place among them.
    """

    def __init__(
        self,
        model: ContextModel,
        features: Sequence[str],
        tags: Tags,
        explores: bool = True,
        live: Ints | None = None,
    ) -> None:
        arms = len(tags if live is None else live)
        # Acting on a faint taste sends arms to unlike visitors, and then nothing can refute it.
        tables = [_as_explored(t, arms) for t in model.tables[: None if model.personalises else 1]]
        self._lookup = lookup = Lookup(replace(model, tables=tables), tags, live)
        self._trials = model.trials[lookup.fitted_arm]
        horizon = (model.trials.sum() + HORIZON) / np.sqrt(3 * arms)
        optimism = np.interp(
            np.log(arms), np.log([FEW_ARMS, MANY_ARMS]), [LEAST_OPTIMISM, MOST_OPTIMISM]
        )
        self._optimism = explores * optimism * np.sqrt(np.log1p(horizon / self._trials))
        # Only showing arms side by side settles this doubt, so it is scattered more.
        self._extra_sd = explores * EXTRA_SCATTER * np.sqrt(model.extra_variance[lookup.fitted_arm])

        self._runner_up, unmet = model.probes if explores else Probes(0, {})
        self._unmet = {n: unmet[n][:, lookup.fitted_arm] for n in features if n in unmet}
        self._probes = bool(self._runner_up or self._unmet)

        used = {name: model.encodings[name] for table in tables for name in table.cells}
        used |= {name: model.encodings[name] for name in self._unmet}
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
        scores = self._scores(rng, total[self._means], total[self._variances])[arms]
        if self._probes:
            named = dict(zip(self._encodings, codes, strict=True))
            self._probe(rng, scores, arms, total[self._means], named)
        return scores

    def draw_many(self, rng: Rng, arms: Arms, features: Mapping[str, Values], size: int) -> Floats:
        """Scores by (visitor, arm), for `size` visitors given as columns."""
        mean, variance = self.predict(features, size).astype(float)
        scores = self._scores(rng, mean, variance)[:, arms]
        if self._probes and size:
            codes = {name: self._encodings[name].codes(features[name]) for name in self._unmet}
            self._probe(rng, scores, arms, mean[0], codes)
        return scores

    def predict(self, features: Mapping[str, Values], size: int) -> Singles:
        """By (mean or variance, visitor, arm). The highest mean is the choice without exploring."""
        codes = {name: each.codes(features[name]) for name, each in self._encodings.items()}
        gone = {name: np.full(size, code) for name, code in self._gone.items()}
        return self._lookup.predict(codes | gone, size)

    def add_pending(self, arm: ArmIndex | Arms, count: int | Ints = 1) -> None:
        """A pending decision says nothing of the mean, but will narrow the doubt about it."""
        trials = self._trials[arm]
        self._trials[arm] = grown = trials + count
        self._optimism[arm] *= (trials / grown) ** 0.5

    def _scores(self, rng: Rng, mean: Floats, variance: Floats) -> Floats:
        bonus = np.sqrt(variance)
        bonus *= self._optimism
        scores: Floats = bonus * SCATTER
        scores += self._extra_sd
        scores *= rng.standard_normal(mean.shape)
        scores += bonus
        scores += mean
        return scores

    def _probe(
        self, rng: Rng, scores: Floats, arms: Arms, means: Floats, codes: Mapping[str, int | Ints]
    ) -> None:
        """Put some arms first, by chance. The `means` are the same for every visitor."""
        chances = np.zeros(scores.shape[-1])
        if self._runner_up:
            chances[means[arms].argsort()[-2:-1]] = self._runner_up
        for name, table in self._unmet.items():
            chances = np.maximum(chances, table[codes[name]][..., arms])
        scores[rng.random(scores.shape) < chances] += FIRST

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


def _as_explored(table: Effects, arms: int) -> Effects:
    """With each variance weighted by what resolving it is worth."""
    weighted = [effects.copy() for effects in table.effects]
    for grouping, (_, variance, _) in enumerate(weighted):
        if table.cells:
            rivals = min(variance.shape[1] - 1, arms) / FEW_ARMS
            variance *= table.chance**2 * min(max(rivals**0.6, 1), MOST_TASTE)
        elif grouping:
            variance *= TAG_LEVEL
    return table._replace(effects=weighted)
