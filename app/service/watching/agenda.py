"""Experiments that wait to be looked at, within a set share of a core."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic, process_time

from ...clock import SECOND, Clock
from ...store.engine.session import StorageError
from ..experiments.state import Experiment
from ..schemas.errors import Problem

RETRY = SECOND

# A look returns the time by which there must be another, even if nothing has changed.
Look = Callable[[Experiment], Awaitable[int | None]]


class Agenda:
    def __init__(self, look: Look, clock: Clock, rest: float, longest: float = 15) -> None:
        """After each look comes a rest of so many times its length.

        It is at most `longest` seconds, so that one slow look never makes the next notice late.
        """
        self._look, self._clock, self._rest, self._longest = look, clock, rest, longest
        self._urgent: dict[Experiment, None] = {}
        self._others: dict[Experiment, None] = {}
        self._appointments: dict[Experiment, int] = {}

    def add(self, experiment: Experiment, urgent: bool = True) -> None:
        if urgent:
            self._others.pop(experiment, None)
        if experiment not in self._urgent:
            (self._urgent if urgent else self._others)[experiment] = None

    def add_at(self, experiment: Experiment, time: int) -> None:
        self._appointments[experiment] = time

    def drop(self, experiment: Experiment) -> None:
        for waiting in (self._urgent, self._others, self._appointments):
            waiting.pop(experiment, None)

    async def work(self, seconds: float) -> None:
        """On those that wait, oldest first, until none is left or so long has passed."""
        now, until = self._clock(), monotonic() + seconds
        for experiment in [each for each, time in self._appointments.items() if time <= now]:
            self.add(experiment)
        while (waiting := self._urgent or self._others) and (started := monotonic()) < until:
            used = process_time()
            await self.look_at(next(iter(waiting)))
            worked = min(monotonic() - started, process_time() - used)  # waiting is no work
            await asyncio.sleep(min(self._rest * worked, self._longest))

    async def look_at(self, experiment: Experiment) -> None:
        self.drop(experiment)
        try:
            if (again := await self._look(experiment)) is not None:
                self.add_at(experiment, again)
        except StorageError:  # which the writer reports
            self.add_at(experiment, self._clock() + RETRY)
        except Problem as problem:
            if problem.code != "unknown_experiment":
                raise
