"""Experiments for the policies' tests, written out as rewards or as tables."""

import numpy as np

from highdraw.bandit.evidence import Counts, Model
from highdraw.bandit.periods import KEPT_FIELDS, Periods
from highdraw.bandit.policies import choose
from highdraw.lab.simulation.ledger import Hits, Ledger

EVERY = slice(None)


def with_values(kind, values_by_arm, **settings):
    """One decision for each value, with the arms mixed in time."""
    model = Model.plain(kind, len(values_by_arm))
    for name, value in settings.items():
        setattr(model, name, value)
    arms = np.repeat(np.arange(len(values_by_arm)), [len(values) for values in values_by_arm])
    order = np.random.default_rng(0).permutation(len(arms))
    ledger = Ledger(model)
    record(ledger, arms[order], np.concatenate(values_by_arm, dtype=float)[order])
    return ledger


def record(ledger, arms, values):
    (hit,) = np.nonzero((values != 0) | (ledger.model.kind == "gaussian"))
    first = ledger.decisions
    if len(arms):
        ledger.decide(arms)
        ledger.reward(Hits(0 * hit, arms[hit], first + hit, values[hit]))
        ledger.merge()


def table(kind, trials, means, sigma=1.0):
    """(model, counts, periods) with exactly these means by (period, arm). A purchase is 10."""
    trials, means = np.broadcast_arrays(np.array(trials, dtype=float), means)
    model, counts = Model.plain(kind, trials.shape[1]), Counts.zeros(trials.shape[1])
    totals = trials * means
    hits = trials if kind == "gaussian" else totals / (10 if kind == "revenue" else 1)
    counts.impressions, counts.hits = trials.sum(axis=0), hits.sum(axis=0)
    if kind != "binary":
        counts.mean = totals.sum(axis=0) / np.maximum(counts.hits, 1)
        counts.log_mean = np.log(10) * (counts.hits > 0) * (kind == "revenue")
        model.sigma = sigma if kind == "gaussian" else None
    times = np.arange(len(trials))
    cells = np.stack([trials, hits, totals], axis=-1)
    return model, counts, Periods(times, times, cells, np.zeros((*trials.shape, KEPT_FIELDS)))


def shares(sampler, draws=1000, explore=0.0):
    rng = np.random.default_rng(1)
    chosen = [choose(sampler, rng, EVERY, explore) for _ in range(draws)]
    return np.bincount(chosen, minlength=len(sampler.draw(rng, EVERY))) / draws
