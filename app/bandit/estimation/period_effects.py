"""Period effects: what lifts or lowers all arms at once, such as the hour or late rewards.

A rate is the arm's times the period's; a Gaussian mean is the arm's plus the period's. The effects
are a random walk whose step size is learned, so a still world is all but pooled.
"""

from typing import NamedTuple, Self

import numpy as np

from ..arrays import TINY, Floats, across
from .inputs import Inputs, over_periods
from .prior import LearnedPrior, learn_prior

# Strengths of the walk to weigh against the data, as signal over noise. Stillness gets only the
# weight of two: a period effect mistaken for an arm's merit costs more than one imagined.
STRENGTHS = np.concatenate([[0], 3.0 ** np.arange(26)])
LOG_PLAUSIBILITY = np.log(np.where(STRENGTHS, np.minimum(STRENGTHS + 1, 27), 50))
# Smoothing leaves a little of each effect in, which then passes for merit. Where an effect is
# plainly real, what is left is smoothed and taken out again, as in Tukey's twicing.
TWICING = 2
NEWTON_STEPS = 3
LOWEST_FACTOR = 0.02
RECENT_PERIODS = 8


class WalkBasis(NamedTuple):
    """The independent shapes that a random walk takes over periods of given sizes."""

    shapes: Floats  # (components, periods): from sums by period to amplitudes, and on to levels
    damping: Floats  # (strengths, components): the share of an amplitude that is noise
    log_odds: Floats  # (strengths,) before any amplitude is seen

    @classmethod
    def over(cls, inputs: Inputs) -> Self:
        sizes, share = inputs.sizes, inputs.sizes / inputs.size
        order, root = np.arange(len(sizes)), np.sqrt(sizes)
        walk = -abs(order - order[:, None]) / 2
        lean = walk @ share
        walk += lean @ share - lean - lean[:, None]  # the covariance about its own mean
        power, shapes = np.linalg.eigh(root * walk * root[:, None])
        damping = 1 / (1 + STRENGTHS[:, None] * np.maximum(power, 0) / max(power[-1], 1e-9))
        shapes = shapes.T / np.where(sizes > 0, root, np.inf)
        return cls(shapes, damping, LOG_PLAUSIBILITY + np.log(damping).sum(axis=1) / 2)

    def fit(self, amplitudes: Floats) -> Floats:
        """Log odds by (run, strength), for amplitudes in units of their noise."""
        log_odds: Floats = self.log_odds - amplitudes**2 @ self.damping.T / 2
        return log_odds

    def signal_share(self, amplitudes: Floats) -> Floats:
        """The share of each of those amplitudes that is not noise."""
        log_odds = self.fit(amplitudes)
        odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
        signal: Floats = odds @ (1 - self.damping) / across(odds)
        return signal


class PeriodEffects(NamedTuple):
    """Inputs with the period effects taken out."""

    level: Floats  # (runs, periods) a factor around 1 for rates, else a shift around 0
    trials: Floats  # (runs, periods, arms)
    totals: Floats
    learned: LearnedPrior
    extra_variance: Floats  # (runs, arms) variance added to an arm's mean, per unit of noise
    basis: WalkBasis
    amplitudes: Floats  # (runs, components) in units of `noise`
    noise: Floats  # (runs, 1) standard deviation of the level that one trial shows


def remove_period_effects(inputs: Inputs) -> PeriodEffects:
    """Fit arms and periods together, by Newton's method from the pooled means."""
    trials, totals, rates = inputs.trials, inputs.totals, inputs.of_rates
    basis = WalkBasis.over(inputs)
    exposure = basis.shapes @ trials
    pooled, by_arm, by_period = over_periods(trials), over_periods(totals), across(totals)[..., 0]
    learned = learn_prior(pooled, by_arm, inputs.assumed)
    evidence = by_arm + learned.prior_size * learned.prior_mean
    noise = np.ones((len(trials), 1))
    if rates:
        hits = across(by_arm)
        noise = np.sqrt((np.maximum(across(pooled) - hits, 0) + 0.5) / (hits + 0.5))

    mean = learned.mean
    for steps_left in range(NEWTON_STEPS, -1, -1):
        expected = (trials @ mean[..., None])[..., 0]
        per_hit = _per_hit(inputs, expected) if rates else 1.0
        amplitudes = ((by_period - expected) * per_hit) @ basis.shapes.T
        signal = basis.signal_share(amplitudes / noise)
        signal = 1 - (1 - signal) ** (1 + TWICING * signal)
        level = (signal * amplitudes) @ basis.shapes
        level = np.maximum(1 + level, LOWEST_FACTOR) if rates else level
        if not steps_left:
            break
        lifted = (level[:, None] @ trials)[:, 0]
        if rates:
            size = learned.prior_size + lifted
            response = signal[..., None] * (basis.shapes @ (trials * (level * per_hit)[..., None]))
            move = _solve(size, exposure * mean[:, None], response, evidence - size * mean)
            mean = mean * np.exp(np.clip(move / mean, -1.5, 1.5))
        else:
            size = learned.prior_size + pooled
            error = evidence - lifted - size * mean
            mean = mean + _solve(size, exposure, signal[..., None] * exposure, error)

    extra_variance = _extra_variance(inputs, exposure, signal, learned.prior_size + pooled)
    if rates:
        trials = trials * level[..., None]
    else:
        totals = totals - trials * level[..., None]
    learned = learn_prior(over_periods(trials), over_periods(totals), inputs.assumed)
    return PeriodEffects(
        level, trials, totals, learned, extra_variance, basis, amplitudes / noise, noise
    )


def _per_hit(inputs: Inputs, expected: Floats) -> Floats:
    """Trials per expected hit. Capped, since a period given to hopeless arms shows no effect."""
    least = across(expected) / inputs.size * inputs.sizes / 3
    return inputs.sizes / np.maximum(np.maximum(expected, least), 1e-30)


def _extra_variance(inputs: Inputs, exposure: Floats, signal: Floats, size: Floats) -> Floats:
    """An arm compares badly with those shown lately if it was shown at other times than they."""
    lately = over_periods(inputs.trials[:, -RECENT_PERIODS:])
    lately /= np.maximum(across(lately), TINY)
    timing = exposure / size[:, None]
    apart = (signal[:, None] @ (timing - timing @ lately[..., None]) ** 2)[:, 0]
    plain = (1 - 2 * lately) / size + across(lately**2 / size)
    # The effects were measured with these same arms, which is worth less the less they overlap.
    extra_variance: Floats = apart / (1 - np.minimum(apart / np.maximum(plain, 1e-30), 0.95))
    return extra_variance


def _solve(diagonal: Floats, left: Floats, right: Floats, target: Floats) -> Floats:
    """Solve (diagonal - leftᵀ right) x = target in the smaller of its two sizes (Woodbury)."""
    components, arms = left.shape[1:]
    # The extra part in a billion keeps it solvable when arms never share a period.
    left = left.swapaxes(1, 2) / (diagonal[..., None] * (1 + 1e-9))
    start: Floats = (target / diagonal)[..., None]
    if arms <= components:
        start[:] = np.linalg.solve(np.eye(arms) - left @ right, start)
    else:
        start += left @ np.linalg.solve(np.eye(components) - right @ left, right @ start)
    return start[..., 0]
