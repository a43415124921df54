"""Which rows of a running experiment's log are old enough to have had their rewards."""

import numpy as np

from ...bandit.arrays import Flags, Floats, Ints
from ...clock import SECOND

MISSING = 0.3  # of a standard error: how much a row's rewards may still lack
LEAST_REWARDS = 10
BRIEF = 60 * SECOND
SURE = 3  # standard errors


def settled(arm: Ints, decided: Floats, rewarded: Floats, is_open: Flags) -> Flags:
    """Times are NaN where there is none. `is_open` is for the rows' reward windows."""
    came = ~np.isnan(rewarded - decided)
    if not came.any():
        return ~is_open
    # The log's own present, since rewards that are uploaded each night stop at the last upload.
    age = rewarded[came].max() - decided
    delays, ages = np.clip((rewarded - decided)[came], 0, None), age[came].clip(0)
    order = np.argsort(arm[came])
    by_arm = np.split(order, np.flatnonzero(np.diff(arm[came][order])) + 1)
    # A slow arm with little traffic would be lost among the others.
    groups = [order, *(rows for rows in by_arm if len(rows) >= LEAST_REWARDS)]
    wait = max(_wait(delays[rows], ages[rows]) for rows in groups)
    old: Flags = ~is_open | (age >= wait)
    # A script may send all its rewards at once, which looks like a delay as long as the log.
    if np.nanmax(age) < BRIEF and not _lack_rewards(age <= np.median(delays), came):
        return np.ones_like(old)
    # Rewards are seen to die down only in rows that have gone on waiting for as long again.
    return old if np.count_nonzero(ages >= 2 * wait) >= LEAST_REWARDS else ~is_open


def _wait(delays: Floats, ages: Floats) -> float:
    """Within which nearly all rewards come, by Lynden-Bell's estimator.

    Young rows can show only short delays. So a delay is compared just with those no longer than
    it whose rows were old enough to have shown it.
    """
    delays = np.sort(delays)
    rivals = np.arange(1, len(delays) + 1) - np.sort(ages).searchsorted(delays)
    come_before = np.cumprod(1 - 1 / rivals[::-1])[::-1]
    return float(delays[np.count_nonzero(come_before < 1 - MISSING / len(delays) ** 0.5) - 1])


def _lack_rewards(rows: Flags, came: Flags) -> bool:
    """Whether these rows surely have less than their share."""
    share = rows.mean()
    expected = share * came.sum()
    return bool(expected - came[rows].sum() > SURE * (expected * (1 - share)) ** 0.5)
