"""Sequential streams: one generator, saved with each decision so that it outlives the process."""

import random
from functools import lru_cache

import numpy as np

from ...bandit.arrays import Arms, Counts
from ...bandit.choice import choose
from ...bandit.policies import POLICIES
from ...store.engine.transaction import Transaction
from ...store.queries import streams
from ..experiments.state import Experiment


def draw_in_sequence(
    transaction: Transaction, experiment: Experiment, calls: list[Arms]
) -> list[int]:
    """An arm from each set of candidates, on the database's counts, which are never behind."""
    policy, seed = experiment.config.policy, experiment.config.seed
    saved = streams.read_state(transaction, experiment.id, policy)
    every_arm = np.arange(len(experiment.arms))
    if policy == "uniform":
        generator = random.Random(seed)
        if saved:
            version, words, spare = saved
            generator.setstate((version, tuple(words), spare))
        arms = [int(generator.choice(every_arm[candidates].tolist())) for candidates in calls]
        streams.save_state(transaction, experiment.id, policy, generator.getstate())
        return arms

    rng = _reusable(transaction)
    if saved:
        rng.set_state(tuple(saved))
    else:
        rng.seed(seed)
    sampler = POLICIES[policy](experiment.model, _stored_counts(transaction, experiment))
    arms = []
    for candidates in calls:
        chosen, _ = choose(sampler, rng, candidates, explore=0)
        arms.append(int(every_arm[candidates][chosen]))
        if experiment.counts_on_select:
            sampler.add_pending(arms[-1])
    streams.save_state(transaction, experiment.id, policy, rng.get_state())
    return arms


@lru_cache(maxsize=1)
def _reusable(owner: Transaction) -> np.random.RandomState:
    """Making one takes as long as the rest of a select."""
    return np.random.RandomState()


def _stored_counts(transaction: Transaction, experiment: Experiment) -> Counts:
    counts = Counts.zeros(len(experiment.arms))
    for row in streams.read_counters(transaction, experiment.id):
        if row.arm < len(experiment.arms):
            row.totals.copy_to(counts, row.arm)
    return counts
