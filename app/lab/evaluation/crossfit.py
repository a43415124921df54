"""Cross-fitting: each row's rewards are predicted by a model that never saw its visitor."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ...bandit.arrays import Flags, Floats, Ints, ratio
from ...bandit.context.encoding import learn_encoding
from ...bandit.context.fitting.fit import fit
from ...bandit.context.sample import CandidateSet, Sample, choose_rows
from ...bandit.context.sampler import ContextSampler
from ...bandit.kinds import KINDS
from .log import NO_ARM, Log

FOLDS = 5
MOST_PREDICTIONS = 500_000  # at a time, over rows and arms
MOST_ARMS = 50  # whose predictions are kept for every row
PROBES = 1000
CELLS = 32


class Choice(NamedTuple):
    """What a way of choosing does in each row."""

    chance: Floats  # that it serves the arm that the log served
    predicted: Floats  # its reward
    residual: Floats  # the logged value less its prediction
    possible: Flags  # whether it could be followed
    widening: float = 1.0  # of its interval


class Predictions:
    def __init__(self, log: Log, advance: Callable[[float], object] = float) -> None:
        """`advance` hears of each share of the work as it is done."""
        self._log = log
        kept = np.argsort(-np.bincount(log.arm, minlength=len(log.arms)))[:MOST_ARMS]
        self._kept = {arm: np.empty(len(log), dtype=np.float32) for arm in kept.tolist()}
        self.chosen = {way: np.empty_like(log.arm) for way in ("personalised", "plain")}
        self.chosen |= {
            "target": np.full_like(log.arm, NO_ARM) if log.target is None else log.target
        }
        self.chosen |= {"logged": log.arm}
        self._predicted = {way: np.empty(len(log)) for way in (*self.chosen, "uniform")}
        # Predictions are kept as differences from this, which has the precision that they lack.
        self._common = np.full(len(log), log.value.mean())

        rng = np.random.default_rng(0)
        fold = (rng.permutation(int(log.visitor.max()) + 1) % FOLDS)[log.visitor]
        # A file may be sorted by anything, and the model would take its order for time.
        shuffled = rng.permutation(len(log))
        probes, probed = shuffled[:PROBES], []
        for number in range(FOLDS):
            model = _Model(log, shuffled[fold[shuffled] != number])
            rewards = model.rewards(probes)
            probed.append(self._best(rewards, probes))
            rows, step = np.flatnonzero(fold == number), max(MOST_PREDICTIONS // len(log.arms), 1)
            for part in np.split(rows, range(step, len(rows), step)):
                self._keep(part, model.rewards(part), rewards.mean(axis=0))
                advance(len(part) / len(log))
        # One fold's luck is the other folds' training, so their errors go together. That at most
        # doubles the variance, and matters more the more often their models disagree.
        disagreement = float(np.mean(probed != np.roll(probed, 1, axis=0)))
        self._widening: float = min(1.25 + 3 * disagreement, 2) ** 0.5
        self._common += _common_effects(log, self._residuals(), fold)

    def _best(self, rewards: Floats, rows: Ints) -> Ints:
        allowed = self._log.candidate_sets[self._log.candidates[rows]]
        best: Ints = np.where(allowed, rewards, -np.inf).argmax(axis=1)
        return best

    def _keep(self, rows: Ints, rewards: Floats, averages: Floats) -> None:
        self.chosen["personalised"][rows] = self._best(rewards, rows)
        self.chosen["plain"][rows] = self._best(averages, rows)
        rewards = rewards - self._common[rows, None]
        for way, arms in self.chosen.items():
            self._predicted[way][rows] = rewards[np.arange(len(rows)), arms[rows]]
        allowed = self._log.candidate_sets[self._log.candidates[rows]]
        self._predicted["uniform"][rows] = rewards.mean(axis=1, where=allowed)
        for arm, column in self._kept.items():
            column[rows] = rewards[:, arm]

    def always(self, arm: int) -> Choice:
        log, predicted = self._log, self._common + self._kept.get(arm, 0)
        return Choice(
            1.0 * (log.arm == arm), predicted, log.value - predicted, log.could_serve(arm)
        )

    def uniform(self) -> Choice:
        log = self._log
        chance = 1 / log.candidate_sets.sum(axis=1)[log.candidates]
        return Choice(chance, self._reward("uniform"), self._residuals(), chance > 0)

    def following(self, way: str) -> Choice:
        """`personalised`, `target`, or `plain`: the candidate that is best on average."""
        log, arms = self._log, self.chosen[way]
        return Choice(
            1.0 * (log.arm == arms),
            self._reward(way),
            self._residuals(),
            log.could_serve(arms),
            1 if way == "target" else self._widening,
        )

    def _reward(self, way: str) -> Floats:
        reward: Floats = self._common + self._predicted[way]
        return reward

    def _residuals(self) -> Floats:
        return self._log.value - self._reward("logged")


class _Model:
    """Highdraw's contextual model, fitted to as many of `rows` as the server would read."""

    def __init__(self, log: Log, rows: Ints) -> None:
        places, weight = choose_rows(log.value[rows] != 0)
        rows, self._log = rows[places], log
        sets = {
            key: CandidateSet(np.flatnonzero(log.candidate_sets[key]).tolist())
            for key in np.unique(log.candidates[rows]).tolist()
            if key
        }
        features = {name: column[rows] for name, column in log.features.items()}
        sample = Sample(
            log.arm[rows], log.value[rows], weight, places, features, log.candidates[rows], sets
        )
        tags: list[Mapping[str, str]] = [{}] * len(log.arms)
        self._family = KINDS[log.kind].family
        self._fitted = fit(sample, self._family, tags)
        self._sampler = ContextSampler(self._fitted, list(features), tags)
        self._baseline = self._fitted.audience.baseline.mean() if len(rows) else 0.0

    def rewards(self, rows: Ints) -> Floats:
        """By (row, arm), without what the row's features do to all arms alike."""
        features = {name: column[rows] for name, column in self._log.features.items()}
        predictor = self._sampler.predict(features, len(rows))[0].astype(float) + self._baseline
        return self._fitted.origin + self._fitted.unit * self._family.mean(predictor)


def _common_effects(log: Log, residuals: Floats, fold: Ints) -> Floats:
    """What each row's features add to all arms alike, as the other folds have it.

    Serving has no use for this, but here it takes noise out of every estimate.
    """
    effects = np.zeros(len(log))
    columns = [learn_encoding(column, CELLS).codes(column) for column in log.features.values()]
    for number in range(FOLDS if log.visitor.max() >= FOLDS else 0):
        inside = fold == number
        left = residuals[~inside] - residuals[~inside].mean()
        for codes in columns:
            cells = codes[~inside]
            rows, sums = (
                np.bincount(cells, each, CELLS + 1).astype(float) for each in (None, left)
            )
            noise = left.var()
            means = ratio(sums, rows)
            spread = max((sums @ means - noise * np.count_nonzero(rows)) / len(left), 0)
            means *= ratio(spread * rows, spread * rows + noise)
            left -= means[cells]
            effects[inside] += means[codes[inside]]
    return effects
