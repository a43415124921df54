"""The default policy: Thompson sampling from beliefs that suit real traffic.

It learns its prior from the arms (`crowd`), compares them within periods (`tides`), and forgets
what came before they changed places (`changes`). docs/auto.md has the method and its results.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..beliefs import FIRST_TRIES, Arm, Arms, Rng, unobserved_first
from ..evidence import Counts, Floats, Model
from ..periods import Periods
from ..purchases import purchase_size
from .change_points import find_change
from .inputs import History, over_periods
from .period_effects import Tide, remove_tide

# A draw is centred above the mean, by sqrt(ln(horizon / trials)) standard deviations as
# in a finite-horizon index, and scattered by only a little of one. Doubt that stems from the tide
# is scattered more, since only showing arms side by side can settle it.
LEAST_SCATTER, MOST_SCATTER = 0.15, 0.24  # for a few arms, and for nine or more
TIDE_SCATTER = 0.5
# The unluckiest 31% of an arm's draws get no optimism, so hope alone never wins all the traffic.
SOBER_BELOW = np.array(-0.5)  # a plain float would be converted at every draw
# An experiment is taken to run as long again, and on top of that for this many times the prior's
# worth per arm, but no more than so many decisions.
HORIZON_PRIORS = 60
HORIZON_DECISIONS = 20_000
# Prior odds that the arms have changed places: at all, and once more after they did.
FIRST_CHANGE = 1.0
NEXT_CHANGE = 4.0


@dataclass(slots=True)
class Fit:
    """A sampler, and each arm's current mean reward."""

    mean: Floats
    sd: Floats
    since: int  # the first period that `mean` rests on
    _plain: Floats  # scores without optimism or scatter
    _hope: Floats
    _scatter: Floats
    _worth: Floats
    _tries: Floats | None  # impressions, while some Gaussian arm has no observation

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        plain = self._plain[arms]
        luck = rng.standard_normal(plain.shape)
        scores = plain + luck * self._scatter[arms] + (luck > SOBER_BELOW) * self._hope[arms]
        return scores if self._tries is None else unobserved_first(scores, self._tries[arms], rng)

    def add_pending(self, arm: Arm, count: int = 1) -> None:
        """A pending decision says nothing of the mean, but will narrow the doubt about it."""
        worth = self._worth[arm]
        narrowing = (worth / (worth + count)) ** 0.5
        self._worth[arm] = worth + count
        self._hope[arm] *= narrowing
        self._scatter[arm] *= narrowing
        if self._tries is not None:
            self._tries[arm] += count


class _Estimate(NamedTuple):
    """By (run, arm). The first three are for reports, and forget only after a confirmed change;
    the rest are for serving, and forget on suspicion, which is what puts it to the test."""

    mean: Floats
    sd: Floats
    since: Floats
    guess: Floats
    doubt: Floats
    worth: Floats
    optimism: Floats  # in units of `doubt`
    scatter: Floats


def fit(model: Model, counts: Counts, periods: Periods) -> Fit:
    """Pure and deterministic. With no periods, the counts are taken as one."""
    history = (periods if len(periods.starts) else Periods.pooled(model, counts)).read(
        model, counts
    )
    rows = _estimate(history, FIRST_CHANGE)
    rows[0], rows[1] = history.origin + history.unit * rows[0], history.unit * rows[1]
    mean, sd, since, guess, doubt, worth, optimism, scatter = rows.reshape(-1, *counts.hits.shape)
    tries = None
    if model.kind == "revenue":
        size = purchase_size(model, counts)
        mean, sd = mean * size.mean, size.sd_of_product(mean, sd)
        guess, doubt = guess * size.mean, size.sd_of_product(guess, doubt)
    if model.kind != "gaussian":
        # Beliefs about a rate lean to the right; those about its root are close to normal.
        guess = np.sqrt(guess)
        doubt = doubt / np.maximum(2 * guess, 1e-150)
    elif not counts.hits.all():
        judged_by_prior = (model.prior_sd is not None) & (counts.impressions < FIRST_TRIES)
        guess = np.where((counts.hits > 0) | judged_by_prior, guess, np.nan)
        tries = counts.impressions.copy()
    bonus = optimism * doubt
    # Only differences in optimism matter, and the best-known arm should have none to lose.
    hope = bonus - bonus.min(axis=-1, keepdims=True)
    return Fit(mean, sd, int(since.max()), guess, hope, scatter * doubt, worth, tries)


def _estimate(history: History, change_odds: float) -> Floats:
    """The rows of an `_Estimate`, from the periods since the arms last changed places."""
    tide = remove_tide(history)
    rows = np.stack(_believe(history, tide))
    if min(history.trials.shape[1:]) < 2:
        return rows
    change = find_change(history, tide, change_odds)
    for first in set(change.first.tolist()) - {0}:
        runs = change.first == first
        later = _estimate(history.part(runs, first), NEXT_CHANGE)
        confirmed = change.confirmed[runs, None] | (later[2] > 0)
        later[2] += first
        later[:3] = np.where(confirmed, later[:3], rows[:3, runs])
        rows[:, runs] = later
    return rows


def _believe(history: History, tide: Tide) -> _Estimate:
    crowd, arms = tide.crowd, tide.crowd.mean.shape[1]
    worth = crowd.prior_worth + over_periods(tide.trials)
    sd = np.sqrt(crowd.noise * (1 / (worth + history.of_rates) + tide.blur))
    if history.of_rates:
        sd = np.minimum(sd, 0.99 * np.sqrt(crowd.noise))  # the most that a rate can vary
    ahead = np.minimum(HORIZON_PRIORS * arms * crowd.usual_worth, HORIZON_DECISIONS)
    # Each arm can count on less of the horizon the more rivals it has.
    horizon = (history.size + ahead) / np.sqrt(3 * arms)
    optimism = np.sqrt(np.log1p(horizon / worth))
    usual = min(max(MOST_SCATTER * (arms / 9) ** 0.5, LEAST_SCATTER), MOST_SCATTER)
    scatter = np.sqrt(usual**2 + TIDE_SCATTER**2 * tide.blur * worth)
    doubt = np.sqrt(crowd.noise / worth)
    return _Estimate(crowd.mean, sd, 0 * sd, crowd.mean, doubt, worth, optimism, scatter)
