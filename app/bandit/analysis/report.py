"""Where an experiment stands: the figures of its report."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import TINY, Counts, Flags, Floats, Ints, ratio
from ..comparisons import MATTERS, timing_misleads
from ..context.summary import Estimates
from ..estimation.fit import Fit, fit_periods
from ..estimation.suspected_change import allow_for_change
from ..model import Belief, Kind
from ..periods import Evidence
from ..shapes import Shape
from .chances import chances_of_best
from .cut_short import on_like_visits
from .finality import Finality
from .winner import missed, verdict, wins_on_estimates

BARELY = 10  # an arm is barely tried beside one with so many times its trials
CLEAR_LEAD = 2.0  # standard deviations, by which a winner must lead while a change is suspected


@dataclass(frozen=True)
class Standing:
    """Arrays have an entry per arm, which is NaN where nothing is known."""

    leader: int | None  # None until an arm that can be served has been tried, or given a prior
    winner: int | None  # may be paused, or have ended
    provisional: bool  # there is a winner, but rewards that are still to come could change that
    adjusted: bool  # lifetime counts would mislead, so the beliefs compare like with like
    modelled: bool  # and they come from the contextual model
    since: int  # the first period that they rest on, which is 0 unless the arms changed places
    tried: Flags
    ranks: Floats  # the highest of any set of arms is the one that would lead it
    mean: Floats
    sd: Floats


@dataclass(frozen=True)
class Summary(Standing):
    """A standing, and the figures that take longer to work out."""

    low: Floats  # the 95% interval
    high: Floats
    prob_best: Floats
    expected_loss: Floats
    shape: Shape

    def curves(self, arms: Ints | list[int], points: int = 100) -> tuple[Floats, Floats]:
        """Mean rewards and their densities, each (arms, points); NaN for an unknown arm.

        Every arm has its own range, so that a narrow belief is drawn as well as a wide one.
        """
        arms = np.asarray(arms, dtype=np.int64)
        x, density = np.full((2, len(arms), points), np.nan)
        known = ~np.isnan(self.mean[arms])
        shape, mean = self.shape.take(arms[known]), self.mean[arms[known]]
        low, high = np.minimum(shape.quantile(0.001), mean), np.maximum(shape.quantile(0.999), mean)
        # A belief may be narrower than floats can draw.
        margin = np.maximum(4 * points * np.spacing(np.abs(mean)), 1e-100)
        edges = np.linspace(low - margin, high + margin, points + 1)
        x[known] = (edges[1:] + edges[:-1]).T / 2
        density[known] = (np.diff(shape.below(edges), axis=0) / np.diff(edges, axis=0)).T
        return x, np.maximum(density, 0)


class _Beliefs(NamedTuple):
    lifetime: Belief
    fair: Fit | Estimates  # which compares like with like
    adjusted: bool
    in_doubt: bool  # the arms may have changed places, though that is not confirmed
    tried: Flags
    ranks: Floats  # higher for an arm that would lead another; NaN for one that cannot lead


def _believe(
    evidence: Evidence, modelled: Estimates | None, served_until: Floats, finality: Finality
) -> _Beliefs:
    (model, counts, _), kind = evidence, evidence.model.kind
    pooled = kind.learned_posterior(model, counts)
    if modelled:  # the model has a guess even for an arm of which nothing is known
        modelled = Estimates(*np.where(np.isnan(pooled.mean), np.nan, modelled))
    fair = modelled or fit_periods(evidence)
    doubted = allow_for_change(evidence, fair) if isinstance(fair, Fit) else None
    fair = doubted or fair
    adjusted = (
        not isinstance(fair, Fit)
        or fair.since > 0
        or bool(doubted)
        or _timing_matters(evidence, fair, pooled)
    )
    if matched := on_like_visits(evidence, served_until, finality, fair):
        fair, adjusted = matched, True
    lifetime = kind.posterior(model, counts) if model.textbook else pooled
    trials, means = kind.trials(counts.impressions, counts.hits), lifetime.mean
    if adjusted:
        means = fair.mean
    elif model.textbook:  # Beta(1, 1) makes 20% of one click in 8, which would beat any real ad
        means = np.where(BARELY * trials < trials.max(), np.minimum(means, fair.mean), means)
    # Among equals the earliest leads, and no arm without a hit leads one that has any.
    order = np.lexsort((-np.arange(len(means)), np.nan_to_num(means), counts.hits > 0))
    ranks = np.where((trials > 0) | model.own_prior, order.argsort(), np.nan)
    return _Beliefs(lifetime, fair, adjusted, bool(doubted), trials > 0, ranks)


def _timing_matters(evidence: Evidence, fit: Fit, pooled: Belief) -> bool:
    """A bandit keeps the arms that start luckily, and their return to form looks like a drop.

    The fit's prior allows for that, so the fit too must have moved some gap.
    """
    moved, most_shown = fit.mean - pooled.mean, evidence.counts.impressions.argmax()
    least = MATTERS * np.hypot(pooled.sd, pooled.sd[most_shown])
    return bool((abs(moved - moved[most_shown]) > least).any()) and timing_misleads(evidence)


def judge(evidence: Evidence, served_until: Floats, finality: Finality) -> Standing:
    """`served_until` is inf for an arm that can be served, the time at which it stopped for one
    that is paused or has ended, and -inf for one that does not compete."""
    return _judge(
        evidence, _believe(evidence, None, served_until, finality), served_until, finality
    )


def contenders(served_until: Floats, tried: Flags) -> Floats:
    """`served_until`, without the arms that stopped before they were tried."""
    return np.where((served_until == np.inf) | tried, served_until, -np.inf)


def _judge(
    evidence: Evidence, beliefs: _Beliefs, served_until: Floats, finality: Finality
) -> Standing:
    fair, served_until = beliefs.fair, contenders(served_until, beliefs.tried)
    if isinstance(fair, Fit) and fair.since:  # which knows nothing of arms that stopped before
        bygone, then = (served_until < np.inf) & missed(evidence, fair.since), beliefs.lifetime
        mean, sd = np.where(bygone, then.mean, fair.mean), np.where(bygone, then.sd, fair.sd)
        fair = fair._replace(mean=mean, sd=sd)
    leader = _highest(beliefs.ranks, served_until == np.inf)
    has_stopped = np.isfinite(served_until) | (finality.resumed & (served_until > -np.inf))
    best_stopped = _highest(np.where(beliefs.tried, fair.mean, np.nan), has_stopped)
    winner, final = None, False
    for arm in (arm for arm in (leader, best_stopped) if arm is not None):
        if isinstance(fair, Fit):
            won, final = verdict(evidence, arm, served_until, fair.mean, fair.since, finality)
            won = won and (not beliefs.in_doubt or _leads_clearly(fair, arm, served_until))
        else:
            all_tried = bool(beliefs.tried[served_until == np.inf].all())
            won = all_tried and wins_on_estimates(evidence, arm, served_until, fair)
        if won:
            winner = arm
            break
    belief = fair if beliefs.adjusted else beliefs.lifetime
    provisional, modelled = winner is not None and not final, not isinstance(fair, Fit)
    return Standing(
        leader,
        winner,
        provisional,
        beliefs.adjusted,
        modelled,
        fair.since if isinstance(fair, Fit) else 0,
        beliefs.tried,
        beliefs.ranks,
        belief.mean,
        belief.sd,
    )


def _leads_clearly(fit: Fit, arm: int, served_until: Floats) -> bool:
    is_close = fit.mean[arm] - fit.mean < CLEAR_LEAD * np.hypot(fit.sd, fit.sd[arm])
    return bool(is_close[served_until >= served_until[arm]].sum() <= 1)  # itself


def summarise(
    evidence: Evidence, served_until: Floats, finality: Finality, modelled: Estimates | None = None
) -> Summary:
    """All that `judge` finds, with intervals, chances and losses from the same beliefs.

    Where arms had unlike visitors, give the contextual model's estimates. A winner on those is
    always provisional: only a fit to the settled part of the log can say more.
    """
    beliefs, model = _believe(evidence, modelled, served_until, finality), evidence.model
    standing = _judge(evidence, beliefs, served_until, finality)
    if standing.adjusted:
        shape = model.kind.shape(standing.mean, standing.sd)
    else:
        shape = beliefs.lifetime.shape()
    # Beside arms that have been tried, one that has not has no more than a guess to show.
    live = served_until == np.inf
    known = live & (beliefs.tried | model.own_prior)
    competing = known | (live & np.isnan(standing.mean))
    prob_best, expected_loss = _prospects(
        shape, standing.mean, competing if standing.leader is not None else live
    )
    prob_best = _allow_for_untried(prob_best, standing, live, known)
    low, high = intervals(model.kind, evidence.counts, shape, standing.mean, beliefs.lifetime.mean)
    return Summary(
        **vars(standing),
        low=low,
        high=high,
        prob_best=prob_best,
        expected_loss=expected_loss,
        shape=shape,
    )


def intervals(
    kind: Kind, counts: Counts, shape: Shape, mean: Floats, unadjusted: Floats
) -> tuple[Floats, Floats]:
    """The 95% intervals of beliefs that have this `shape` and `mean`."""
    low, high = shape.quantile(0.025), shape.quantile(0.975)
    if least := kind.least_interval(counts):
        scale = np.maximum(ratio(mean, unadjusted), TINY)  # 1 unless adjusted
        low, high = np.minimum(low, scale * least[0]), np.maximum(high, scale * least[1])
    return low, high


def _allow_for_untried(prob_best: Floats, standing: Standing, live: Flags, known: Flags) -> Floats:
    """Where only one live arm is known, any arm is as likely as another to be the best.

    That one has its own chance, and those of the stopped arms that it led.
    """
    leader = standing.leader
    if leader is None or known.sum() > 1 or not standing.tried[leader]:
        return prob_best
    untried = live & ~known
    led = (standing.tried & (standing.mean <= standing.mean[leader])).sum()
    shares: Floats = untried.astype(float)
    shares[leader] = led
    return shares / int(led + untried.sum())


def _highest(scores: Floats, among: Flags) -> int | None:
    arms = np.flatnonzero(among & ~np.isnan(scores))
    return int(arms[scores[arms].argmax()]) if arms.size else None


def _prospects(shape: Shape, mean: Floats, competing: Flags) -> tuple[Floats, Floats]:
    """Each arm's chance of being best, and how far it is expected to fall short of the best."""
    prob_best = np.where(competing, np.nan, 0.0)
    arms = np.flatnonzero(competing & ~np.isnan(mean))
    if not arms.size:
        return prob_best, np.full_like(mean, np.nan)
    arms = arms[np.argsort(-mean[arms], kind="stable")]
    prob_best[arms], least_loss = chances_of_best(shape.take(arms))
    return prob_best, np.maximum(mean[arms[0]] - mean + least_loss, 0)
