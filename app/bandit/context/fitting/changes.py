"""Whether, and when, tastes changed, so that older rows mislead."""

import numpy as np

from ...arrays import Ints
from .regression import Regression, Term
from .shrinkage import VARIANCES, evidence

MOST_TERMS = 4
MOST_ENTRIES = 500_000
CONVINCING = 7.0  # a log Bayes factor


def find_change(regression: Regression, terms: list[Term], periods: Term) -> int:
    """The first period after a change, or 0 if there was none.

    Each split asks whether the effects before and after it are two draws or one.
    """
    likely = sorted((term for term in terms if term.chance > 0.5), key=lambda term: term.size)
    log_odds = np.zeros(periods.size - 1)
    for term in [regression.levels, *likely[:MOST_TERMS]]:
        if periods.size * term.size * regression.arms > MOST_ENTRIES:
            break
        cells: Ints = periods.cells * term.size + term.cells
        curvature, gradient = (
            table.reshape(periods.size, term.size, -1).cumsum(axis=0)
            for table in regression.by_cell_and_arm(cells, periods.size * term.size)
        )
        table = term.tables[0]
        variance, total = float(table.odds @ VARIANCES), gradient + curvature * table.mean
        before = evidence(curvature, total, variance).sum(axis=(1, 2))
        after = evidence(curvature[-1] - curvature, total[-1] - total, variance).sum(axis=(1, 2))
        log_odds += (before + after - before[-1])[:-1]
    return int(log_odds.argmax()) + 1 if log_odds.max(initial=0) > CONVINCING else 0
