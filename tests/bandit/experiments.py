"""Small experiments for the report's tests, written out as tables."""

import numpy as np

from highdraw.bandit.analysis.report import summarise
from highdraw.bandit.evidence import Model
from highdraw.bandit.periods import merges_of
from scripts.winner_rates import HOUR, Experiment

# A looks better in total, and B is better on both days.
TWO_DAYS = [[(90, 900), (11, 100)], [(2, 100), (27, 900)]]


def clicks(table, prior=1.0):
    """From (clicks, impressions) for each period and arm."""
    table = np.array(table, dtype=float)
    model = Model.plain("binary", table.shape[1])
    model.alpha[:] = model.beta[:] = prior
    experiment = Experiment(model)
    for row in table:
        experiment.next_hour()
        experiment.periods.cells[-1] = row[:, [1, 0, 0]]
        experiment.counts.hits += row[:, 0]
        experiment.counts.impressions += row[:, 1]
    return experiment


def amounts(kind, table, **settings):
    """From a list of rewards for each period and arm."""
    experiment = Experiment(Model.plain(kind, len(table[0])))
    for name, value in settings.items():
        setattr(experiment.model, name, value)
    for row in table:
        experiment.next_hour()
        for arm, values in enumerate(row):
            for part in (values[:1], values[1:]):  # the first alone, to keep large values exact
                experiment.record(np.full(len(part), arm), np.array(part, dtype=float))
    return experiment


def pool(experiment, first, last):
    evidence = experiment.model, experiment.counts, experiment.periods
    experiment.merge(*merges_of(*evidence, [slice(first, last + 1)])[0])
    return experiment


def report(experiment, competing=None, settled_hours=10**6):
    competing = np.array([True] * experiment.arms if competing is None else competing)
    evidence = experiment.model, experiment.counts, experiment.periods
    return summarise(*evidence, competing, settled_hours * HOUR)
