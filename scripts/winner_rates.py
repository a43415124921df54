"""How often the report calls a winner, wrongly and rightly, for someone who looks every hour.

python scripts/winner_rates.py [--runs 200] [--only WORD]
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from highdraw.bandit.analysis.report import Standing, judge
from highdraw.bandit.estimation import fit as auto
from highdraw.bandit.evidence import Counts, Floats, Ints, Kind, Model
from highdraw.bandit.periods import KEPT_FIELDS, Periods, plan_merges
from highdraw.bandit.policies import POLICIES

HOUR = 3600 * 10**6


class Experiment:
    """Counts and periods, kept as the service keeps them. Each hour is a period."""

    def __init__(self, model: Model) -> None:
        self.model, self.arms, self.hours = model, len(model.alpha), 0
        self.counts = Counts.zeros(self.arms)
        never = np.zeros(0, dtype=np.int64)
        cells, kept = np.zeros((0, self.arms, 3)), np.zeros((0, self.arms, KEPT_FIELDS))
        self.periods = Periods(never, never, cells, kept)

    def next_hour(self) -> None:
        old, now = self.periods, self.hours * HOUR
        starts, ends = np.append(old.starts, now), np.append(old.ends, now + HOUR - 1)
        cells, kept = (np.pad(part, ((0, 1), (0, 0), (0, 0))) for part in (old.cells, old.kept))
        self.periods, self.hours = Periods(starts, ends, cells, kept), self.hours + 1
        for merge in reversed(plan_merges(self.model, self.counts, self.periods)):
            self.merge(*merge)

    def merge(self, first: int, last: int, kept: Floats) -> None:
        old, gone = self.periods, slice(first + 1, last + 1)
        starts, ends = (np.delete(times, gone) for times in (old.starts, old.ends))
        new = Periods(starts, ends, np.delete(old.cells, gone, 0), np.delete(old.kept, gone, 0))
        new.ends[first], new.kept[first] = old.ends[last], kept
        new.cells[first] = old.cells[first : last + 1].sum(axis=0)
        self.periods = new

    def record(self, arms: Ints, rewards: Floats) -> None:
        """Decisions of the current hour, and what each earned."""
        counts, kind = self.counts, self.model.kind
        hit = np.full(len(arms), True) if kind == "gaussian" else rewards > 0
        cells = [np.bincount(arms, part, self.arms) for part in (None, hit, rewards)]
        self.periods.cells[-1] += np.stack(cells, axis=-1)
        counts.impressions += cells[0]
        counts.hits += cells[1]
        if kind != "binary":
            self._add(counts.mean, counts.scatter, arms[hit], rewards[hit])
        if kind == "revenue":
            self._add(counts.log_mean, counts.log_scatter, arms[hit], np.log(rewards[hit]))

    def _add(self, mean: Floats, scatter: Floats, arms: Ints, values: Floats) -> None:
        before = values - mean[arms]
        mean += np.bincount(arms, before, self.arms) / np.maximum(self.counts.hits, 1)
        scatter += np.bincount(arms, before * (values - mean[arms]), self.arms)

    def standing(self) -> Standing:
        everyone = np.ones(self.arms, dtype=bool)
        return judge(self.model, self.counts, self.periods, everyone, self.hours * HOUR)


@dataclass(frozen=True)
class World:
    rates: tuple[float, ...]
    policy: str
    kind: Kind = "binary"
    swing: float = 0.0  # all rates move by this share, up and down, through each day
    hours: int = 240
    hourly: int = 400
    updates: int = 4  # how often in an hour the policy learns

    def rewards(self, rng: np.random.Generator, rates: Floats) -> Floats:
        if self.kind == "gaussian":
            return rng.normal(100 * rates, 5)
        hits = (rng.random(len(rates)) < rates).astype(float)
        return hits * rng.lognormal(3, 1.5, len(rates)) if self.kind == "revenue" else hits

    def run(self, seed: int) -> Iterator[Experiment]:
        """The experiment at the end of each hour."""
        rng, arms = np.random.default_rng(seed), len(self.rates)
        experiment, phase = Experiment(Model.plain(self.kind, arms)), rng.random()
        model, counts = experiment.model, experiment.counts
        everyone = np.tile(np.arange(arms), (self.hourly // self.updates, 1))
        for hour in range(self.hours):
            experiment.next_hour()
            for update in range(self.updates):
                day = (hour + update / self.updates) / 24 + phase
                rates = np.array(self.rates) * (1 + self.swing * np.sin(2 * np.pi * day))
                if self.policy == "auto":
                    scores = auto.fit(model, counts, experiment.periods).draw(rng, everyone)
                else:
                    scores = POLICIES[self.policy](model, counts).draw(rng, everyone)
                chosen = scores.argmax(axis=1)
                experiment.record(chosen, self.rewards(rng, rates[chosen]))
            yield experiment

    def first_call(self, seed: int) -> tuple[int, float] | None:
        """The first winner that is called, and after how many impressions."""
        for experiment in self.run(seed):
            if (winner := experiment.standing().winner) is not None:
                return winner, experiment.counts.impressions.sum()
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
