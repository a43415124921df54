"""What the kinds share in which a decision may or may not earn, and no reward means 0."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import HITS, IMPRESSIONS, ArmIndex, Arms, Counts, Floats, Rng, ratio
from ..context.sample import Stated
from ..estimation.inputs import Assumed, Inputs
from ..estimation.prior import prior_from_others
from ..model import Belief, Bounds, Kind, Model, Noise
from ..shapes import BetaShape, Shape


@dataclass(slots=True)
class Beta:
    alpha: Floats
    beta: Floats

    @property
    def mean(self) -> Floats:
        return self.alpha / (self.alpha + self.beta)

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.mean * (1 - self.mean) / (self.alpha + self.beta + 1))

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        return rng.beta(self.alpha[arms], self.beta[arms])

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:
        self.beta[arm] += count

    def shape(self) -> Shape:
        return BetaShape(self.alpha, self.beta)


@dataclass(frozen=True)
class RateKind(Kind):
    def counted(self, value: float | None) -> float | None:
        return value or None

    def trials[Tally: (int, Floats)](self, impressions: Tally, hits: Tally) -> Tally:
        return impressions

    def chance(self, model: Model, counts: Counts) -> Beta:
        """The belief about each arm's chance of a hit."""
        return Beta(model.alpha + counts.hits, model.beta + (counts.impressions - counts.hits))

    def learned_posterior(self, model: Model, counts: Counts) -> Belief:
        trials, hits = np.atleast_2d(counts.impressions, counts.hits)
        [mean], [size] = prior_from_others(trials, hits, self._assumed(model, counts))
        alpha = np.where(model.own_prior, model.alpha, mean * size)
        beta = np.where(model.own_prior, model.beta, (1 - mean) * size)
        return self.posterior(replace(model, alpha=alpha, beta=beta), counts)

    def stated(self, model: Model, counts: Counts) -> Stated:
        size = model.alpha + model.beta
        return Stated(
            self.in_rewards(counts, model.alpha / size, 0 * size)[0], size * model.own_prior
        )

    def upper_bounds(self, counts: Counts) -> Bounds:
        hits = counts.hits.copy()

        def bounds(impressions: Floats, reach: Floats, rng: Rng, arms: Arms) -> Floats:
            divisor = np.maximum(impressions, 1)
            scores = hits[arms] / divisor + np.sqrt(reach / divisor)
            return np.where(impressions > 0, scores, np.inf)

        return bounds

    def inputs(self, model: Model, counts: Counts, cells: Floats, inner_effects: Floats) -> Inputs:
        impressions, hits = cells[..., IMPRESSIONS], np.ascontiguousarray(cells[..., HITS])
        trials = np.maximum(impressions + inner_effects, 0)
        return Inputs(trials, hits, impressions[0].sum(axis=1), self._assumed(model, counts))

    def _assumed(self, model: Model, counts: Counts) -> Assumed:
        tilt = self.tilt(counts)
        size = model.alpha + model.beta + 0 * tilt
        return Assumed(None, model.own_prior, model.alpha / size, size, tilt)

    def tilt(self, counts: Counts) -> Floats:
        """By (run, arm): the chance of a hit to expect, as a multiple of the usual one."""
        return np.ones_like(np.atleast_2d(counts.hits))

    def scores(self, counts: Counts, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """Beliefs about a rate lean to the right; those about its root are close to normal."""
        root = np.sqrt(mean)
        return root, sd / np.maximum(2 * root, 1e-150)

    def noise(self, counts: Counts) -> Noise:
        totals = self.totals(counts)
        # The mean square over the mean, so that large orders count for more.
        jump = ratio(totals, counts.hits) + ratio(counts.scatter, totals)
        mean = ratio(totals, counts.impressions)
        return Noise(mean * (jump - mean), jump)


def pooled_variance(rate: Floats, misses: Floats, trials: Floats) -> Floats:
    """Of one trial, without the bias of a rate that was estimated from the same `trials`."""
    return np.maximum(rate * misses, 0) * ratio(trials, np.maximum(trials - 1, trials / 2))
