"""The counts that follow a decision beside its arm's own: its metrics', and its holdout group's."""

from ...store.engine.session import Session
from ...store.queries.decisions import Decision
from ...store.queries.groups import CohortChange, Grouping, add_to_groups
from ...store.queries.metrics import MetricUpdate
from .state import Experiment


class BesideTheReward:
    """Gathers one write's changes. A `decision` here is the one that holds the impression."""

    def __init__(self) -> None:
        self._metrics = MetricUpdate()
        self._changes: list[CohortChange] = []
        self._groupings: dict[Experiment, Grouping] = {}

    def add_impression(self, experiment: Experiment, decision: Decision, count: int = 1) -> None:
        """A `count` of -1 takes it back."""
        if decision.metrics:
            cell = decision.experiment, decision.period, decision.arm
            self._metrics.add_impression(*cell, decision.metrics, count)
        self._change(experiment, decision, count)

    def replace_earned(
        self,
        experiment: Experiment,
        decision: Decision,
        metric: int,
        before: float | None,
        after: float | None,
    ) -> None:
        """Of a metric or, with 0, of the reward."""
        if metric:
            kind = experiment.measures[metric].kind
            cell = decision.experiment, decision.period, decision.arm
            self._metrics.add_hits(kind, cell, metric, before, -1)
            self._metrics.add_hits(kind, cell, metric, after, 1)
        else:
            self._change(experiment, decision, 0, before, after)

    def _change(
        self, experiment: Experiment, decision: Decision, impressions: int, *earned: float | None
    ) -> None:
        if decision.cohort is not None:
            if experiment not in self._groupings:
                self._groupings[experiment] = experiment.grouping
            unit = self._groupings[experiment], decision.cohort, decision.visitor, decision.at
            self._changes.append(CohortChange(*unit, impressions, *earned))

    def flush(self, session: Session) -> None:
        self._metrics.flush(session)
        add_to_groups(session, self._changes)
