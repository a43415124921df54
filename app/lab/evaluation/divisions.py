"""Ways to divide a log's rows into cells, among which an arm's chances can be checked."""

import numpy as np

from ...bandit.arrays import Ints
from ...bandit.context.encoding import learn_encoding
from ...quoting import quoted
from .log import Log

CELLS, MOST_DAYS = 10, 400


def divisions(log: Log) -> dict[str, Ints]:
    """Each row's cell, by words for how the cells differ."""
    found = {
        f"with {quoted(name)}": learn_encoding(column, CELLS).codes(column)
        for name, column in log.features.items()
    }
    if log.day is not None:
        found["from day to day"] = learn_encoding(log.day, MOST_DAYS).codes(log.day)
    if not _is_sorted(log, max((int(cells.max()) + 1 for cells in found.values()), default=1)):
        found["from one part of the file to another"] = np.arange(len(log)) * CELLS // len(log)
    return found


def _is_sorted(log: Log, groups: int) -> bool:
    """Whether the rows go by value, or by arm within so many groups, and so not by time."""
    steps, runs = np.diff(log.value), np.count_nonzero(np.diff(log.arm)) + 1
    return bool(runs <= groups * len(log.arms) or (steps >= 0).all() or (steps <= 0).all())
