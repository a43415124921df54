"""An anytime-valid test that one arm beats every other, comparing them only within periods.

Against each rival we bet on the leader's excess of rewards over its fair share. Any arm might have
led, so each bet gets an equal part of the chance of error.
"""

from typing import NamedTuple, Self

import numpy as np

from ..arrays import IMPRESSIONS, Flags, Floats, ratio
from ..comparisons import comparable_table, pair_noise, raw_table
from ..context.summary import Estimates
from ..model import Noise
from ..periods import Evidence, Periods
from .betting import ERROR, wealth
from .finality import Finality

# Withholding a verdict does little harm, so a rival's comeback needs far less proof.
COMEBACK_ERROR = 0.4


class Contest(NamedTuple):
    """An arm against each rival, as (periods, rivals), in hits or units of noise."""

    excess: Floats
    variance: Floats  # of the excess, were the two equal
    freedom: Floats | None  # (rivals,) behind a learned Gaussian noise
    jumps: bool

    @classmethod
    def against(cls, rivals: Flags, excess: Floats, variance: Floats, noise: Noise) -> Self:
        freedom = None if noise.freedom is None else noise.freedom[rivals]
        return cls(excess[:, rivals], variance[:, rivals], freedom, bool(noise.jump.any()))

    def wealth(self, excess: Floats, variance: Floats) -> Floats:
        """What 1 has become, from (rivals,) sums over periods."""
        return wealth(excess, variance, self.freedom, self.jumps)

    def beaten(self, periods: Flags, needed: float) -> Flags:
        """Which rivals have lost, on these periods alone."""
        return self.wealth(periods @ self.excess, periods @ self.variance) >= needed

    def replacing(self, rivals: Flags, other: Self) -> Self:
        excess = np.where(rivals, other.excess, self.excess)
        return self._replace(
            excess=excess, variance=np.where(rivals, other.variance, self.variance)
        )

    def did_better(self, ahead: Flags, lasted: Flags) -> Flags:
        """Which rivals did better while both ran. `ahead` are those with the higher estimate.

        One that stopped early can never be disproved, so a lucky click or two must not count.
        """
        excess, variance = self.excess.sum(axis=0), self.variance.sum(axis=0)
        margin = np.where(ahead | lasted, 0, np.sqrt(variance))
        return np.where(variance > 0, excess < -margin, ahead)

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
    rivals, stopped = _rivals(arm, served_until), np.isfinite(served_until)
    bygone = stopped & missed(evidence, since)
    since = 0 if bygone[arm] else since
    if not rivals.any() or since >= length:
        return Verdict(False)
    lasted = served_until[rivals] >= served_until[arm]
    # Any arm might have led, and a fresh start might have been made at any period.
    needed = arms / ERROR * (length if since else 1)

    def wins(contest: Contest, periods: Flags) -> bool:
        return _is_enough(contest.beaten(periods, needed), lasted)

    def contest_on(periods: Periods, first: int) -> Contest:
        contest = _contest(evidence._replace(periods=periods), first, arm, rivals)
        if finality.matched is None:
            return contest
        # A stopped arm's sticky visitors earn no more for it, so nor may its rivals'.
        matched = _contest(evidence._replace(periods=finality.matched), first, arm, rivals)
        cut_short = stopped | finality.resumed
        return contest.replacing((cut_short | cut_short[arm])[rivals], matched)

    contest, ahead = contest_on(evidence.periods, since), means[rivals] > means[arm]
    in_the_way = contest.did_better(ahead, lasted)
    if since and bygone.any():
        earlier = contest_on(evidence.periods, 0).did_better(ahead, lasted)
        in_the_way = np.where(bygone[rivals], earlier, in_the_way)
    in_the_way |= lasted & contest.overtaking(arms / COMEBACK_ERROR)
    if in_the_way.any() or not wins(contest, np.ones(length - since, dtype=bool)):
        return Verdict(False)
    for periods, settled in finality.looks(evidence.periods):
        then = contest if periods is evidence.periods else contest_on(periods, since)
        if not wins(then, settled[since:]):
            return Verdict(True)
    return Verdict(True, final=True)


def wins_on_estimates(
    evidence: Evidence, arm: int, served_until: Floats, estimates: Estimates
) -> bool:
    """The same rule where visitors differ, and only a model can compare the arms.

    Each estimated gap is bet on as if it came from as many paired trials as it is worth.
    """
    rivals = _rivals(arm, served_until)
    noise = pair_noise(evidence.model.kind, evidence.counts, arm)
    gap = estimates.mean[arm] - estimates.mean
    weight = ratio(noise.variance, estimates.sd**2 + estimates.sd[arm] ** 2)
    excess, variance = (
        ratio(weight * gap, noise.unit),
        weight * ratio(noise.variance, noise.unit**2),
    )
    contest = Contest.against(rivals, excess[None], variance[None], noise)
    beaten = contest.beaten(np.ones(1, dtype=bool), len(rivals) / ERROR)
    return bool((gap[rivals] >= 0).all()) and _is_enough(
        beaten, served_until[rivals] >= served_until[arm]
    )


def missed(evidence: Evidence, since: int) -> Flags:
    """Which arms were never shown from this period on."""
    never: Flags = evidence.periods.cells[since:, :, IMPRESSIONS].sum(axis=0) == 0
    return never


def _rivals(arm: int, served_until: Floats) -> Flags:
    rivals: Flags = (served_until > -np.inf) & (np.arange(len(served_until)) != arm)
    return rivals


def _is_enough(beaten: Flags, lasted: Flags) -> bool:
    return bool(beaten[lasted].all() and beaten.any())


def _contest(evidence: Evidence, since: int, leader: int, rivals: Flags) -> Contest:
    """Mantel and Haenszel's sums: a period weighs as much as the two arms overlapped in it."""
    kind, counts, periods = evidence.model.kind, evidence.counts, evidence.periods
    cells = periods.cells[since:]
    means, trials = comparable_table(kind, cells, periods.corrections[since:])
    both = trials + trials[:, [leader]]
    share = ratio(trials, both)
    weight = share * trials[:, [leader]]
    noise = pair_noise(kind, counts, leader)
    unit = noise.unit
    # A merged period's corrected rate may understate its noise, and so may its raw one.
    views = np.stack([means, raw_table(kind, cells).means])
    pooled = share * views + (1 - share) * views[..., [leader]]
    variance = weight * kind.null_variance(counts, leader, unit, pooled, both).max(axis=0)
    excess = ratio(weight * (means[:, [leader]] - means), unit)
    return Contest.against(rivals, excess, variance, noise)
