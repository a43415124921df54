"""The default policy: Thompson sampling from beliefs that suit real traffic.

It learns its prior from the arms, compares them within periods, and forgets what came before they
changed places; `estimation` does those. docs/auto.md has the method and its results.
"""

import numpy as np

from ..arrays import ArmIndex, Arms, Counts, Floats, Rng, across
from ..choice import Context, unobserved_first
from ..estimation.fit import Fit, fit_periods
from ..estimation.update import update
from ..model import Model
from ..periods import Evidence
from .base import Policy

# A draw is centred above the mean, by sqrt(ln(horizon / trials)) standard deviations as in a
# finite-horizon index, and scattered by only a little of one. Doubt that stems from period effects
# is scattered more, since only showing arms side by side can settle it.
LEAST_SCATTER, MOST_SCATTER = 0.15, 0.24  # for a few arms, and for nine or more
PERIOD_SCATTER = 0.5
# The lowest 31% of an arm's draws get no optimism, so optimism alone never wins all the traffic.
NO_OPTIMISM_BELOW = -0.5
# An experiment is taken to run as long again, and on top of that for this many times the prior's
# sample size per arm, but no more than so many decisions.
HORIZON_PRIORS = 60
HORIZON_DECISIONS = 20_000
MOST_AHEAD = 400  # random numbers that are drawn before they are needed


class Auto(Policy):
    name, title, about = "auto", "Auto", "Automatic (recommended)"
    needs_fit = uses_context = True
    fits_from = 200  # two periods

    @classmethod
    def fit(cls, evidence: Evidence) -> Fit:
        return fit_periods(evidence)

    def __init__(self, model: Model, counts: Counts, fit: Fit | None = None) -> None:
        learned, trials, pending, extra_variance = update(model, counts, fit)
        kind, shape, arms = model.kind, counts.hits.shape, max(len(model.alpha) - model.retired, 1)
        size = learned.prior_size + trials
        ahead = np.minimum(HORIZON_PRIORS * arms * learned.usual_size, HORIZON_DECISIONS)
        # Each arm can count on less of the horizon the more rivals it has.
        horizon = (np.maximum(across(trials), 1) + ahead) / np.sqrt(3 * arms)
        usual = min(max(MOST_SCATTER * (arms / 9) ** 0.5, LEAST_SCATTER), MOST_SCATTER)
        mean, sd, optimism, scatter, self._narrowing, self._size = np.reshape(
            [
                learned.mean,
                np.sqrt(learned.noise / size),
                np.sqrt(np.log1p(horizon / size)),
                np.sqrt(usual**2 + PERIOD_SCATTER**2 * extra_variance * size),
                np.sqrt(size / (size + pending)),
                size + pending,
            ],
            (-1, *shape),
        )
        self._score, doubt = kind.scores(counts, *kind.in_rewards(counts, mean, sd))
        bonus = optimism * doubt
        # Only differences in optimism matter, and the best-known arm should have none to lose.
        self._optimism = bonus - bonus.min(axis=-1, keepdims=True)
        self._scatter = scatter * doubt
        self._rng: Rng | None = None
        self._ahead: list[Floats] = []
        self._at_once, self._most_ahead = 1, MOST_AHEAD // self._score.size
        # Needed only while some arm has no score.
        self._tries = counts.impressions.copy() if np.isnan(self._score).any() else None

    def draw(self, rng: Rng, arms: Arms, context: Context = ()) -> Floats:
        if self._most_ahead < 2:
            scores = self._luck(rng, 1, arms)[0] * self._narrowing[arms] + self._score[arms]
        else:
            if rng is not self._rng or not self._ahead:
                self._draw_ahead(rng)
            scores = self._ahead.pop() * self._narrowing
            scores += self._score
            if not isinstance(arms, slice):  # which stands for them all
                scores = scores[arms]
        return scores if self._tries is None else unobserved_first(scores, self._tries[arms], rng)

    def _draw_ahead(self, rng: Rng) -> None:
        """With few arms NumPy's cost is by the call, so a busy sampler draws for many at once."""
        self._at_once = min(4 * self._at_once, self._most_ahead) if rng is self._rng else 1
        self._rng, self._ahead = rng, list(self._luck(rng, self._at_once, slice(None)))

    def _luck(self, rng: Rng, draws: int, arms: Arms) -> Floats:
        """What each of so many draws adds to the scores, before any narrowing."""
        scatter = self._scatter[arms]
        luck: Floats = rng.standard_normal((draws, *scatter.shape))
        bonus = (luck > NO_OPTIMISM_BELOW) * self._optimism[arms]
        luck *= scatter
        luck += bonus
        return luck

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:
        """A pending decision says nothing of the mean, but will narrow the doubt about it."""
        size = self._size[arm]
        self._size[arm] = grown = size + count
        self._narrowing[arm] *= (size / grown) ** 0.5
        if self._tries is not None:
            self._tries[arm] += count
