"""Where an experiment stands, for the list and for the experiment's own page alike."""

from functools import cached_property
from typing import Literal

import numpy as np

from ...bandit.kinds.amounts import AmountKind
from ...service.experiments.state import Experiment
from ...service.results.findings import Findings
from ...store.rows import Arm
from .fading import find_fading
from .figures import MeanFormat
from .paging import PAGE_SIZE

CLEAR_LEAD = 0.7  # the chance of being best from which a leader is said to be ahead
FLATTERED = 0.9  # an estimate of the usual order that is this far below the average is explained

Stage = Literal[
    "empty", "waiting", "silent", "alone", "faded", "close", "ahead", "provisional", "won"
]


def arm_status(arm: Arm, now: int) -> str:
    if arm.state != "active" or arm.can_be_served(now):
        return arm.state
    return "scheduled" if arm.starts_at is not None and now < arm.starts_at else "ended"


class Readout:
    """Arrays have an entry for each of `arms`. With many arms, build it in a thread."""

    def __init__(self, experiment: Experiment, findings: Findings, now: int) -> None:
        self.tracked, evidence, _ = findings.tracked
        self.periods = findings.periods  # of the tracked arms only
        model, self.counts, self.summary = findings.model, findings.counts, findings.summary
        self.arms = experiment.arms[: len(self.summary.mean)]
        self._ended, conclusion = experiment.ended, experiment.status.conclusion
        self.now = now = conclusion.at if conclusion else now
        default = experiment.default_arm
        self.default = None if default is None else experiment.arms[default]
        self.suits_each = experiment.ended and default is None and experiment.personalises
        self.listed = list(filter(experiment.lists, self.arms))
        self.live = np.array([arm.can_be_served(now) for arm in self.arms])
        self.trials = model.kind.trials(self.counts.impressions, self.counts.hits)
        self.totals = model.kind.totals(self.counts)
        self.averages = self.totals / np.where(self.trials > 0, self.trials, np.nan)
        self.tried = self.summary.tried & np.isfinite(self.summary.mean)
        leader = self.summary.leader if self.counts.hits.any() else None
        self.leader = None if leader is None else self.arms[leader]
        self.winner = None if self.summary.winner is None else self.arms[self.summary.winner]
        tracked = [self.arms[i] for i in self.tracked.positions.tolist()]
        self.fading = find_fading(evidence, self.summary, tracked)
        self.left_out = findings.left_out
        doubt = 0 if leader is None else self.summary.sd[leader]
        self.measure = MeanFormat.telling_apart(model.kind, doubt)

    @property
    def stage(self) -> Stage:
        if self.winner:
            return "provisional" if self.summary.provisional else "won"
        if not self.live.any():
            return "empty"
        if not self.counts.impressions.any():
            return "waiting"
        if self.leader is None:
            return "silent"
        if self.live.sum() == 1 or self._only_the_untried_trail(self.leader):
            return "alone"
        if self.fading and self.fading.arm is self.leader:
            return "faded"
        return "ahead" if self.summary.prob_best[self.leader.position] >= CLEAR_LEAD else "close"

    def _only_the_untried_trail(self, leader: Arm) -> bool:
        """Its chance of being best then says nothing, unless it led the others."""
        mean, others = self.summary.mean, self.tried.copy()
        others[leader.position] = False
        led = others.any() and (mean[others] < mean[leader.position]).all()
        return not (led or (others & self.live).any())

    @property
    def unbeaten(self) -> Arm | None:
        """A paused or ended arm that may be as good as the winner."""
        if self.winner is None:
            return None
        mean, sd, winner = self.summary.mean, self.summary.sd, self.winner.position
        close = self.tried & ~self.live & (mean[winner] - mean < 2 * np.hypot(sd, sd[winner]))
        rivals = (arm for arm in self.ranked[1:] if close[arm.position] and arm.state != "retired")
        return next(rivals, None)

    @property
    def crowded(self) -> bool:
        """Ranked by their estimates, so many arms would fill the first page with lucky starts."""
        return bool(self.live.sum() > PAGE_SIZE)

    @cached_property
    def ranked(self) -> list[Arm]:
        """The winner, the leader, other live arms and then the rest, each from best to worst."""
        score = self.summary.low if self.crowded else self.summary.mean
        score = np.where(self.tried, score, -np.inf)
        if self.leader:
            score[self.leader.position] = np.inf
        lost = np.array([arm is not self.winner for arm in self.arms])
        listed = {arm.position for arm in self.listed}
        return [self.arms[i] for i in np.lexsort((-score, ~self.live, lost)) if i in listed]

    @property
    def runner_up(self) -> Arm | None:
        compared = self.tried & (self.live | bool(self.winner))
        rivals = (a for a in self.ranked[1:2] if compared[a.position] and a.state != "retired")
        return next(rivals, None)

    @property
    def front(self) -> Arm | None:
        """The arm that the verdict is about."""
        return self.winner or self.leader

    @property
    def untried(self) -> int:
        return int((self.live & ~self.tried & (self.counts.impressions == 0)).sum())

    @property
    def unscored(self) -> int:
        """Live arms that have been shown, but have no estimate yet."""
        return int((self.live & ~self.tried).sum()) - self.untried

    @property
    def served_when_stopped(self) -> Arm | None:
        """Without hits too there is a first among equals, though no page calls it the leader."""
        if self._ended:  # after which schedules no longer matter
            able = np.array([arm.state == "active" for arm in self.arms])
            first = int(np.lexsort((-np.where(self.tried, self.summary.mean, -np.inf), ~able))[0])
        else:
            able, leader = self.live, self.summary.leader
            first = int(able.argmax()) if leader is None else leader
        if self.default and able[self.default.position]:
            return self.default
        return self.arms[first] if able.any() else None

    @property
    def flattered(self) -> list[Arm]:
        """Those whose plain average owes much to a rare large order, which estimates discount."""
        kind = self.measure.kind
        if not isinstance(kind, AmountKind):
            return []
        lifted = kind.size(self.counts).mean < FLATTERED * self.counts.mean
        return [arm for arm in self.ranked if lifted[arm.position]]

    @property
    def lifetime_misleads(self) -> bool:
        """Whether a chart of the counts since the start would put another arm on top."""
        if not (self.summary.adjusted and self.front):
            return False
        return bool((self.averages[self.live] > self.averages[self.front.position]).any())

    @property
    def overall_mean(self) -> float:
        return self.totals.sum() / self.trials.sum() if self.trials.any() else np.nan
