"""Pausing the arms whose mean for a metric is surely past its limit."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from ...bandit.analysis.betting import ERROR
from ...bandit.analysis.limits import ABOVE, BELOW, Check, Trials
from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL, ratio, rough_size
from ...bandit.subset import Subset
from ...bandit.tracking.stretches import TimeRanges
from ...clock import NEVER, Clock
from ...store.engine.database import Database
from ...store.engine.session import Session
from ...store.queries import definitions
from ...store.queries.metric_periods import end_of_excess, read_metric_periods
from ...store.queries.metrics import first_open_period, read_metrics, read_within
from ...store.queries.visitors import read_trials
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
    check: Check
    without: TimeRanges  # the periods that it does not rest on
    size_of_evidence: bytes  # changes with every few hundredths of growth

    @property
    def size(self) -> float:
        return abs(self.mean - self.check.limit) / (abs(self.check.limit) or 1)


class Guardrails:
    def __init__(
        self, database: Database, changes: Changes, silences: Silences, clock: Clock
    ) -> None:
        self._database, self._changes, self._clock = database, changes, clock
        self._silences = silences
        self._by_visitor: LRUCache[object, bool] = LRUCache(1000)

    async def enforce(self, experiment: Experiment) -> int | None:
        """Returns when the next window closes, if a `min` waits for that.

        The totals are quick to judge. The slower checks are made only before a pause.
        """
        arms, measures, now = list(experiment.arms), experiment.measures, self._clock()
        closed_by, tracked = now - experiment.window, experiment.tracked
        judge = partial(_judge, experiment.id, arms, tracked, measures[1:], closed_by)

        async def find(in_doubt: TimeRanges | None) -> tuple[list[Breach], int | None]:
            found, open_until = await self._database.read(partial(judge, in_doubt))
            status = experiment.status
            return [
                each for each in found if _is_watched(each.arm, each.metric, status)
            ], open_until

        breaches, open_until = await find(None)
        if _to_pause(breaches, arms, now) and any(each.check.side == BELOW for each in breaches):
            # Broken tracking lowers the metrics along with the reward.
            breaches, open_until = await find(await self._silences.in_doubt(experiment))
        if _to_pause(breaches, arms, now) and not experiment.config.sticky:
            breaches = [b for b in breaches if await self._holds(experiment.id, measures, b)]
        if _to_pause(breaches, arms, now):
            await self._changes.make(experiment, partial(_pause, breaches))
        return None if open_until is None else open_until + experiment.window + 1

    async def _holds(self, experiment: int, measures: list[Measure], breach: Breach) -> bool:
        arm, metric, check = breach.arm.position, breach.metric, breach.check
        of_arm = experiment, measures.index(metric), metric.kind, arm

        def samples(session: Session) -> Iterator[Trials]:
            yield read_trials(session, *of_arm, breach.without)
            if check.side == ABOVE:
                # In heavy traffic, the values of all the latest impressions may be yet to come.
                end = end_of_excess(session, *of_arm, check.limit)
                yield read_trials(session, *of_arm, [(end, NEVER)])

        def read(session: Session) -> bool:
            return check.confirms(arm, samples(session))

        key = experiment, arm, metric, breach.size_of_evidence
        if key not in self._by_visitor:
            self._by_visitor[key] = await self._database.read(read)
        return self._by_visitor[key]


def _judge(
    experiment: int,
    arms: list[Arm],
    tracked: Subset,
    metrics: list[Measure],
    closed_by: int,
    in_doubt: TimeRanges | None,
    session: Session,
) -> tuple[list[Breach], int | None]:
    """Worst first. Also when the earliest period with open windows finished.

    If `in_doubt` is given, `min` leaves out those times and the metric's own silences.
    """
    waits = any(metric.min is not None for metric in metrics)
    period = first_open_period(session, experiment, closed_by) if waits else None
    recent = np.zeros((len(metrics), len(arms), 3))
    if unsettled := [*(in_doubt or ()), *([(period[0], NEVER)] if period else ())]:
        recent = read_within(session, experiment, unsettled, len(metrics), len(arms))
    limits = sum((metric.min is not None) + (metric.max is not None) for metric in metrics)
    error = ERROR / max(limits * sum(arm.state != "retired" for arm in arms), 1)
    breaches = []
    lifetimes = read_metrics(session, experiment, len(metrics), len(arms))
    for i, (metric, counts) in enumerate(zip(metrics, lifetimes, strict=True)):
        kind, left_out = metric.kind, list(unsettled)
        if metric.min is not None and in_doubt is not None:
            own = read_metric_periods(
                session, experiment, i + 1, kind, tracked.counts(counts), tracked
            )
            unheard = own.unheard() & ~own.during(unsettled)
            recent[i, tracked.positions] += own.earlier_unheard + own.cells[unheard].sum(axis=0)
            left_out += own.unheard_span
            left_out += [(start, start) for start in own.starts[unheard].tolist()]
        whole = kind.cells(counts)
        # A reward that is still to come can only raise a rate, so `max` need not wait for it.
        for limit, side, cells, without in (
            (metric.max, ABOVE, whole, []),
            (metric.min, BELOW, whole - recent[i], left_out),
        ):
            if limit is None:
                continue
            check = Check(kind, counts, cells, limit, side, error)
            means = ratio(cells[:, TOTAL], kind.trials(cells[:, IMPRESSIONS], cells[:, HITS]))
            for arm in check.suspects():
                found = float(means[arm]), check, without, rough_size(cells[arm])
                breaches.append(Breach(arms[arm], metric, *found))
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
    due = _to_pause(standing, list(arms.values()), draft.transaction.now)
    for arm, metric, mean, check, *_ in due:
        draft.pause_by_guardrail(arm, metric.name or "")
        draft.notices.append(notices.guardrail(draft.name, arm.name, metric, mean, check.limit))
