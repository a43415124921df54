"""The probabilities of a test with fixed shares, and a check that the shares were fixed."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc  # type: ignore[import-untyped]

from ...bandit.arrays import Floats, Ints
from ...bandit.context.encoding import learn_encoding
from ...quoting import quoted
from .log import Log

CELLS, MOST_DAYS = 10, 400
LEAST_EXPECTED = 5  # rows of an arm in a cell, below which a chi-squared test is not to be trusted
FALSE_ALARMS = 1e-5


def shares(log: Log) -> Floats:
    """For each row, its arm's share of the rows that had the same candidates."""
    pairs = log.candidates * len(log.arms) + log.arm
    _, pair, rows = np.unique(pairs, return_inverse=True, return_counts=True)
    found: Floats = rows[pair] / np.bincount(log.candidates)[log.candidates]
    return found


def uneven(log: Log) -> str | None:
    """Where the shares surely differ, if anywhere. Each visitor is counted once."""
    rows = np.sort(np.unique(log.visitor, return_index=True)[1])
    rows = rows[log.candidates[rows] == np.bincount(log.candidates[rows]).argmax()]
    for where, cells in _divisions(log, rows):
        if _chance_of_independence(cells, log.arm[rows]) < FALSE_ALARMS:
            return where
    return None


def _divisions(log: Log, rows: Ints) -> Iterator[tuple[str, Ints]]:
    for name, column in log.features.items():
        yield f"with {quoted(name)}", learn_encoding(column[rows], CELLS).codes(column[rows])
    days = np.zeros_like(rows)
    if log.day is not None:
        days = learn_encoding(log.day[rows], MOST_DAYS).codes(log.day[rows])
        yield "from day to day", days
    parts = np.arange(len(rows)) * CELLS // len(rows)
    if not _is_sorted(log.arm[rows], log.value[rows], len(np.unique(days))):
        yield "from one part of the file to another", parts


def _is_sorted(arm: Ints, value: Floats, days: int) -> bool:
    """Whether the rows go by value, or by arm within each day, so that their order is no clue."""
    steps, runs = np.diff(value), np.count_nonzero(np.diff(arm)) + 1
    return bool(runs <= days * len(np.unique(arm)) or (steps >= 0).all() or (steps <= 0).all())


def _chance_of_independence(cells: Ints, arm: Ints) -> float:
    table = _table(cells, arm)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(arm)
    freedom = (len(table) - 1) * (table.shape[1] - 1)
    misfit = ((table - expected) ** 2 / np.maximum(expected, LEAST_EXPECTED)).sum()
    return float(chdtrc(freedom, misfit)) if freedom else 1.0


def _table(first: Ints, second: Ints) -> Floats:
    """Counts of each pair of the codes that occur."""
    down, across = (np.unique(codes, return_inverse=True)[1] for codes in (first, second))
    table = np.zeros((down.max() + 1, across.max() + 1))
    np.add.at(table, (down, across), 1)
    return table
