"""Which rows of a running experiment's log are old enough to have had their rewards."""

from math import ceil, comb, log

import numpy as np

from ...bandit.arrays import Flags, Floats, Ints
from ...clock import SECOND

MISSING = 0.3  # of a standard error: how much a row's rewards may still lack
LEAST_REWARDS = 10
BRIEF = 60 * SECOND
SURE = 3  # standard errors
NEARLY_ALL = 0.9  # of the rows
TRIAL = 0.1  # rewards that span a smaller share of the rows may be no more than a trial
UNLIKELY = 1e-3
MOST_STRAYS = 3
APART = 4  # a stray delay makes the wait more than so many times as long


def settled(arm: Ints, decided: Floats, rewarded: Floats, is_open: Flags) -> Flags:
    """Times are NaN where there is none. `is_open` is for the rows' reward windows."""
    came, closed = ~np.isnan(rewarded - decided), ~is_open
    if not came.any():
        return closed
    # The log's own present, since rewards that are uploaded each night stop at the last upload.
    now, stopped = _present(decided, rewarded[came])
    age, came = now - decided, came & (rewarded <= now)
    is_trial = np.mean((decided >= decided[came].min()) & (age >= 0)) < TRIAL
    # An upload can still bring the rewards of a window that has closed.
    if stopped and (is_trial or closed[age < 0].any()):
        closed = np.zeros_like(closed)
    if is_trial or closed.all():
        return closed
    delays, ages = np.clip((rewarded - decided)[came], 0, None), age[came].clip(0)
    # A script may send all its rewards at once, which looks like a delay as long as the log.
    near: Flags = abs(age) < BRIEF
    is_brief = np.nanmax(age) < BRIEF and near.mean() > NEARLY_ALL
    if is_brief and not _lack_rewards(age[near] <= np.median(delays), came[near]):
        return near
    order = np.argsort(arm[came])
    by_arm = np.split(order, np.flatnonzero(np.diff(arm[came][order])) + 1)
    # A slow arm with little traffic would be lost among the others.
    groups = [order, *(rows for rows in by_arm if len(rows) >= LEAST_REWARDS)]
    wait = max(_wait_without_strays(delays[rows], ages[rows]) for rows in groups)
    # Rewards are seen to die down only in rows that have gone on waiting for as long again.
    old: Flags = closed | (age >= wait)
    return old if np.count_nonzero(ages >= 2 * wait) >= LEAST_REWARDS else closed


def _present(decided: Floats, rewarded: Floats) -> tuple[float, bool]:
    """When the rewards ended, but for a few strays, and whether that was surely too soon."""
    count, last = len(rewarded), np.sort(rewarded)[::-1][:LEAST_REWARDS].tolist()

    def log_chance(strays: int) -> float:
        """That all others came so early. Each stray calls for ten times the evidence."""
        share = max(int(np.count_nonzero(decided <= last[strays])), 1) / len(decided)
        return log(comb(count, strays) * 10**strays) + (count - strays) * log(share)

    strays = min(range(len(last)), key=log_chance)
    return (last[strays], True) if log_chance(strays) < log(UNLIKELY) else (last[0], False)


def _wait_without_strays(delays: Floats, ages: Floats) -> float:
    """Few rows are old enough to show a very long delay, so one would pass for a whole wave."""
    strays = min(ceil(MISSING * len(delays) ** 0.5), MOST_STRAYS, len(delays) - 1)
    usual = np.argsort(delays)[: len(delays) - strays]
    wait, shorter = _wait(delays, ages), _wait(delays[usual], ages[usual])
    return shorter if APART * shorter < wait else wait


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
