"""Pausing the arms whose mean for a metric is surely past its limit."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...bandit.analysis.betting import ERROR
from ...bandit.analysis.limits import ABOVE, BELOW, surely_past
from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL
from ...bandit.tracking.stretches import TimeRanges
from ...clock import NEVER, Clock
from ...store.engine.database import Database
from ...store.engine.session import Session
from ...store.queries import definitions
from ...store.queries.metrics import first_open_period, read_metrics, read_within
from ...store.rows import Arm, ExperimentStatus
from ..experiments.metrics import Measure, measures_of
from ..experiments.record import Draft
from ..experiments.state import Experiment
from . import notices
from .changes import Changes
from .silences import Silences


class Breach(NamedTuple):
    arm: Arm
    metric: Measure
    mean: float
    limit: float

    @property
    def size(self) -> float:
        return abs(self.mean - self.limit) / (abs(self.limit) or 1)


class Guardrails:
    def __init__(
        self, database: Database, changes: Changes, silences: Silences, clock: Clock
    ) -> None:
        self._database, self._changes, self._clock = database, changes, clock
        self._silences = silences

    async def enforce(self, experiment: Experiment) -> int | None:
        """Returns when the next window closes, if a `min` waits for that."""
        arms, measures, now = list(experiment.arms), experiment.measures, self._clock()
        judge = partial(_judge, experiment.id, arms, measures[1:], now - experiment.window)

        async def find(in_doubt: TimeRanges) -> tuple[list[Breach], int | None]:
            found, open_until = await self._database.read(partial(judge, in_doubt))
            status = experiment.status
            return [
                each for each in found if _is_watched(each.arm, each.metric, status)
            ], open_until

        breaches, open_until = await find(())
        if any(each.mean < each.limit for each in _to_pause(breaches, arms, now)):
            # Broken tracking lowers the metrics along with the reward.
            breaches, open_until = await find(await self._silences.in_doubt(experiment))
        if _to_pause(breaches, arms, now):
            await self._changes.make(experiment, partial(_pause, breaches))
        return None if open_until is None else open_until + experiment.window + 1


def _judge(
    experiment: int,
    arms: list[Arm],
    metrics: list[Measure],
    closed_by: int,
    in_doubt: TimeRanges,
    session: Session,
) -> tuple[list[Breach], int | None]:
    """Worst first. Also when the earliest period with open windows finished."""
    waits = any(metric.min is not None for metric in metrics)
    period = first_open_period(session, experiment, closed_by) if waits else None
    recent = np.zeros((len(metrics), len(arms), 3))
    if unsettled := [*in_doubt, (period[0], NEVER)] if period else in_doubt:
        recent = read_within(session, experiment, unsettled, len(metrics), len(arms))
    limits = sum((metric.min is not None) + (metric.max is not None) for metric in metrics)
    error = ERROR / max(limits * sum(arm.state != "retired" for arm in arms), 1)
    breaches = []
    lifetimes = read_metrics(session, experiment, len(metrics), len(arms))
    for metric, counts, still_open in zip(metrics, lifetimes, recent, strict=True):
        kind = metric.kind
        whole = np.transpose([counts.impressions, counts.hits, kind.totals(counts)])
        # A reward that is still to come can only raise a rate, so `max` need not wait for it.
        for limit, side, cells in (
            (metric.max, ABOVE, whole),
            (metric.min, BELOW, whole - still_open),
        ):
            if limit is not None:
                trials = kind.trials(cells[:, IMPRESSIONS], cells[:, HITS])
                breaches += [
                    Breach(arms[arm], metric, float(cells[arm, TOTAL] / trials[arm]), limit)
                    for arm in np.flatnonzero(surely_past(kind, counts, cells, limit, side, error))
                ]
    return sorted(breaches, key=lambda breach: -breach.size), period[1] if period else None


def _is_watched(arm: Arm, metric: Measure, status: ExperimentStatus) -> bool:
    """One that someone has resumed is left alone until the guardrail changes."""
    paused_at = (arm.guardrails or {}).get(metric.name or "", -1)
    return arm.state == "active" and paused_at < status.guardrails_set.get(metric.name or "", 0)


def _to_pause(breaches: list[Breach], arms: list[Arm], now: int) -> list[Breach]:
    """Once for each arm, and never the last that can be served."""
    servable = {arm.name for arm in arms if arm.can_be_served(now)}
    due: dict[str, Breach] = {}
    for breach in breaches:
        if servable != {breach.arm.name}:
            servable.discard(breach.arm.name)
            due.setdefault(breach.arm.name, breach)
    return list(due.values())


def _pause(breaches: list[Breach], draft: Draft) -> None:
    """Judged again against the database, where someone may just have changed an arm or a limit."""
    arms = {arm.name: arm for arm in definitions.active_arms(draft.transaction, draft.id)}
    measures = measures_of(draft.config)
    standing = [
        breach._replace(arm=arm)
        for breach in breaches
        if (arm := arms.get(breach.arm.name))
        and breach.metric in measures
        and _is_watched(arm, breach.metric, draft.status)
    ]
    for arm, metric, mean, limit in _to_pause(standing, list(arms.values()), draft.transaction.now):
        draft.pause_by_guardrail(arm, metric.name or "")
        draft.notices.append(notices.guardrail(draft.name, arm.name, metric, mean, limit))
