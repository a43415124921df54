"""Run the server's own policy code in simulated worlds, many runs at once."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...bandit.arrays import ArmIndex, Counts, Floats, Ints
from ...bandit.choice import Sampler
from ...bandit.kinds.gaussian import Gaussian
from ...bandit.model import Model
from ...bandit.policies import POLICIES, Policy
from ...bandit.policies.thompson import Thompson
from .ledger import Hits, Ledger
from .scenarios import Scenario, Worlds, draw_worlds

# A larger step shares each draw among several decisions, which saves most of the time.
MOST_DRAWS = 50
STEP = 60 * 10**6  # a step is taken to last a minute
# How many of a run's last decisions tell which arm it ended on.
ENDING = 100


class Frozen(Thompson):
    """For comparison: as a notebook runs it, with beliefs fixed through each step."""

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:
        pass


class AsGaussian(Thompson):
    """For comparison on revenue: takes every value, 0 included, as Gaussian."""

    def __init__(self, model: Model, counts: Counts, fit: None = None) -> None:
        share = counts.hits / np.maximum(counts.impressions, 1)
        scatter = counts.scatter + counts.hits * (1 - share) * counts.mean**2
        counts = replace(counts, hits=counts.impressions, mean=share * counts.mean, scatter=scatter)
        super().__init__(replace(model, kind=Gaussian()), counts)


NO_CONTEXT = "no-context"  # `auto`, told nothing about the visitors
SIMULATED: dict[str, type[Policy]] = {
    **POLICIES,
    "frozen": Frozen,
    "gaussian": AsGaussian,
    NO_CONTEXT: POLICIES["auto"],
}


class Regrets(NamedTuple):
    regrets: Floats  # (runs,) at the end
    curve: Floats  # (steps,) mean regret so far
    wrong: NDArray[np.bool_]  # (runs,) whether the arm that it ended on was not a best one


def simulate(
    scenario: Scenario, policy: str, seed: int = 0, advance: Callable[[int], object] = int
) -> Regrets:
    """One seed gives every policy the same worlds. `advance` hears how many runs took a step."""
    world_rng, rng = np.random.default_rng(seed).spawn(2)
    groups = [
        _play(worlds, SIMULATED[policy], rng, advance)
        for worlds in draw_worlds(scenario, world_rng)
    ]
    regrets, curves, wrong = zip(*groups, strict=True)
    curve = np.average(curves, axis=0, weights=list(map(len, regrets)))
    return Regrets(np.concatenate(regrets), curve, np.concatenate(wrong))


def _play(
    worlds: Worlds, policy: type[Policy], rng: np.random.Generator, advance: Callable[[int], object]
) -> Regrets:
    scenario, (_, runs, arms) = worlds.scenario, worlds.eras.shape
    ledger, late = Ledger(Model.plain(scenario.kind, arms), runs, policy.needs_fit), _LateRewards()
    regrets, curve = np.zeros(runs), np.zeros(scenario.steps)
    before_ending = np.zeros((runs, arms))
    for step in range(scenario.steps):
        if (scenario.steps - step) * scenario.batch >= ENDING:
            before_ending = ledger.counts.impressions.copy()
        means = worlds.means(step)
        losses = np.nanmax(means, axis=1, keepdims=True) - means
        sampler = policy(ledger.model, ledger.counts, policy.fit(ledger.evidence))
        chosen = _choose(sampler, rng, means, scenario.batch)
        regrets += np.take_along_axis(losses, chosen, axis=1).sum(axis=1)
        curve[step] = regrets.mean()
        hits = _hits(scenario, rng, chosen, means, ledger.decisions)
        ledger.decide(chosen)
        ledger.reward(late.deliver(hits, scenario.lag, rng) if scenario.lag else hits)
        ledger.merge()
        ledger.now += STEP
        advance(runs)
    favourite = (ledger.counts.impressions - before_ending).argmax(axis=1)
    return Regrets(regrets, curve, losses[np.arange(runs), favourite] != 0)


def _choose(sampler: Sampler, rng: np.random.Generator, means: Floats, batch: int) -> Ints:
    """One step's arms, by (run, decision). As in the server, each is pending for the next."""
    runs, barred = np.arange(len(means)), np.isnan(means)
    chosen = np.empty((len(means), batch), dtype=np.int64)
    shared = -(-batch // MOST_DRAWS)
    for first in range(0, batch, shared):
        arms = np.where(barred, -np.inf, sampler.draw(rng, slice(None))).argmax(axis=1)
        chosen[:, first : first + shared] = arms[:, None]
        sampler.add_pending((runs, arms), min(shared, batch - first))
    return chosen


def _hits(
    scenario: Scenario, rng: np.random.Generator, chosen: Ints, means: Floats, earlier: int
) -> Hits:
    values = scenario.rewards(rng, np.take_along_axis(means, chosen, axis=1), chosen)
    where = runs, positions = np.nonzero(~np.isnan(values))
    return Hits(runs, chosen[where], earlier + positions, values[where])


class _LateRewards:
    """Rewards on their way."""

    def __init__(self) -> None:
        self.rows = np.zeros((5, 0))

    def deliver(self, hits: Hits, lag: float, rng: np.random.Generator) -> Hits:
        """Send this step's rewards, and hand over those that are due."""
        waits = np.minimum(rng.exponential(lag, len(hits.runs)), 4 * lag) // 1
        rows = np.concatenate([self.rows, np.stack([*hits, waits])], axis=1)
        due = rows[4] == 0
        self.rows = rows.compress(~due, axis=1)
        self.rows[4] -= 1
        runs, arms, decisions = rows[:3, due].astype(np.int64)
        return Hits(runs, arms, decisions, rows[3, due])
