"""Sequential streams: one generator, saved with each decision so that it outlives the process."""

import random
from functools import lru_cache

import numpy as np
from pydantic_core import from_json, to_json

from ...bandit.beliefs import Arms
from ...bandit.evidence import Counts
from ...bandit.policies import POLICIES, choose
from ...store.engine.transaction import Transaction
from ...store.queries import streams
from ..experiments.state import Experiment, set_counter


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
            version, words, spare = from_json(saved)
            generator.setstate((version, tuple(words), spare))
        arms = [int(generator.choice(every_arm[candidates].tolist())) for candidates in calls]
        streams.save_state(
            transaction, experiment.id, policy, to_json(generator.getstate()).decode()
        )
        return arms

    rng = _reusable(transaction)
    if saved:
        rng.set_state(tuple(from_json(saved)))
    else:
        rng.seed(seed)
    sampler = POLICIES[policy](experiment.model, _stored_counts(transaction, experiment))
    arms = []
    for candidates in calls:
        arms.append(int(every_arm[candidates][choose(sampler, rng, candidates, explore=0)]))
        if experiment.counts_on_select:
            sampler.add_pending(arms[-1])
    state = to_json(rng.get_state(), fallback=np.ndarray.tolist).decode()
    streams.save_state(transaction, experiment.id, policy, state)
    return arms


@lru_cache(maxsize=1)
def _reusable(owner: Transaction) -> np.random.RandomState:
    """Making one takes as long as the rest of a select."""
    return np.random.RandomState()


def _stored_counts(transaction: Transaction, experiment: Experiment) -> Counts:
    counts = Counts.zeros(len(experiment.arms))
    for row in streams.read_counters(transaction, experiment.id):
        if row[0] < len(experiment.arms):
            set_counter(counts, row)
    return counts
