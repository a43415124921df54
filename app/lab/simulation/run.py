"""Run the server's own policy code in simulated worlds, many runs at once."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...bandit.beliefs import posterior
from ...bandit.estimation import fit as auto
from ...bandit.evidence import Floats, Ints
from ...bandit.policies import POLICIES, Sampler
from .ledger import Hits, Ledger
from .scenarios import Scenario, Worlds, draw_worlds

# A larger step shares each draw among several decisions, which saves most of the time.
MOST_DRAWS = 50
# How many of a run's last decisions tell which arm it ended on.
ENDING = 100
# For comparison on revenue: Thompson sampling that takes every value, 0 included, as Gaussian.
AS_GAUSSIAN = "gaussian"
# For comparison: Thompson sampling as a notebook runs it, with beliefs fixed through each step.
FROZEN = "frozen"


class Regrets(NamedTuple):
    regrets: Floats  # (runs,) at the end
    curve: Floats  # (steps,) mean regret so far
    wrong: NDArray[np.bool_]  # (runs,) whether the arm that it ended on was not a best one


def simulate(
    scenario: Scenario, policy: str, seed: int = 0, advance: Callable[[int], object] = int
) -> Regrets:
    """One seed gives every policy the same worlds. `advance` hears how many runs took a step."""
    world_rng, rng = np.random.default_rng(seed).spawn(2)
    groups = [_play(worlds, policy, rng, advance) for worlds in draw_worlds(scenario, world_rng)]
    regrets, curves, wrong = zip(*groups, strict=True)
    curve = np.average(curves, axis=0, weights=list(map(len, regrets)))
    return Regrets(np.concatenate(regrets), curve, np.concatenate(wrong))


def _play(
    worlds: Worlds, policy: str, rng: np.random.Generator, advance: Callable[[int], object]
) -> Regrets:
    scenario, (_, runs, arms) = worlds.scenario, worlds.eras.shape
    ledger, late = Ledger(scenario.model(arms), runs, by_period=policy == "auto"), _LateRewards()
    regrets, curve = np.zeros(runs), np.zeros(scenario.steps)
    before_ending = np.zeros((runs, arms))
    for step in range(scenario.steps):
        if (scenario.steps - step) * scenario.batch >= ENDING:
            before_ending = ledger.counts.impressions.copy()
        means = worlds.means(step)
        losses = np.nanmax(means, axis=1, keepdims=True) - means
        chosen = _choose(_fit(policy, ledger), rng, means, scenario.batch, policy != FROZEN)
        regrets += np.take_along_axis(losses, chosen, axis=1).sum(axis=1)
        curve[step] = regrets.mean()
        hits = _hits(scenario, rng, chosen, means, ledger.decisions)
        ledger.decide(chosen)
        ledger.reward(late.deliver(hits, scenario.lag, rng) if scenario.lag else hits)
        ledger.merge()
        advance(runs)
    favourite = (ledger.counts.impressions - before_ending).argmax(axis=1)
    return Regrets(regrets, curve, losses[np.arange(runs), favourite] != 0)


def _fit(policy: str, ledger: Ledger) -> Sampler:
    model, counts = ledger.model, ledger.counts
    if policy == "auto":
        return auto.fit(model, counts, ledger.periods)
    if policy == AS_GAUSSIAN:
        share = counts.hits / np.maximum(counts.impressions, 1)
        scatter = counts.scatter + counts.hits * (1 - share) * counts.mean**2
        counts = replace(counts, hits=counts.impressions, mean=share * counts.mean, scatter=scatter)
        return posterior(replace(model, kind="gaussian"), counts)
    return POLICIES["thompson" if policy == FROZEN else policy](model, counts)


def _choose(
    sampler: Sampler, rng: np.random.Generator, means: Floats, batch: int, silences: bool
) -> Ints:
    """One step's arms, by (run, decision). As in the server, each is a silence to the next."""
    runs, barred = np.arange(len(means)), np.where(np.isnan(means), -np.inf, 0)
    chosen = np.empty((len(means), batch), dtype=np.int64)
    shared = -(-batch // MOST_DRAWS)
    for first in range(0, batch, shared):
        arms = (sampler.draw(rng, slice(None)) + barred).argmax(axis=1)
        chosen[:, first : first + shared] = arms[:, None]
        if silences:
            sampler.add_pending((runs, arms), min(shared, batch - first))
    return chosen


def _hits(
    scenario: Scenario, rng: np.random.Generator, chosen: Ints, means: Floats, earlier: int
) -> Hits:
    means = np.take_along_axis(means, chosen, axis=1)
    prices = np.array(scenario.prices)[chosen] if scenario.kind == "revenue" else np.ones(1)
    chances = 1.0 if scenario.kind == "gaussian" else means / prices
    where = runs, positions = np.nonzero(rng.random(chosen.shape) < chances)
    values = np.ones(len(runs))
    if scenario.kind == "gaussian":
        values = rng.normal(means[where], scenario.sigma)
    elif scenario.kind == "revenue":
        values = prices[where] * rng.lognormal(-(scenario.sigma**2) / 2, scenario.sigma, len(runs))
    return Hits(runs, chosen[where], earlier + positions, values)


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
