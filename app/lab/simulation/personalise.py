"""Run policies, with context and without, in worlds whose visitors differ."""

from collections.abc import Callable

import numpy as np

from ...bandit.arrays import Floats, Ints
from ...bandit.context.fitting.fit import fit
from ...bandit.context.model import ContextModel
from ...bandit.context.sample import Sample, choose_rows
from ...bandit.context.sampler import ContextSampler
from ...bandit.kinds import KINDS
from ...bandit.model import Model
from ...bandit.policies import Policy
from .ledger import Hits, Ledger
from .run import ENDING, NO_CONTEXT, SIMULATED, STEP, Regrets
from .visitors import Invented, Labelled, Rng, World, draw_world

# To save time, pending decisions are counted after this many, and plain `auto` shares its draws.
AT_ONCE, SHARING = 50, 4


class Log:
    """A run's decisions, and the rewards that have arrived."""

    def __init__(self, world: World) -> None:
        self.world, self.decisions = world, 0
        self.arm = np.zeros(len(world.means), dtype=np.int64)
        self.outcome = np.zeros(len(world.means))

    def sample(self) -> Sample:
        """The rows that the server would read."""
        rows, weight = choose_rows(self.outcome[: self.decisions] != 0)
        features = {name: column[rows] for name, column in self.world.visitors.items()}
        return Sample(self.arm[rows], self.outcome[rows], weight, rows, features)


class WithContext:
    def __init__(self, log: Log) -> None:
        self.log, self.world = log, log.world
        self.decisions = self.rewards = 0  # since the last fit
        self.live = np.arange(len(self.world.tags))
        self.model, self.sampler = self._fit()

    def choose(self, rng: Rng, visitors: Ints, arms: Ints) -> Ints:
        edited = not np.array_equal(arms, self.live)
        if edited or self.model.is_due(self.decisions, self.rewards):
            self.live = arms
            self.model, self.sampler = self._fit()
            self.decisions = self.rewards = 0
        chosen, places = [], np.arange(len(arms))
        for part in np.split(visitors, range(AT_ONCE, len(visitors), AT_ONCE)):
            features = {name: column[part] for name, column in self.world.visitors.items()}
            best = self.sampler.draw_many(rng, places, features, len(part)).argmax(axis=1)
            self.sampler.add_pending(places, np.bincount(best, minlength=len(arms)))
            chosen.append(arms[best])
        return np.concatenate(chosen)

    def learn(self, decided: Ints, rewarded: Ints) -> None:
        self.decisions += len(decided)
        self.rewards += len(rewarded)

    def _fit(self) -> tuple[ContextModel, ContextSampler]:
        world = self.world
        model = fit(self.log.sample(), KINDS[world.kind].family, world.tags, live=self.live)
        return model, ContextSampler(model, list(world.visitors), world.tags, live=self.live)


class WithoutContext:
    def __init__(self, log: Log, policy: type[Policy]) -> None:
        model = Model.plain(KINDS[log.world.kind](), len(log.world.tags))
        self.log, self.policy, self.ledger = log, policy, Ledger(model)

    def choose(self, rng: Rng, visitors: Ints, arms: Ints) -> Ints:
        ledger = self.ledger
        sampler = self.policy(ledger.model, ledger.counts, self.policy.fit(ledger.evidence))
        chosen = np.empty_like(visitors)
        for first in range(0, len(visitors), SHARING):
            chosen[first : first + SHARING] = arm = int(arms[sampler.draw(rng, arms).argmax()])
            sampler.add_pending(arm, SHARING)
        return chosen

    def learn(self, decided: Ints, rewarded: Ints) -> None:
        arm, outcome = self.log.arm, self.log.outcome
        self.ledger.decide(arm[decided])
        self.ledger.reward(Hits(0 * rewarded, arm[rewarded], rewarded, outcome[rewarded]))
        self.ledger.merge()
        self.ledger.now += STEP


def play(world: World, rng: Rng, name: str = "auto") -> Log:
    log = Log(world)
    kind = SIMULATED[name]
    sees = kind.uses_context and name != NO_CONTEXT
    policy = WithContext(log) if sees else WithoutContext(log, kind)
    rewards, due = np.zeros(len(log.arm)), np.full(len(log.arm), -1)
    for step, visitors in enumerate(world.steps()):
        live = np.flatnonzero(np.isfinite(world.means[visitors[0]]))
        log.arm[visitors] = policy.choose(rng, visitors, live)
        log.decisions += len(visitors)
        rewards[visitors] = world.rewards(visitors, log.arm[visitors])
        due[visitors] = np.where(rewards[visitors] != 0, step + world.waits[visitors], -1)
        arrived = np.flatnonzero(due == step)
        log.outcome[arrived] = rewards[arrived]
        policy.learn(visitors, arrived)
    return log


def simulate(
    scenario: Invented | Labelled,
    policy: str = "auto",
    seed: int = 0,
    advance: Callable[[int], object] = int,
) -> Regrets:
    """One seed gives every policy the same worlds. `advance` hears of the steps taken.

    A run ends wrong if most of its last visitors did not get their best arm.
    """
    curves: list[Floats] = []
    wrong = []
    for run in range(scenario.runs):
        world = draw_world(scenario, seed, run)
        arms = play(world, np.random.default_rng([seed, run, 1]), policy).arm
        lost = world.regrets(np.arange(len(arms)), arms)
        curves.append(np.cumsum([lost[visitors].sum() for visitors in world.steps()]))
        wrong.append((lost[-ENDING:] > 0).mean() > 0.5)
        advance(scenario.steps)
    return Regrets(np.array(curves)[:, -1], np.mean(curves, axis=0), np.array(wrong))
