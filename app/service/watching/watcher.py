"""Deciding which experiments to look at, so that notices arise with nobody asking."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from time import monotonic

from ...clock import Clock
from ...store.engine.database import Database
from ...store.engine.session import StorageError
from ..experiments.state import Experiment
from ..results.reports import Reports
from .agenda import Agenda
from .changes import Changes
from .endings import Endings
from .guardrails import Guardrails
from .silences import Silences, may_have_news
from .winners import Winners

# Rests, as multiples of the work before them. Together the work is under a twentieth of a core.
SORTING_REST, WINNERS_REST, GUARDRAILS_REST, SILENCES_REST = 150, 50, 70, 110
ROUND_SECONDS = 1.0
SORTED_AT_ONCE = 50
LOADED_PER_ROUND = 200
ROUNDS_PER_GLANCE = 10  # between looks at a busy experiment that is unlikely to have a winner


class Watcher:
    def __init__(
        self,
        database: Database,
        changes: Changes,
        silences: Silences,
        reports: Reports,
        clock: Clock,
    ) -> None:
        self._clock, self.endings = clock, Endings(reports, changes, clock)
        self._winners = Winners(reports, changes, self.endings, clock)
        self._ending = Agenda(self.endings.conclude_if_due, clock, rest=1)
        guardrails = Guardrails(database, changes, silences, clock)
        self._guarded = Agenda(guardrails.enforce, clock, GUARDRAILS_REST, longest=2)
        self._silent = Agenda(silences.look, clock, SILENCES_REST)
        self._undecided = Agenda(self._winners.announce, clock, WINNERS_REST)
        self._changed: dict[Experiment, None] = {}
        self._loaded: dict[Experiment, None] = {}
        self._unpromising: dict[Experiment, None] = {}
        self._rounds = 0
        # Until then it hears of all that is stored, which must not hold up what happens next.
        self.has_started = False

    def note_change(self, experiment: Experiment) -> None:
        """To its counts, its metrics, its arms or its settings."""
        if not experiment.status.conclusion:
            urgent = self.has_started
            (self._changed if urgent else self._loaded)[experiment] = None
            if experiment.is_guarded:
                self._guarded.add(experiment, urgent)
            if may_have_news(experiment):
                self._silent.add(experiment, urgent)

    def note_edit(self, experiment: Experiment) -> None:
        if experiment.status.conclusion:
            self.forget(experiment)
        elif experiment.config.ends_at is not None:
            self._ending.add_at(experiment, experiment.config.ends_at)
        if experiment.left_out and not experiment.status.conclusion:
            self._silent.add(experiment, urgent=False)  # which tells its learner what to leave out
        self.note_change(experiment)

    def forget(self, experiment: Experiment) -> None:
        for agenda in (self._ending, self._guarded, self._silent, self._undecided):
            agenda.drop(experiment)
        for waiting in (self._changed, self._loaded, self._unpromising):
            waiting.pop(experiment, None)

    async def catch_up(self, experiment: Experiment) -> None:
        """So that nobody reads of an experiment that is running past its end."""
        with suppress(StorageError):
            await self.endings.conclude_if_due(experiment)

    async def enforce_now(self, experiments: Iterable[Experiment]) -> None:
        """After an upload, so that the sender's next batch of selects already heeds it."""
        for experiment in experiments:
            if experiment.is_guarded and not experiment.status.conclusion:
                await self._guarded.look_at(experiment)

    async def end_those_due(self) -> None:
        await self._ending.work(ROUND_SECONDS)

    async def enforce_guardrails(self) -> None:
        await self._guarded.work(ROUND_SECONDS)

    async def review_silences(self) -> None:
        await self._silent.work(ROUND_SECONDS)

    async def announce_winners(self) -> None:
        await self._undecided.work(ROUND_SECONDS)

    async def sort_changes(self) -> None:
        """With thousands of busy experiments, only the promising ones can be looked at in time."""
        fresh, self._changed = self._changed, {}
        changed = [*fresh, *islice(self._loaded, LOADED_PER_ROUND)]
        for i in range(0, len(changed), SORTED_AT_ONCE):
            started = monotonic()
            for experiment in changed[i : i + SORTED_AT_ONCE]:
                self._loaded.pop(experiment, None)
                self._sort(experiment, urgent=experiment in fresh)
            await asyncio.sleep(SORTING_REST * (monotonic() - started))
        self._rounds += 1
        if self._rounds % ROUNDS_PER_GLANCE == 0:
            for experiment in self._unpromising:
                self._undecided.add(experiment, urgent=False)
            self._unpromising.clear()

    def _sort(self, experiment: Experiment, urgent: bool) -> None:
        if experiment.status.conclusion or len(experiment.arms) < 2:
            return
        if not experiment.counts.hits.any():
            return
        if self._winners.may_have_news(experiment):
            self._undecided.add(experiment, urgent)
        else:
            self._unpromising[experiment] = None
