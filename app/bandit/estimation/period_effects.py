"""The tide: what lifts or lowers all arms at once, be it the hour or rewards still on their way.

A rate is the arm's times the period's; a Gaussian mean is the arm's plus the period's. The tide
is a random walk over periods whose step size is learned, so a still world is all but pooled.
"""

from typing import NamedTuple, Self

import numpy as np

from ..evidence import TINY, Floats, across
from .inputs import History, over_periods
from .prior import Crowd, learn_crowd

# Strengths of the tide to weigh against the data, as signal over noise. Stillness gets only the
# weight of two: a tide mistaken for an arm's merit costs more than one imagined.
STRENGTHS = np.concatenate([[0], 3.0 ** np.arange(26)])
LOG_PLAUSIBILITY = np.log(np.where(STRENGTHS, np.minimum(STRENGTHS + 1, 27), 50))
NEWTON_STEPS = 3
LOWEST_FACTOR = 0.02
RECENT_PERIODS = 8


class Waves(NamedTuple):
    """The independent shapes that a random walk takes over periods of given sizes."""

    shapes: Floats  # (waves, periods): turns sums by period into heights, and heights into levels
    damping: Floats  # (strengths, waves): the share of a wave's height that is noise
    log_odds: Floats  # (strengths,) before any height is seen

    @classmethod
    def over(cls, history: History) -> Self:
        sizes, share = history.sizes, history.sizes / history.size
        order, root = np.arange(len(sizes)), np.sqrt(sizes)
        walk = -abs(order - order[:, None]) / 2
        lean = walk @ share
        walk += lean @ share - lean - lean[:, None]  # the covariance about its own mean
        power, shapes = np.linalg.eigh(root * walk * root[:, None])
        damping = 1 / (1 + STRENGTHS[:, None] * np.maximum(power, 0) / max(power[-1], 1e-9))
        shapes = shapes.T / np.where(sizes > 0, root, np.inf)
        return cls(shapes, damping, LOG_PLAUSIBILITY + np.log(damping).sum(axis=1) / 2)

    def fit(self, heights: Floats) -> Floats:
        """Log odds by (run, strength), for heights in units of their noise."""
        return self.log_odds - heights**2 @ self.damping.T / 2

    def reality(self, heights: Floats) -> Floats:
        """The share of each of those heights that is not noise."""
        log_odds = self.fit(heights)
        odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
        real: Floats = odds @ (1 - self.damping) / across(odds)
        return real


class Tide(NamedTuple):
    """A history with the tide taken out."""

    level: Floats  # (runs, periods) a factor around 1 for rates, else a shift around 0
    trials: Floats  # (runs, periods, arms)
    totals: Floats
    crowd: Crowd
    blur: Floats  # (runs, arms) variance that the tide adds to an arm's mean, per unit of noise
    waves: Waves
    heights: Floats  # (runs, waves) in units of `noise`
    noise: Floats  # (runs, 1) standard deviation of the level that one trial shows


def remove_tide(history: History) -> Tide:
    """Fit arms and periods together, by Newton's method from the pooled means."""
    trials, totals, rates = history.trials, history.totals, history.of_rates
    waves = Waves.over(history)
    exposure = waves.shapes @ trials
    pooled, by_arm, by_period = over_periods(trials), over_periods(totals), across(totals)[..., 0]
    crowd = learn_crowd(pooled, by_arm, history.assumed)
    evidence = by_arm + crowd.prior_worth * crowd.prior_mean
    noise = np.ones((len(trials), 1))
    if rates:
        hits = across(by_arm)
        noise = np.sqrt((np.maximum(across(pooled) - hits, 0) + 0.5) / (hits + 0.5))

    mean = crowd.mean
    for steps_left in range(NEWTON_STEPS, -1, -1):
        expected = (trials @ mean[..., None])[..., 0]
        per_hit = _per_hit(history, expected) if rates else 1.0
        heights = ((by_period - expected) * per_hit) @ waves.shapes.T
        real = waves.reality(heights / noise)
        level = (real * heights) @ waves.shapes
        level = np.maximum(1 + level, LOWEST_FACTOR) if rates else level
        if not steps_left:
            break
        lifted = (level[:, None] @ trials)[:, 0]
        if rates:
            worth = crowd.prior_worth + lifted
            response = real[..., None] * (waves.shapes @ (trials * (level * per_hit)[..., None]))
            move = _solve(worth, exposure * mean[:, None], response, evidence - worth * mean)
            mean = mean * np.exp(np.clip(move / mean, -1.5, 1.5))
        else:
            worth = crowd.prior_worth + pooled
            error = evidence - lifted - worth * mean
            mean = mean + _solve(worth, exposure, real[..., None] * exposure, error)

    blur = _blur(history, exposure, real, crowd.prior_worth + pooled)
    if rates:
        trials = trials * level[..., None]
    else:
        totals = totals - trials * level[..., None]
    crowd = learn_crowd(over_periods(trials), over_periods(totals), history.assumed)
    return Tide(level, trials, totals, crowd, blur, waves, heights / noise, noise)


def _per_hit(history: History, expected: Floats) -> Floats:
    """Trials per expected hit. Capped, since a period given to hopeless arms shows no tide."""
    least = across(expected) / history.size * history.sizes / 3
    return history.sizes / np.maximum(np.maximum(expected, least), 1e-30)


def _blur(history: History, exposure: Floats, real: Floats, worth: Floats) -> Floats:
    """An arm compares badly with those shown lately if it was shown on other waves than they."""
    lately = over_periods(history.trials[:, -RECENT_PERIODS:])
    lately /= np.maximum(across(lately), TINY)
    timing = exposure / worth[:, None]
    apart = (real[:, None] @ (timing - timing @ lately[..., None]) ** 2)[:, 0]
    plain = (1 - 2 * lately) / worth + across(lately**2 / worth)
    # The waves were measured with these same arms, which is worth less the less they overlap.
    blur: Floats = apart / (1 - np.minimum(apart / np.maximum(plain, 1e-30), 0.95))
    return blur


def _solve(diagonal: Floats, left: Floats, right: Floats, target: Floats) -> Floats:
    """Solve (diagonal - leftᵀ right) x = target in the smaller of its two sizes (Woodbury)."""
    waves, arms = left.shape[1:]
    # The extra part in a billion keeps it solvable when arms never share a period.
    left = left.swapaxes(1, 2) / (diagonal[..., None] * (1 + 1e-9))
    start: Floats = (target / diagonal)[..., None]
    if arms <= waves:
        start[:] = np.linalg.solve(np.eye(arms) - left @ right, start)
    else:
        start += left @ np.linalg.solve(np.eye(waves) - right @ left, right @ start)
    return start[..., 0]
