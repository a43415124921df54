"""Vowpal Wabbit and MABWiser in the simulator's worlds of visitors who differ.

Highdraw depends on neither: `pip install vowpalwabbit mabwiser` to run them.
"""

import argparse
import json
import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from highdraw.bandit.arrays import Floats
from highdraw.lab.simulation.visitors import (
    DATA_SETS,
    INVENTED,
    Labelled,
    World,
    draw_world,
    labelled,
)

Peer = Callable[[World, np.random.Generator], float]  # plays one run, and returns its regret
EIGHT = ("segments", "useless", "pages", "ages", "crossed", "catalog", "shuttle", "letters")


def standardised(column: Floats) -> Floats:
    scores: Floats = (column - column.mean()) / column.std()
    return scores


def vowpal_wabbit(world: World, rng: np.random.Generator, options: str) -> float:
    """SquareCB, on every pair of a visitor's feature and an arm or its tag."""
    workspace = import_module("vowpalwabbit").Workspace
    learner = workspace(f"--cb_explore_adf -q UA -b 20 --squarecb --quiet {options}")
    words = [
        [f"{name}:{value:.4f}" for value in standardised(column)]
        if column.dtype.kind == "f"
        else [f"{name}={value}" for value in column]
        for name, column in world.visitors.items()
    ]
    shared = ["shared |U " + " ".join(row) for row in zip(*words, strict=True)]
    actions = [
        f"|A arm={arm} " + " ".join(f"{name}={value}" for name, value in tags.items())
        for arm, tags in enumerate(world.tags)
    ]
    regret = 0.0
    for visitors in world.steps():
        chances = np.array([learner.predict([shared[visitor], *actions]) for visitor in visitors])
        chances /= chances.sum(axis=1, keepdims=True)
        arms = (chances.cumsum(axis=1) > rng.random((len(visitors), 1))).argmax(axis=1)
        regret += world.regrets(visitors, arms).sum()
        rewards = world.rewards(visitors, arms)
        for visitor, arm, reward, row in zip(visitors, arms, rewards, chances, strict=True):
            lines = [shared[visitor], *actions]
            lines[1 + arm] = f"0:{-reward}:{row[arm]} {actions[arm]}"
            learner.learn(lines)
    learner.finish()
    return regret


def lin_ucb(world: World, rng: np.random.Generator, alpha: float, ridge: float) -> float:
    """On one-hot categories and standardised numbers. The first step is an even split."""
    mab = import_module("mabwiser.mab")
    columns = [
        standardised(column) if column.dtype.kind == "f" else column[:, None] == np.unique(column)
        for column in world.visitors.values()
    ]
    contexts = np.column_stack([np.ones(len(world.means)), *columns])
    learner = mab.MAB(list(range(len(world.tags))), mab.LearningPolicy.LinUCB(alpha, ridge))
    regret = 0.0
    for step, visitors in enumerate(world.steps()):
        if step:
            arms = np.array(learner.predict(contexts[visitors]))
        else:
            arms = rng.integers(len(world.tags), size=len(visitors))
        regret += world.regrets(visitors, arms).sum()
        learner.partial_fit(arms, world.rewards(visitors, arms), contexts[visitors])
    return regret


def thompson(world: World, rng: np.random.Generator) -> float:
    """The textbook policy, which ignores the visitor."""
    counts, regret = np.ones((2, len(world.tags))), 0.0
    for visitors in world.steps():
        arms = rng.beta(counts[1], counts[0], (len(visitors), len(world.tags))).argmax(axis=1)
        regret += world.regrets(visitors, arms).sum()
        np.add.at(counts, (world.rewards(visitors, arms).astype(int), arms), 1)
    return regret


def peers(real: bool) -> dict[str, Peer]:
    """Those that are installed, at the settings that suit real or invented data."""
    found: dict[str, Peer] = {"thompson": thompson}
    if find_spec("mabwiser"):
        found["linucb"] = partial(lin_ucb, alpha=0.3 if real else 0.15, ridge=1 if real else 100)
    if find_spec("vowpalwabbit"):
        for options in ("--gamma_scale 1000", "" if real else "--gamma_scale 1000 -l 0.1"):
            found[f"vw {options}".strip()] = partial(vowpal_wabbit, options=options)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=EIGHT)
    parser.add_argument("--runs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, default=os.environ.get("HIGHDRAW_TEST_DATA"))
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps each run's regret")
    given = parser.parse_args()
    known = json.loads(given.cache.read_text()) if given.cache and given.cache.exists() else {}
    for name in given.scenarios:
        if name in DATA_SETS and not given.data:
            print(f"{name}: skipped, since neither --data nor HIGHDRAW_TEST_DATA is set")
            continue
        scenario = labelled(name, given.data) if name in DATA_SETS else INVENTED[name]
        for peer, play in peers(isinstance(scenario, Labelled)).items():
            keys = [f"{name}/{peer}/{given.seed}/{run}" for run in range(given.runs)]
            for run, key in enumerate(keys):
                if key not in known:
                    world = draw_world(scenario, given.seed, run)
                    known[key] = play(world, np.random.default_rng([given.seed, run, 1]))
                    if given.cache:
                        given.cache.write_text(json.dumps(known, indent=1))
            print(f"{name:10}{peer:32}{np.mean([known[key] for key in keys]):8,.0f}", flush=True)


if __name__ == "__main__":
    main()
