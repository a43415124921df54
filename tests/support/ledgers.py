"""Experiments for the policies' tests, written out as rewards or as tables."""

import numpy as np

from highdraw.bandit.arrays import Counts
from highdraw.bandit.choice import choose
from highdraw.bandit.kinds import kind_of
from highdraw.bandit.model import Model
from highdraw.bandit.periods import Evidence, Periods
from highdraw.bandit.policies import POLICIES
from highdraw.lab.simulation.ledger import Ledger
from scripts import winner_rates
from scripts.winner_rates import HOUR

EVERY = slice(None)


def model_of(kind, arms, **settings):
    return Model.plain(kind_of({"kind": kind, **settings}), arms)


def with_values(kind, values_by_arm, **settings):
    """One decision for each value, with the arms mixed in time."""
    arms = np.repeat(np.arange(len(values_by_arm)), [len(values) for values in values_by_arm])
    order = np.random.default_rng(0).permutation(len(arms))
    ledger = Ledger(model_of(kind, len(values_by_arm), **settings))
    record(ledger, arms[order], np.concatenate(values_by_arm, dtype=float)[order])
    return ledger


def record(ledger, arms, values):
    winner_rates.record(ledger, arms, values)
    ledger.merge()


def table(kind, trials, means, sigma=1.0):
    """Evidence with exactly these means by (period, arm). A purchase is 10, a period an hour."""
    trials, means = np.broadcast_arrays(np.array(trials, dtype=float), means)
    model = model_of(kind, trials.shape[1], sigma=sigma if kind == "gaussian" else None)
    counts, totals = Counts.zeros(trials.shape[1]), trials * means
    hits = trials if kind == "gaussian" else totals / (10 if kind == "revenue" else 1)
    counts.impressions, counts.hits = trials.sum(axis=0), hits.sum(axis=0)
    if kind != "binary":
        counts.mean = totals.sum(axis=0) / np.maximum(counts.hits, 1)
        counts.log_mean = np.log(10) * (counts.hits > 0) * (kind == "revenue")
    starts, cells = HOUR * np.arange(len(trials)), np.stack([trials, hits, totals], axis=-1)
    return Evidence(model, counts, Periods(starts, starts + HOUR - 1, cells, np.zeros_like(cells)))


def posterior(evidence):
    return evidence.model.kind.posterior(evidence.model, evidence.counts)


def sampler_of(name, evidence):
    return POLICIES[name](evidence.model, evidence.counts, POLICIES[name].fit(evidence))


def shares(sampler, draws=1000, explore=0.0):
    rng = np.random.default_rng(1)
    chosen = [choose(sampler, rng, EVERY, explore)[0] for _ in range(draws)]
    return np.bincount(chosen, minlength=len(sampler.draw(rng, EVERY))) / draws
