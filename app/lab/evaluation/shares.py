"""The probabilities of a test with fixed shares, and a check that the shares were fixed."""

import numpy as np
from scipy.special import chdtrc  # type: ignore[import-untyped]

from ...bandit.arrays import Floats, Ints
from .log import Log

LEAST_EXPECTED = 5  # rows of an arm in a cell, below which a chi-squared test is not to be trusted
FALSE_ALARMS = 1e-5


def shares(log: Log) -> Floats:
    """For each row, its arm's share of the rows that had the same candidates."""
    pairs = log.candidates * len(log.arms) + log.arm
    _, pair, rows = np.unique(pairs, return_inverse=True, return_counts=True)
    found: Floats = rows[pair] / np.bincount(log.candidates)[log.candidates]
    return found


def uneven(log: Log, divisions: dict[str, Ints]) -> str | None:
    """Where the shares surely differ, if anywhere. Each visitor is counted once."""
    rows = np.unique(log.visitor, return_index=True)[1]
    rows = rows[log.candidates[rows] == np.bincount(log.candidates[rows]).argmax()]
    for where, cells in divisions.items():
        if _chance_of_independence(cells[rows], log.arm[rows]) < FALSE_ALARMS:
            return where
    return None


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
