"""An anytime-valid test that one arm beats every other, comparing them only within periods.

Against each rival we bet on the leader's excess of rewards over its fair share. If the leader is
no better, the bettor's wealth is a supermartingale, and by Ville's inequality it ever reaches
`arms / ERROR` with a chance of at most `ERROR / arms`, however often anyone looks.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Flags, Floats, ratio
from ..comparisons import comparable_table, pair_noise, raw_table
from ..periods import Evidence
from .finality import Finality

ERROR = 0.05
# The wealth is spread over stakes that suit every size of effect, large ones a little more.
STAKES = 4 * 0.6 ** np.arange(30.0)
SHARES = STAKES**0.3 / (STAKES**0.3).sum()
# Withholding a verdict does little harm, so a rival's comeback needs far less proof.
COMEBACK_ERROR = 0.4


class Contest(NamedTuple):
    """An arm against each rival, as (periods, rivals), in hits or units of noise."""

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

    def beaten(self, periods: Flags, needed: float) -> Flags:
        """Which rivals have lost, on these periods alone."""
        return self.wealth(periods @ self.excess, periods @ self.variance) >= needed

    def overtaking(self, needed: float) -> Flags:
        """Which rivals have clearly done better from some period until now."""
        deficit, variance = -self.excess[::-1].cumsum(axis=0), self.variance[::-1].cumsum(axis=0)
        worst = ratio(deficit, np.sqrt(variance + 1)).argmax(axis=0), np.arange(deficit.shape[1])
        return self.wealth(deficit[worst], variance[worst]) >= needed


class Verdict(NamedTuple):
    won: bool
    final: bool = False


def verdict(
    evidence: Evidence,
    arm: int,
    served_until: Floats,
    means: Floats,
    since: int,
    finality: Finality,
) -> Verdict:
    """Whether `arm` wins, on the periods from `since` on.

    It must beat every arm that was served for as long as it was, and at least one. An arm that
    stopped sooner stands in its way only by having done better. `means` judge that for arms that
    never met.
    """
    arms, length = len(served_until), len(evidence.periods.ends)
    rivals = (served_until > -np.inf) & (np.arange(arms) != arm)
    if not rivals.any() or since >= length:
        return Verdict(False)
    lasted = served_until[rivals] >= served_until[arm]
    # Any arm might have led, and a fresh start might have been made at any period.
    needed = arms / ERROR * (length if since else 1)

    def wins(contest: Contest, periods: Flags) -> bool:
        beaten = contest.beaten(periods, needed)
        return bool(beaten[lasted].all() and beaten.any())

    contest = _contest(evidence, since, arm, rivals)
    met = contest.variance.any(axis=0)
    did_better = np.where(met, contest.excess.sum(axis=0) < 0, means[rivals] > means[arm])
    in_the_way = did_better | (lasted & contest.overtaking(arms / COMEBACK_ERROR))
    if in_the_way.any() or not wins(contest, np.ones(length - since, dtype=bool)):
        return Verdict(False)
    for periods, settled in finality.looks(evidence.periods):
        changed = periods is not evidence.periods
        then = (
            _contest(evidence._replace(periods=periods), since, arm, rivals) if changed else contest
        )
        if not wins(then, settled[since:]):
            return Verdict(True)
    return Verdict(True, final=True)


def _contest(evidence: Evidence, since: int, leader: int, rivals: Flags) -> Contest:
    """Mantel and Haenszel's sums: a period weighs as much as the two arms overlapped in it."""
    kind, counts, periods = evidence.model.kind, evidence.counts, evidence.periods
    cells = periods.cells[since:]
    means, trials = comparable_table(kind, cells, periods.corrections[since:])
    both = trials + trials[:, [leader]]
    share = ratio(trials, both)
    weight = share * trials[:, [leader]]
    noise = pair_noise(kind, counts, leader)
    jumps = bool(noise.jump.any())
    unit = noise.jump if jumps else np.sqrt(noise.variance)
    # A merged period's corrected rate may understate its noise, and so may its raw one.
    views = np.stack([means, raw_table(kind, cells).means])
    pooled = share * views + (1 - share) * views[..., [leader]]
    variance = weight * kind.null_variance(counts, leader, unit, pooled, both).max(axis=0)
    excess = ratio(weight * (means[:, [leader]] - means), unit)
    freedom = None if noise.freedom is None else noise.freedom[rivals]
    return Contest(excess[:, rivals], variance[:, rivals], freedom, jumps)
