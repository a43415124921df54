"""The verdict against the truth, in worlds where all that real experiments go through is mixed.

Set MIXED_WORLDS to run more of them than the usual few.
"""

import os
from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.support.api import ok
from tests.support.commands import assert_adds_up
from tests.support.traffic import change, visit

WORLDS = int(os.environ.get("MIXED_WORLDS", 6))
STEPS, HOURS, VISITS, WINDOW = 64, 3, 150, 6  # the window is in steps
REWARDS = [{"kind": "binary"}, {"kind": "revenue", "cap": 1000}, {"kind": "gaussian"}]


class World:
    """Arms are good or poor. All rates swing together, and each arm has its own lag."""

    def __init__(self, api, clock, seed):
        self.api, self.clock, self.rng = api, clock, np.random.default_rng(seed)
        self.name, self.reward = f"world-{seed}", REWARDS[seed % 3]
        self.sticky, self.upload_every = (
            bool(self.rng.random() < 0.5),
            self.rng.choice([1, 5, STEPS]),
        )
        self.rates = {"a": 0.3, "b": 0.3 if seed % 2 else 0.15, "c": 0.15}
        self.lags = defaultdict(lambda: self.rng.integers(WINDOW))
        self.paused, self.due, self.met, self.earned = set(), defaultdict(list), set(), Counter()
        policy = str(self.rng.choice(["auto", "thompson", "uniform"]))
        settings = {"sticky": self.sticky, "reward_window": WINDOW * HOURS * 3600, "explore": 0.1}
        api.create(
            self.name, list(self.rates), policy=policy, reward=self.reward, seed=seed, **settings
        )

    def value(self, rate):
        if self.reward["kind"] == "gaussian":
            return self.rng.normal(rate, 0.4)
        size = self.rng.lognormal(3, 0.7) if self.reward["kind"] == "revenue" else 1
        return size if self.rng.random() < rate else None

    def edit(self, step):
        arm, luck = str(self.rng.choice(list(self.rates))), self.rng.random()
        if luck < 0.12 and (arm in self.paused or len(self.paused) < len(self.rates) - 2):
            self.paused ^= {arm}
            change(self.api, arm, self.name, state="paused" if arm in self.paused else "active")
        elif luck > 0.97 and step < STEPS / 2:
            self.rates[f"new{step}"] = 0.15
            ok(self.api.post(f"/experiments/{self.name}/arms", json={"name": f"new{step}"}), 201)

    def serve(self, step):
        level = 1 + 0.7 * np.sin(step / 1.3)
        returning = self.rng.integers(max(step * VISITS, 1), size=VISITS // 3).tolist()
        visitors = list({*range(step * VISITS, (step + 1) * VISITS), *returning})
        for visitor, choice in visit(self.api, visitors, self.name).items():
            arm, is_first = choice["arm"], (visitor, choice["arm"]) not in self.met
            self.met.add((visitor, arm))
            value = self.value(self.rates[arm] * level) if is_first or not self.sticky else None
            if value is not None:
                self.earned[arm] += 1
                self.send(step, choice, value)
            elif arm == "b" and is_first and self.rng.random() < 0.1:  # reported, and then refunded
                self.send(step, choice, 1, lag=0)
                self.send(step, choice, 0, lag=WINDOW - 1, replace=True)
            self.earned[arm, "impressions"] += is_first or not self.sticky

    def send(self, step, choice, value, lag=None, **fields):
        lag = self.lags[choice["arm"]] if lag is None else lag
        at = self.clock.text(hours=int(lag) * HOURS)
        reward = {"decision": choice["decision"], "value": value, "at": at, **fields}
        self.due[-(-(step + lag) // self.upload_every) * self.upload_every].append(reward)

    def final_winners(self):
        """After each upload: the final winner, if there is one, and whether it deserves to be."""
        for step in range(STEPS + 2 * WINDOW + 1):
            if step < STEPS:
                self.edit(step)
                self.serve(step)
            last = step == STEPS + 2 * WINDOW
            if step % self.upload_every == 0 or last:
                steps = [due for due in sorted(self.due) if due <= step or last]
                receipt = self.api.reward_many([r for due in steps for r in self.due.pop(due)])
                assert receipt["rejected"] == 0, receipt
                winner = self.api.report(self.name)["winner"]
                if winner and not winner["provisional"]:
                    rivals = self.rates.keys() - self.paused - {winner["arm"]}
                    yield all(self.rates[winner["arm"]] > self.rates[arm] for arm in rivals)
            self.clock.skip(hours=HOURS)


@pytest.mark.usefixtures("repeatable")
def test_final_winners_are_the_true_ones_and_every_count_is_exact(worker, api, clock):
    outcomes = Counter()
    for seed in range(WORLDS):
        world = World(api, clock, seed)
        deserved = list(world.final_winners())
        outcomes["wrong" if not all(deserved) else "right" if deserved else "none", seed % 2] += 1
        for name, arm in api.arms(world.name).items():
            hits = arm.get("successes", arm.get("purchases", arm.get("observations")))
            assert (arm["impressions"], hits) == (
                world.earned[name, "impressions"],
                world.earned[name],
            )
    print(outcomes)
    assert outcomes["wrong", 0] + outcomes["wrong", 1] <= 0.05 * WORLDS
    assert outcomes["right", 0] >= 0.6 * WORLDS / 2  # where one arm is better than all the others
    assert_adds_up(worker.settings)
