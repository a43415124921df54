"""The trials that would show a taste, while all visitors are still served alike.

A taste shows only where two arms meet the same visitors, and a clear leader leaves the others
almost no traffic. What is spent on this grows and shrinks with the chance that a feature matters.
"""

import numpy as np

from ...arrays import ratio
from ..model import Probes, tastes_differ
from .regression import Regression, Term

# What a feature that surely mattered would be owed, in units of about one hit.
FOR_RUNNER_UP, FOR_CELL = 100.0, 12.0
MOST_SHARE = 0.4  # of all trials so far, that the runner-up can be owed
HASTE = 4.0  # a shortfall is made up while the traffic grows by one part in this many
MOST_CHANCE = 0.5


def plan_probes(regression: Regression, tastes: list[Term], hits_per_trial: float) -> Probes:
    features = [term for term in tastes if len(term.features) == 1]
    if not features or tastes_differ(term.chance for term in tastes):
        return Probes(0.0, {})
    by_arm = np.bincount(regression.arm, regression.weight, regression.arms)
    shares = by_arm / by_arm.sum()
    owed = min(FOR_RUNNER_UP / hits_per_trial / by_arm.sum(), MOST_SHARE)
    lacking = max(term.chance for term in features) * owed - np.sort(shares)[-2]
    unmet = {}
    for term in features:
        # An arm lacks its usual share of a cell only if those visitors came after it fell behind.
        [trials] = regression.by_cell_and_arm(term.cells, term.size, regression.weight)
        visitors = trials.sum(axis=1, keepdims=True)
        short = np.minimum(term.chance * shares * visitors, FOR_CELL / hits_per_trial) - trials
        if (short > 1).any():
            [name] = term.features
            chances = ratio(HASTE * short * (short > 1), visitors)
            unmet[name] = np.minimum(chances, MOST_CHANCE).astype(np.float32)
    return Probes(float(np.clip(HASTE * lacking, 0, MOST_CHANCE)), unmet)
