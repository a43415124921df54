"""Judging each way of choosing, or saying why the log cannot."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ...bandit.arrays import Flags, Ints
from . import causes
from .crossfit import Choice, Predictions
from .divisions import divisions
from .estimate import Estimate, Estimator, Scored, Weights
from .log import Log
from .shares import shares, uneven

LEAST_SAMPLE = 30
NEARLY_ALL = 0.99  # of the rows
SURE = 3.5  # standard errors
SURELY_SOME = 10  # where so many rows are expected, having none is no accident
# Rounded probabilities move the weights' average a little, which dividing by it undoes. Less is
# forgiven below 1, since that is also what traffic that never gets an arm looks like.
LOWEST_AVERAGE, HIGHEST_AVERAGE = 0.997, 1.02
TINY_PROBABILITY = 1e-30  # keeps the weights' squares finite


@dataclass(frozen=True)
class Finding:
    """With a `cause`, the log cannot tell; any `value` is then for only a `share` of its rows."""

    value: Estimate | None = None
    gain: Estimate | None = None  # over the logged choices, on the same rows
    effective_sample: float = 0
    share: float = 1
    cause: str | None = None

    @property
    def told(self) -> Estimate | None:
        return None if self.cause else self.value


@dataclass(frozen=True)
class Evaluation:
    log: Log
    logged: Finding
    uniform: Finding
    arms: dict[str, Finding]
    personalised: Finding
    target: Finding | None
    personal_arms: Ints  # what `personalised` chooses in each row
    # The gains of `personalised` over each way of giving everyone the same arm.
    personal_gains: list[Estimate]

    @property
    def personalising_pays(self) -> bool:
        gains = self.personal_gains
        return bool(gains) and all(gain.interval[0] > 0 for gain in gains)


def evaluate(log: Log, advance: Callable[[float], object] = float) -> Evaluation:
    """`advance` hears of each share of the work as it is done."""
    predictions = Predictions(log, lambda share: advance(0.75 * share))
    judge, gains = _Judge(log), []
    personalised, personal_score = Finding(cause=causes.NO_FEATURES), None
    if log.features:
        personalised, personal_score = judge(predictions.following("personalised"))

    def rival(choice: Choice) -> Finding:
        finding, score = judge(choice)
        if personal_score and score:
            gains.append(personal_score.less(score))
        return finding

    arms = {}
    served = np.bincount(log.arm, minlength=len(log.arms))
    for arm, name in enumerate(log.arms):
        rare = Finding(cause=judge.cause_for_all or causes.SMALL_SAMPLE)
        arms[name] = rival(predictions.always(arm)) if served[arm] >= LEAST_SAMPLE else rare
        advance(0.25 / len(log.arms))
    # The best arm may be one that cannot be judged alone, or differ with the candidates.
    if any(each.cause for each in arms.values()) and rival(predictions.following("plain")).cause:
        gains.clear()
    target = None
    if log.target is not None:
        target = judge(predictions.following("target"), causes.NO_TARGET)[0]
    uniform = judge(predictions.uniform())[0]
    return Evaluation(
        log,
        judge.logged(),
        uniform,
        arms,
        personalised,
        target,
        predictions.chosen["personalised"],
        gains,
    )


class _Judge:
    def __init__(self, log: Log) -> None:
        self._log, self._estimator = log, Estimator(log)
        probability = shares(log) if log.probability is None else log.probability
        self._probability = np.maximum(probability, TINY_PROBABILITY)
        self._known, self._random = ~np.isnan(probability), probability < 1 - 1e-9
        self._logged = self._estimator.logged(np.ones(len(log), dtype=bool))
        self._divisions, self.cause_for_all = divisions(log), None
        if log.too_early:
            self.cause_for_all = causes.TOO_EARLY
        elif log.probability is None and (where := uneven(log, self._divisions)):
            self.cause_for_all = causes.uneven_shares(where)
        elif not self._known.any():
            self.cause_for_all = causes.no_probability(len(log), len(log))

    def logged(self) -> Finding:
        if self._log.too_early:
            return Finding(cause=causes.TOO_EARLY)
        every_row = np.ones(len(self._log), dtype=bool)
        sample = Weights(self._log, every_row, 1.0 * every_row).effective_sample
        if sample < 2:
            return Finding(cause=causes.SMALL_SAMPLE)
        return Finding(self._estimator.final(self._logged), effective_sample=sample)

    def __call__(
        self, choice: Choice, if_impossible: str = causes.NOT_A_CANDIDATE
    ) -> tuple[Finding, Scored | None]:
        """With a score to compare others to, if the log can tell."""
        if self.cause_for_all:
            return Finding(cause=self.cause_for_all), None
        # A choice that was certain says nothing of any other.
        followable = self._random | (choice.chance == 1)
        rows = self._known & choice.possible & followable
        share, cause = float(rows.mean()), None
        if share < 1 and (share < NEARLY_ALL or not self._random.any()):
            cause = self._commonest_gap(choice.possible, followable, if_impossible)
            if not self._random[rows].any():
                return Finding(cause=cause), None
        weights = Weights(self._log, rows, choice.chance / self._probability)
        if fault := _fault(weights, self._divisions.values()):
            return Finding(cause=cause or fault), None
        score = self._estimator.score(weights, choice.predicted, choice.residual, choice.widening)
        gain = score.less(self._logged if share == 1 else self._estimator.logged(rows))
        value = self._estimator.final(score, 0 if cause else 1 - share)
        finding = Finding(value, gain, weights.effective_sample, share, cause)
        return finding, None if cause else score

    def _commonest_gap(self, possible: Flags, followable: Flags, if_impossible: str) -> str:
        gaps = {
            if_impossible: ~possible,
            causes.no_probability(int((~self._known).sum()), len(possible)): ~self._known,
            causes.NO_EXPLORATION: self._known & possible & ~followable,
        }
        return max(gaps, key=lambda cause: int(gaps[cause].sum()))


def _fault(weights: Weights, divided: Iterable[Ints]) -> str | None:
    """If every arm had the chance that the log says, a way's weights average 1."""
    if weights.effective_sample < LEAST_SAMPLE:
        return causes.SMALL_SAMPLE
    # If the average is low by chance, then so is its standard error.
    doubt = SURE * weights.standard_error / min(weights.mean, 1) ** 0.5
    if weights.mean + doubt < 1 and weights.mean < LOWEST_AVERAGE:
        return causes.LOW_WEIGHTS
    if weights.mean - doubt > 1 and weights.mean > HIGHEST_AVERAGE:
        return causes.HIGH_WEIGHTS
    # Noisy weights can hide a gap from their average, but not a whole cell in which they are 0.
    weighted = np.flatnonzero(weights.each)
    for cells in divided:
        has_weight = np.bincount(cells[weighted], minlength=cells.max() + 1) > 0
        if has_weight.all():
            continue
        largest_gap = np.bincount(cells, weights.rows)[~has_weight].max() / weights.count
        if largest_gap * weights.effective_sample > SURELY_SOME:
            return causes.LOW_WEIGHTS
    return None
