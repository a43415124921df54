"""Where an experiment stands: the figures of its report."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Counts, Flags, Floats, Ints
from ..comparisons import timing_misleads
from ..estimation.fit import fit_periods
from ..model import Model
from ..periods import Evidence
from ..shapes import Shape
from .chances import chances_of_best
from .winner import verdict

BARELY = 10
MANY_ARMS = 25


@dataclass(frozen=True)
class Standing:
    """Arrays have an entry per arm, which is NaN where nothing is known."""

    leader: int | None  # None until an arm that competes has been tried, or given a prior
    winner: int | None  # the leader, or None
    provisional: bool  # there is a winner, but not on settled periods alone
    adjusted: bool  # lifetime counts would mislead, so the beliefs are those of `auto`
    mean: Floats
    sd: Floats


@dataclass(frozen=True)
class Summary(Standing):
    """A standing, and the figures that take longer to work out."""

    low: Floats  # the central 95% interval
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


def judge(evidence: Evidence, competing: Flags, settled_before: int) -> Standing:
    """`competing` marks the arms that can be served. Periods that end before `settled_before`
    (microseconds) can get no more rewards."""
    model, counts, periods = evidence
    fit = fit_periods(evidence) if len(periods.ends) else None
    since = fit.since if fit else 0
    adjusted = since > 0 or timing_misleads(evidence)
    plain = model.kind.posterior(model, counts)
    leader = _leader(model, counts, plain.mean, competing)
    favourite = _leader(model, counts, fit.mean, competing) if fit else None
    if adjusted or _is_flattered(model, counts, leader, favourite):
        leader = favourite
        # Among many arms that have been served for a while, lucky starts would also fill the table.
        adjusted |= bool(competing.sum() > MANY_ARMS) and len(periods.ends) > 1
    belief = fit if fit and adjusted else plain
    mean, sd = belief.mean, belief.sd
    won = final = False
    if leader is not None:
        won, final = verdict(evidence, leader, competing, since, settled_before)
    return Standing(leader, leader if won else None, won and not final, adjusted, mean, sd)


def summarise(evidence: Evidence, competing: Flags, settled_before: int) -> Summary:
    """All that `judge` finds, with intervals, chances and losses from the same beliefs."""
    standing = judge(evidence, competing, settled_before)
    model = evidence.model
    if standing.adjusted:
        shape = model.kind.shape(standing.mean, standing.sd)
    else:
        shape = model.kind.posterior(model, evidence.counts).shape()
    prob_best, expected_loss = _prospects(shape, standing.mean, competing)
    return Summary(
        **vars(standing),
        low=shape.quantile(0.025),
        high=shape.quantile(0.975),
        prob_best=prob_best,
        expected_loss=expected_loss,
        shape=shape,
    )


def _leader(model: Model, counts: Counts, mean: Floats, competing: Flags) -> int | None:
    """An untried arm does not lead: the default prior's 50% says nothing about it."""
    tried = (model.kind.trials(counts.impressions, counts.hits) > 0) | model.own_prior
    arms = np.flatnonzero(competing & tried & ~np.isnan(mean))
    return int(arms[mean[arms].argmax()]) if arms.size else None


def _is_flattered(model: Model, counts: Counts, leader: int | None, favourite: int | None) -> bool:
    """Whether the plain leader is barely tried beside the arm that `auto`'s learned prior favours.

    Beta(1, 1) makes 11% of no click in 7 impressions, which would beat any real ad.
    """
    if leader is None or favourite is None:
        return False
    trials = model.kind.trials(counts.impressions, counts.hits)
    return bool(BARELY * trials[leader] < trials[favourite])


def _prospects(shape: Shape, mean: Floats, competing: Flags) -> tuple[Floats, Floats]:
    """Each arm's chance of being best, and how far it is expected to fall short of the best."""
    prob_best = np.where(competing, np.nan, 0.0)
    arms = np.flatnonzero(competing & ~np.isnan(mean))
    if not arms.size:
        return prob_best, np.full_like(mean, np.nan)
    arms = arms[np.argsort(-mean[arms], kind="stable")]
    prob_best[arms], least_loss = chances_of_best(shape.take(arms))
    return prob_best, np.maximum(mean[arms[0]] - mean + least_loss, 0)


def ranking(evidence: Evidence) -> Floats:
    """Scores that put first whichever arm leads, and the others in the order of their means."""
    standing = judge(evidence, np.ones(len(evidence.model.alpha), dtype=bool), settled_before=0)
    tried = evidence.model.kind.trials(evidence.counts.impressions, evidence.counts.hits) > 0
    scores = np.where(tried | evidence.model.own_prior, standing.mean, np.nan)
    if standing.leader is not None:
        scores[standing.leader] = np.finfo(float).max
    return scores
