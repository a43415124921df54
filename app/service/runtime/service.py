"""The parts that make up one worker's service."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import copy
from functools import lru_cache
from typing import Self

from ...clock import Clock
from ...settings import Settings
from ...store.engine.change_feed import Updates
from ...store.engine.database import Database
from ...store.engine.writer import Writer
from ..access.keys import Key, Keyring
from ..access.rate_limits import RateLimits
from ..access.tokens import Signer
from ..experiments.catalog import Catalog
from ..experiments.features import StoredLabels
from ..experiments.state import Experiment
from ..learning.fitter import Fitter
from ..learning.period_cache import PeriodCache
from ..learning.trainer import Trainer
from ..results.reports import Reports
from ..schemas.errors import unknown_decision
from ..select.departures import Departures
from ..select.unrecorded import Unrecorded
from ..watching.changes import Changes
from ..watching.silences import Silences
from ..watching.watcher import Watcher
from .lookup import Lookup


class Service:
    def __init__(self, settings: Settings, clock: Clock, database: Database, secret: bytes) -> None:
        self.settings, self.clock, self.database = settings, clock, database
        self.signer = Signer(secret)
        self.keyring = Keyring(settings)
        self.catalog = Catalog(self.keyring)
        self.writer = Writer(database, clock, self._install, settings.queue_limit)
        self.period_cache = PeriodCache(database, self.writer)
        self.trainer = Trainer(database, self.writer, self.catalog)
        self.labels = StoredLabels()
        self.unrecorded = Unrecorded(database, self.writer)
        self.departures = Departures(self.writer)
        changes = Changes(self.writer, has_webhook=settings.webhook_url is not None)
        self.silences = Silences(database, self.period_cache, changes)
        self.reports = Reports(
            database, self.period_cache, self.silences.review, self.trainer, clock
        )
        self.fitter = Fitter(self.period_cache, self.reports.ranks)
        self.watcher = Watcher(database, changes, self.silences, self.reports, clock)
        self.dry_runs = asyncio.Semaphore(2)  # each has a log of its own, and a turn in every group
        self.rate_limits = RateLimits(settings)
        self.one_workbook = asyncio.Lock()  # at a time, since each may take much memory
        self.author: str | None = None  # the name of the key that it acts for
        self.acting_for = lru_cache(1000)(self._acting_for)

    def _acting_for(self, key: Key) -> Self:
        """The same parts, but seeing only what the key may, and recording changes in its name."""
        acting = copy(self)
        acting.author = key.name
        if key.prefix:
            acting.catalog = self.catalog.confined_to(key.prefix)
        return acting

    def page_patience(self) -> float:
        """Seconds that a web page waits for storage: under one, and less once it is failing."""
        return 0.1 if self.writer.failing else 0.8

    def find[T](self, look_up: Callable[[], T]) -> Awaitable[T]:
        """Catch up and look again after a miss: another worker may just have made the thing."""
        return Lookup(self.writer).find(look_up)

    async def experiment(self, name: str) -> Experiment:
        experiment = await self.find(lambda: self.catalog.named(name))
        await self.watcher.catch_up(experiment)
        return experiment

    def decision(self, token: str) -> tuple[Experiment, int, int]:
        """The experiment, decision and arm that a token stands for."""
        experiment_id, decision, arm = self.signer.read(token)
        experiment = self.catalog.with_id(experiment_id)
        if experiment is None or arm >= len(experiment.arms):
            raise unknown_decision()
        return experiment, decision, arm

    def _install(self, updates: Updates) -> None:
        by_id = self.catalog.by_id
        for row in updates.experiments:
            if row.name is None and row.id in by_id:
                self.watcher.forget(by_id[row.id])
        for experiment in self.catalog.install(updates):
            self.watcher.note_change(experiment)
            self.fitter.note_change(experiment)
            self.trainer.note_change(experiment)
        if updates.experiments or updates.arms:
            edited = {row.id for row in updates.experiments} | {a.experiment for a in updates.arms}
            for experiment in filter(None, map(by_id.get, edited)):
                self.watcher.note_edit(experiment)
        self.period_cache.note_growth(filter(None, map(by_id.get, updates.grown)))
