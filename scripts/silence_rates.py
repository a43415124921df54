"""How often the alarm for broken tracking is false, how soon it is true, and what estimates say.

python scripts/silence_rates.py [--runs 40] [--only WORD]
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from highdraw.bandit.analysis.finality import Finality
from highdraw.bandit.analysis.report import summarise
from highdraw.bandit.arrays import Ints
from highdraw.bandit.kinds import kind_of
from highdraw.bandit.model import Model
from highdraw.bandit.policies.auto import Auto
from highdraw.bandit.tracking.overdue import Delays
from highdraw.bandit.tracking.probing import allowing_for
from highdraw.bandit.tracking.silences import LEAST_HITS, History
from highdraw.bandit.tracking.stretches import Silence, without
from highdraw.lab.simulation.ledger import Hits, Ledger

HOUR = 3600 * 10**6
DRAWS = 20  # in an hour, each shared by several decisions


class Outcome(NamedTuple):
    alarms: list[int]  # the hours at which each was raised
    ratio: float  # of the first arm's estimate to its rate, at the end
    is_covered: bool  # by its interval
    share: float  # that it had of the last day's traffic


@dataclass(frozen=True)
class World:
    name: str
    rates: tuple[float, ...] = (0.05, 0.04, 0.03)
    hours: int = 240
    hourly: int = 400
    lag: float = 0.0  # mean hours until a reward is sent
    uploads: bool = False  # at night, except on Saturdays and Sundays
    weekend: float = 1.0  # the share of the rates that is left then
    waves: bool = False  # a day's decisions are made at once, and may be sent a day late
    outage: tuple[int, int] = (0, 0)  # the hours in which what is sent is lost
    broken_arms: int = 3  # the first so many

    def run(self, seed: int) -> Outcome:
        rng, ledger = (
            np.random.default_rng(seed),
            Ledger(Model.plain(kind_of({"kind": "binary"}), 3)),
        )
        born, due, delays = int(rng.integers(168)), np.zeros((4, 0)), list[float]()
        silences, alarms, shares = list[Silence](), [], []
        for hour in range(self.hours):
            day, time = divmod((born + hour) % 168, 24)
            if not self.waves or hour % 48 == 0:
                chosen = self._choose(ledger, silences, rng)
                rates = np.array(self.rates) * (self.weekend if day >= 5 else 1)
                hit = np.flatnonzero(rng.random(len(chosen)) < rates[chosen])
                sent = hour + rng.exponential(self.lag, len(hit)) + self.waves * rng.integers(40)
                due = np.hstack([due, [chosen[hit], ledger.decisions + hit, sent, 0 * hit + hour]])
                shares.append(np.mean(chosen == 0))
                for some in np.array_split(chosen, 4):
                    ledger.decide(some)
                    ledger.now += HOUR // (400 if self.waves else 4)
            ledger.now = (hour + 1) * HOUR
            if not self.uploads or (time == 2 and day < 5):
                now, due = due[:, due[2] < hour + 1], due[:, due[2] >= hour + 1]
                if self.outage[0] <= hour < self.outage[1]:
                    now = now[:, now[0] >= self.broken_arms]
                arms, decisions = now[:2].astype(np.int64)
                ledger.reward(Hits(0 * arms, arms, decisions, np.ones(len(arms))))
                delays += (((hour + 0.5 if self.uploads else now[2]) - now[3]) * HOUR).tolist()
            history = History(ledger.evidence.periods, silences)
            if history.needs_review and len(delays) >= LEAST_HITS:
                median, nearly_all = np.quantile(delays, [0.5, 0.95])
                known, silences = silences, history.review(Delays(median, nearly_all, 0))
                if silences and (not known or silences[-1].start > known[-1].end):
                    alarms.append(hour + 1)
            ledger.merge(silences=[each[:2] for each in silences])
        evidence = without(ledger.evidence, [each[:2] for each in silences if each.lost])
        summary, rate = summarise(evidence, np.full(3, np.inf), Finality(0, 0)), self.rates[0]
        is_covered = summary.low[0] <= rate <= summary.high[0]
        return Outcome(alarms, summary.mean[0] / rate, is_covered, float(np.mean(shares[-24:])))

    def _choose(self, ledger: Ledger, silences: list[Silence], rng: np.random.Generator) -> Ints:
        evidence = without(ledger.evidence, [each[:2] for each in silences if each.lost])
        sampler = allowing_for(silences, Auto(*evidence[:2], Auto.fit(evidence)), 3)
        draws = [sampler.draw(rng, slice(None)).argmax() for _ in range(DRAWS)]
        return rng.permutation(np.repeat(draws, self.hourly // DRAWS))


def worlds() -> Iterator[World]:
    live, slow = World("rewards at once"), World("rewards after 2 hours", lag=2)
    rare = World("rewards at once, a tenth as many", rates=(0.005, 0.004, 0.003), hours=480)
    yield from (live, slow, rare, World("rewards after a day", lag=24))
    yield World("uploads on weekday nights", uploads=True, hours=480)
    yield World("weekends at a tenth of the rate", weekend=0.1)
    yield World("a mailing every other day", hourly=10_000, lag=3, waves=True, hours=480)
    for world in (live, slow):
        yield replace(world, name=f"outage of 2 days, {world.name}", outage=(96, 144))
    yield replace(rare, name=f"outage of 5 days, {rare.name}", outage=(192, 312))
    yield replace(live, name="outage of the leader alone", outage=(96, 240), broken_arms=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--only", default="", help="run the worlds whose name holds this word")
    options = parser.parse_args()
    for world in (each for each in worlds() if options.only in each.name):
        alarms, ratios, covered, shares = zip(*map(world.run, range(options.runs)), strict=True)
        raised = [each[0] - world.outage[0] for each in alarms if each]
        line = f"{world.name}: alarms in {len(raised)} of {options.runs} runs"
        if world.outage[1] and raised:
            again = sum(len(each) > 1 for each in alarms)
            line += f" (again in {again}), after {np.median(raised):.0f} hours"
        line += f"; estimate {np.mean(ratios):.1%} of the rate, covered {np.mean(covered):.0%}"
        line += f"; last share {np.mean(shares):.0%}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
