"""Putting on record when rewards stop, and when they come again."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from ...bandit.periods import Evidence
from ...bandit.tracking.silences import History
from ...bandit.tracking.stretches import Silence, TimeRanges, cells_in
from ...clock import NEVER
from ...store.engine.database import Database
from ...store.engine.session import Session, StorageError
from ...store.queries.delays import read_delays
from ..experiments.record import Draft
from ..experiments.state import Experiment
from ..learning.period_cache import PeriodCache
from . import notices
from .changes import Changes


def may_have_news(experiment: Experiment) -> bool:
    """A quick guess. What it misses is found by the next report, or look for a winner."""
    latest, unrewarded = experiment.status.silences[-1:], experiment.unrewarded
    if latest and not latest[0].is_over:
        return unrewarded.has_news
    return unrewarded.is_long


class Silences:
    def __init__(self, database: Database, period_cache: PeriodCache, changes: Changes) -> None:
        self._database, self._period_cache, self._changes = database, period_cache, changes

    async def review(self, experiment: Experiment, exact: bool = True) -> Evidence:
        """Brings its silences up to date, and returns the whole evidence that they rest on."""
        experiment.unrewarded.start_over()
        known = experiment.status.silences
        delays_in = partial(read_delays, experiment=experiment.id)
        # Read first, or late rewards that the periods still lack could seem to end a silence.
        earlier_delays = await self._database.read(delays_in) if known else None
        arms = experiment.tracked
        evidence = await self._period_cache.evidence(experiment, exact=exact)
        history = History(evidence.periods, known)

        def read(session: Session) -> Sequence[Silence]:
            if (delays := earlier_delays or delays_in(session)) is None:
                return known
            return tuple(
                each._replace(silent_arms=tuple(arms.positions[list(each.silent_arms)].tolist()))
                for each in history.review(delays)
            )

        if history.needs_review and (found := await self._database.read(read)) != known:
            with suppress(StorageError):  # a report can do without, and the next look tries again
                await self._changes.make(experiment, partial(_record, experiment, known, found))
        if experiment.left_out and arms is experiment.tracked:
            experiment.learner.leave_out(cells_in(evidence.periods, experiment.left_out))
        return evidence

    async def look(self, experiment: Experiment) -> None:
        await self.review(experiment, exact=False)

    async def in_doubt(self, experiment: Experiment) -> TimeRanges:
        """Its silences, and the latest decisions if they may turn out to be one."""
        periods = (await self.review(experiment, exact=False)).periods
        silences = experiment.status.silences
        latest = History(periods, silences).unanswered_since(), NEVER
        return [*(each[:2] for each in silences if each.lost), latest]


def _record(
    experiment: Experiment, known: Sequence[Silence], found: Sequence[Silence], draft: Draft
) -> None:
    if draft.status.silences != known:  # another worker has seen to it
        return
    draft.status = draft.status._replace(silences=found)
    had_stopped = bool(known) and not known[-1].is_over
    if found and not had_stopped and (not known or found[-1].start > known[-1].end):
        draft.notices.append(notices.rewards_stopped(draft.name, found[-1].start))
    elif not had_stopped:
        return
    if not found or found[-1].is_over:
        # Gone if all of its rewards have been sent after all.
        ended = (
            found[-1] if found and not (had_stopped and found[-1].end < known[-1].start) else None
        )
        names = [experiment.arms[arm].name for arm in ended.silent_arms] if ended else []
        draft.notices.append(notices.rewards_resumed(draft.name, ended, names))
