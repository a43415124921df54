"""Vowpal Wabbit and MABWiser in the simulator's worlds of visitors who differ.

Highdraw depends on neither: `pip install vowpalwabbit mabwiser` to run them.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np

from highdraw.bandit.arrays import Floats
from highdraw.lab.simulation.personalise import simulate
from highdraw.lab.simulation.visitors import (
    DATA_SETS,
    INVENTED,
    Invented,
    Labelled,
    World,
    draw_world,
    labelled,
)

from .harness import Bench, show

SEED = 27  # of worlds that nothing was tuned to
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


def rivals(real: bool) -> dict[str, list[Peer]]:
    """At the settings that suit real or invented data."""
    options = ("--gamma_scale 1000", "" if real else "--gamma_scale 1000 -l 0.1")
    return {
        "Thompson": [thompson],
        "LinUCB": [partial(lin_ucb, alpha=0.3 if real else 0.15, ridge=1 if real else 100)],
        "Vowpal Wabbit": [partial(vowpal_wabbit, options=each) for each in options],
    }


def mean_regret(play: Peer, scenario: Invented | Labelled, runs: int) -> float:
    return fmean(
        play(draw_world(scenario, SEED, run), np.random.default_rng([SEED, run, 1]))
        for run in range(runs)
    )


def peers(bench: Bench) -> None:
    """Each round is another world. Vowpal Wabbit counts at the better of its settings."""
    if not (find_spec("vowpalwabbit") and find_spec("mabwiser")):
        return show("peers", "skipped", "needs .venv/bin/pip install vowpalwabbit mabwiser")
    data, ratios = os.environ.get("HIGHDRAW_TEST_DATA"), []
    for name in EIGHT:
        if name in DATA_SETS and not data:
            show(name, "skipped", "needs HIGHDRAW_TEST_DATA")
            continue
        scenario = labelled(name, Path(data)) if data and name in DATA_SETS else INVENTED[name]
        ours = simulate(replace(scenario, runs=bench.rounds), seed=SEED).regrets.mean()
        theirs = {
            peer: min(mean_regret(play, scenario, bench.rounds) for play in settings)
            for peer, settings in rivals(real=name in DATA_SETS).items()
        }
        ratios.append(ours / theirs["Vowpal Wabbit"])
        detail = ", ".join(f"{peer} {regret:,.0f}" for peer, regret in theirs.items())
        show(f"{name}: regret / Vowpal Wabbit's", f"{ratios[-1]:.2f}", f"{ours:,.0f}; {detail}")
    return show("their geometric mean", f"{geometric_mean(ratios):.2f}")
