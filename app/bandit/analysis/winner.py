"""An anytime-valid test that one arm beats every other, comparing them only within periods.

Against each rival we bet on the leader's excess of rewards over its fair share. If the leader is
no better, the bettor's wealth is a supermartingale, and by Ville's inequality it ever reaches
`arms / ERROR` with a chance of at most `ERROR / arms`, however often anyone looks.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..beliefs import gaussian_mean
from ..evidence import Counts, Floats, Model
from ..periods import Periods
from .comparisons import comparable_table, pair_noise, ratio, raw_table

ERROR = 0.05
# The wealth is spread over stakes that suit every size of effect, large ones a little more.
STAKES = 4 * 0.6 ** np.arange(30.0)
SHARES = STAKES**0.3 / (STAKES**0.3).sum()
# Withholding a verdict does little harm, so a rival's comeback needs far less proof.
COMEBACK_ERROR = 0.4


class Contest(NamedTuple):
    """The leader against each rival, as (periods, rivals), in hits or units of noise."""

    excess: Floats
    variance: Floats  # of the excess, were the two equal
    freedom: Floats | None  # (rivals,) behind a learned Gaussian noise
    jumps: bool

    def wealth(self, excess: Floats, variance: Floats) -> Floats:
        """What 1 has become, from (rivals,) sums over periods."""
        if self.freedom is not None:
            # Trade Student's t for the normal score that is as surprising.
            squared = ratio(excess**2, variance)
            normal = (self.freedom - 0.5) * np.log1p(squared / self.freedom)
            excess = excess * np.sqrt(ratio(normal, squared))
        # Bennett's bound holds however few the hits, where a normal one would not.
        price = np.expm1(STAKES) - STAKES if self.jumps else STAKES**2 / 2
        growth = np.outer(excess, STAKES) - np.outer(variance, price)
        wealth: Floats = np.exp(np.clip(growth, -100, 100)) @ SHARES
        return wealth

    def won(self, periods: NDArray[np.bool_], needed: float) -> bool:
        wealth = self.wealth(periods @ self.excess, periods @ self.variance)
        return bool(wealth.min() >= needed)

    def overtaken(self, needed: float) -> bool:
        """Whether some rival has clearly done better from some period until now."""
        deficit, variance = -self.excess[::-1].cumsum(axis=0), self.variance[::-1].cumsum(axis=0)
        worst = ratio(deficit, np.sqrt(variance + 1)).argmax(axis=0), np.arange(deficit.shape[1])
        return bool(self.wealth(deficit[worst], variance[worst]).max() >= needed)


def verdict(
    model: Model,
    counts: Counts,
    periods: Periods,
    leader: int,
    competing: NDArray[np.bool_],
    since: int,
    settled_before: int,
) -> tuple[bool, bool]:
    """Whether `leader` wins from period `since` on, and whether on settled periods alone too."""
    arms, length = len(competing), len(periods.ends)
    rivals = competing & (np.arange(arms) != leader)
    if not rivals.any() or since >= length:
        return False, False
    contest = _contest(model, counts, periods.cells[since:], periods.kept[since:], leader, rivals)
    # Any arm might have led, and a fresh start might have been made at any period.
    needed = arms / ERROR * (length if since else 1)
    settled = periods.ends[since:] < settled_before
    if not contest.won(np.ones_like(settled), needed) or contest.overtaken(arms / COMEBACK_ERROR):
        return False, False
    return True, contest.won(settled, needed)


def _contest(
    model: Model,
    counts: Counts,
    cells: Floats,
    kept: Floats,
    leader: int,
    rivals: NDArray[np.bool_],
) -> Contest:
    """Mantel and Haenszel's sums: a period weighs as much as the two arms overlapped in it."""
    means, trials = comparable_table(model, cells, kept)
    both = trials + trials[:, [leader]]
    share = ratio(trials, both)
    weight = share * trials[:, [leader]]
    noise = pair_noise(model, counts, leader)
    freedom = None
    if model.kind == "gaussian":
        unit, variance = np.sqrt(noise.variance), weight
        if (known := gaussian_mean(model, counts).freedom) is not None:
            in_all = max(np.maximum(counts.hits - 1, 0).sum(), 1)
            freedom = np.minimum(known, min(known[leader], in_all))[rivals]
    else:
        unit = noise.jump
        # A pooled period's corrected rate may understate its noise, and so may its raw one.
        views = np.stack([means, raw_table(model, cells).means])
        rate = ratio(share * views + (1 - share) * views[..., [leader]], unit)
        misses = 1 - rate if model.kind == "binary" else _revenue_misses(counts, unit, leader)
        spread = np.maximum(rate * misses, 0).max(axis=0)
        variance = weight * spread * ratio(both, np.maximum(both - 1, both / 2))
    excess = ratio(weight * (means[:, [leader]] - means), unit)
    return Contest(excess[:, rivals], variance[:, rivals], freedom, model.kind != "gaussian")


def _revenue_misses(counts: Counts, unit: Floats, leader: int) -> Floats:
    """Over the whole life, since a period's few orders may each be worth more than `unit`."""
    mean = ratio(counts.hits * counts.mean, counts.impressions)
    return 1 - ratio(np.minimum(mean, mean[leader]), unit)
