"""Small experiments for the report's tests, written out as tables. Each row is an hour."""

import numpy as np

from highdraw.bandit.analysis.finality import Finality
from highdraw.bandit.analysis.report import summarise
from highdraw.bandit.arrays import Counts
from highdraw.bandit.merging import merges_of
from highdraw.bandit.periods import Evidence, Periods
from scripts.winner_rates import HOUR
from tests.support.ledgers import model_of, with_values

# A looks better in total, and B is better on both days.
TWO_DAYS = [[(90, 900), (11, 100)], [(2, 100), (27, 900)]]


def hourly(cells):
    starts = HOUR * np.arange(len(cells))
    return Periods(starts, starts + HOUR - 1, cells, np.zeros_like(cells))


def clicks(table, prior=1.0, kind="binary"):
    """From (clicks, impressions) for each period and arm."""
    table = np.array(table, dtype=float)
    model, counts = model_of(kind, table.shape[1]), Counts.zeros(table.shape[1])
    model.alpha[:] = model.beta[:] = prior
    counts.hits, counts.impressions = table.sum(axis=0).T
    return Evidence(model, counts, hourly(table[..., [1, 0, 0]]))


def amounts(kind, table, **settings):
    """From a list of rewards for each period and arm."""
    rows = [with_values(kind, row, **settings) for row in table]
    whole = with_values(kind, [np.concatenate(arm) for arm in zip(*table, strict=True)], **settings)
    cells = np.array([row.periods.cells.sum(axis=0) for row in rows])
    return Evidence(whole.model, whole.counts, hourly(cells))


def pool(evidence, first, last):
    old, gone = evidence.periods, slice(first + 1, last + 1)
    new = Periods(
        *(np.delete(x, gone, 0) for x in (old.starts, old.ends, old.cells, old.corrections))
    )
    new.ends[first], new.cells[first] = old.ends[last], old.cells[first : last + 1].sum(axis=0)
    new.corrections[first] = merges_of(evidence, [slice(first, last + 1)])[0].corrections
    return evidence._replace(periods=new)


def report(evidence, competing=None, settled_hours=10**6, textbook=True):
    """`competing` has True for an arm that can be served, False for a retired one, and for a
    paused one the hour at which it stopped."""
    times = {True: np.inf, False: -np.inf}
    competing = [True] * len(evidence.model.alpha) if competing is None else competing
    until = np.array(
        [times[each] if type(each) is bool else each * HOUR for each in competing], float
    )
    evidence.model.textbook = textbook
    return summarise(evidence, until, Finality(settled_hours * HOUR, 0))
