"""How often the report calls a winner, wrongly and rightly, for someone who looks every hour.

python scripts/winner_rates.py [--runs 200] [--only WORD]
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from highdraw.bandit.analysis.finality import Finality
from highdraw.bandit.analysis.report import judge
from highdraw.bandit.arrays import Floats, Ints
from highdraw.bandit.kinds import kind_of
from highdraw.bandit.model import Model
from highdraw.bandit.policies import POLICIES
from highdraw.lab.simulation.ledger import Hits, Ledger

HOUR = 3600 * 10**6


def record(ledger: Ledger, arms: Ints, rewards: Floats) -> None:
    """Decisions, and what each earned at once."""
    counted = map(ledger.model.kind.counted, rewards.tolist())
    hit, first = np.flatnonzero([value is not None for value in counted]), ledger.decisions
    if len(arms):
        ledger.decide(arms)
        ledger.reward(Hits(0 * hit, arms[hit], first + hit, rewards[hit]))


@dataclass(frozen=True)
class World:
    rates: tuple[float, ...]
    policy: str
    kind: str = "binary"
    swing: float = 0.0  # all rates move by this share, up and down, through each day
    hours: int = 240
    hourly: int = 400
    updates: int = 4  # how often in an hour the policy learns

    def rewards(self, rng: np.random.Generator, rates: Floats) -> Floats:
        if self.kind == "gaussian":
            return rng.normal(100 * rates, 5)
        hits = (rng.random(len(rates)) < rates).astype(float)
        return hits * rng.lognormal(3, 1.5, len(rates)) if self.kind == "revenue" else hits

    def run(self, seed: int) -> Iterator[Ledger]:
        """The experiment at the end of each hour."""
        rng, arms, policy = np.random.default_rng(seed), len(self.rates), POLICIES[self.policy]
        ledger, phase = Ledger(Model.plain(kind_of({"kind": self.kind}), arms)), rng.random()
        ledger.model.textbook = policy.textbook
        everyone = np.tile(np.arange(arms), (self.hourly // self.updates, 1))
        for _ in range(self.hours):
            for _ in range(self.updates):
                day = ledger.now / HOUR / 24 + phase
                rates = np.array(self.rates) * (1 + self.swing * np.sin(2 * np.pi * day))
                sampler = policy(ledger.model, ledger.counts, policy.fit(ledger.evidence))
                chosen = sampler.draw(rng, everyone).argmax(axis=1)
                record(ledger, chosen, self.rewards(rng, rates[chosen]))
                ledger.now += HOUR // self.updates
            ledger.merge(exact=True)
            yield ledger

    def first_call(self, seed: int) -> tuple[int, float] | None:
        """The first winner that is called, and after how many impressions."""
        everyone = np.full(len(self.rates), np.inf)
        for ledger in self.run(seed):
            winner = judge(ledger.evidence, everyone, Finality(ledger.now, 0)).winner
            if winner is not None:
                return winner, ledger.decisions
        return None


def worlds() -> Iterator[World]:
    pair = World((0.05, 0.07), "uniform", hours=50, updates=1)
    yield from (pair, replace(pair, swing=0.6))
    for policy in ("uniform", "thompson", "auto"):
        for arms in (2, 20):
            yield World((0.05,) * arms, policy, swing=0.6)
    yield World((0.05, 0.05) + (0.02,) * 18, "thompson", swing=0.6)
    yield World((0.05, 0.05), "thompson", swing=0.6, hourly=100, updates=20)
    for kind in ("gaussian", "revenue"):
        for arms in (2, 20):
            yield World((0.05,) * arms, "thompson", kind, swing=0.6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="run the worlds whose line holds this word")
    options = parser.parse_args()
    for world in worlds():
        best = [arm for arm, rate in enumerate(world.rates) if rate == max(world.rates)]
        name = (
            f"{world.kind}, {world.policy}, {len(world.rates)} arms ({len(best)} best), "
            f"swing {world.swing:.0%}, {world.hours} hours of {world.hourly}"
        )
        if options.only not in name:
            continue
        calls = [call for seed in range(options.runs) if (call := world.first_call(seed))]
        right = [impressions for winner, impressions in calls if [winner] == best]
        line = f"{name}: wrong {(len(calls) - len(right)) / options.runs:.1%}"
        if right:
            line += f", right {len(right) / options.runs:.1%}, median {np.median(right):,.0f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
