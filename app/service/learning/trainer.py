"""Keeping contextual models current. One worker fits each new one, and the others load it."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from weakref import WeakKeyDictionary

from ...bandit.context.fitting.fit import fit
from ...bandit.context.model import ContextModel
from ...bandit.context.sample import MOST_ROWS
from ...clock import NEVER, SECOND
from ...store.engine.database import Database
from ...store.engine.session import StorageError
from ...store.engine.writer import Writer
from ...store.queries import models
from ...store.queries.models import Seen, StoredModel
from ..experiments.catalog import Catalog
from ..experiments.state import Experiment
from .sampling import read_sample

log = logging.getLogger("highdraw")

# After a fit comes a rest of so many times its length. A young model has far more to learn.
YOUNG_REST, REST = 3, 15
YOUNG_ROWS = 0.6 * MOST_ROWS
CLAIM = 10 * SECOND  # a fit that takes longer may be done twice; a dead worker's delays the next
LOAD_SECONDS = 0.3  # longest that a select waits for a model, when there is none to use
CATCH_UP_SECONDS = 1.0  # longest that a batch waits for a fit that is due
SMALL_CHANGE_SECONDS = 60.0  # after which any change at all makes a fit due
QUICK_ROWS = 5000  # so small a model is fitted again for every report that it would change


@dataclass(slots=True)
class _State:
    installed_at: float = 0.0
    edits: int = -1  # these two are the experiment's, as far as its model knows
    version: int = -1
    task: asyncio.Task[None] | None = None
    # A concluded experiment serves its last stored model for good. Its reports get newer ones.
    for_reports: StoredModel | None = None


class Trainer:
    def __init__(self, database: Database, writer: Writer, catalog: Catalog) -> None:
        self._database, self._writer, self._catalog = database, writer, catalog
        self._states: WeakKeyDictionary[Experiment, _State] = WeakKeyDictionary()
        self._changed: dict[Experiment, None] = {}  # in the order of their first change
        self._rest_until = 0.0
        self._one_at_a_time = asyncio.Lock()  # each fit holds its whole sample in memory

    def note_change(self, experiment: Experiment) -> None:
        if not experiment.learner.described or _is_frozen(experiment):
            return
        if experiment.model_revision and experiment not in self._states:
            self._states[experiment] = _State()  # at a start, a model waits until it is wanted
        else:
            self._changed[experiment] = None

    def under_way(self) -> list[asyncio.Task[None]]:
        return [state.task for state in self._states.values() if state.task]

    async def keep_up(self) -> None:
        """Load the models that other workers have fitted, and fit those that are due."""
        for experiment in list(self._changed):
            await self._load(experiment)
            in_use = experiment.id in self._catalog.by_id and experiment.learner.described
            if _is_frozen(experiment) or not (in_use and self._is_behind(experiment)):
                self._changed.pop(experiment, None)
            elif self._is_due(experiment) and monotonic() > self._rest_until:
                self._changed.pop(experiment, None)
                self._start(experiment)
                self._changed[experiment] = None  # at the back, so that all get their turn
                self._rest_until = float("inf")  # until the fit sets it

    async def provide(self, experiment: Experiment, deadline: float) -> None:
        """Before an experiment's first select since it was loaded or edited."""
        if experiment.learner.described:
            patience = min(LOAD_SECONDS, deadline - monotonic())
            with suppress(StorageError, TimeoutError):
                await asyncio.wait_for(self._load_or_fit(experiment), patience)
            self.note_change(experiment)

    async def catch_up(self, experiments: Iterable[Experiment]) -> None:
        """Before a batch, which would otherwise learn a step late while there is most to learn."""
        deadline = monotonic() + CATCH_UP_SECONDS
        for experiment in experiments:
            if not experiment.learner.described or _is_frozen(experiment):
                continue
            if self._writer.failing or monotonic() > deadline:
                return
            if not experiment.learner.in_use:
                await self.provide(experiment, deadline)
            stored = experiment.learner.context_model
            if (not stored or stored.model.rows < YOUNG_ROWS) and self._is_due(experiment):
                await asyncio.wait([self._start(experiment)], timeout=deadline - monotonic())

    async def current(self, experiment: Experiment) -> ContextModel | None:
        """For a report. None until there is something to fit."""
        await self._load(experiment)
        for _ in range(2):  # a fit that is under way may have begun too early
            stored = self._latest(experiment)
            quick = stored and stored.model.rows < QUICK_ROWS and self._is_behind(experiment)
            if not stored or quick or (self._is_due(experiment) and self._is_rested(stored)):
                await asyncio.wait(
                    [self._start(experiment, even_if_claimed=not stored or bool(quick))]
                )
        stored = self._latest(experiment)
        if stored is None:
            raise StorageError("the contextual model could not be fitted")
        return stored.model if stored.model.rows else None

    async def values_told_apart(self, experiment: Experiment) -> set[int]:
        """The hashes of the categories' values that the current model knows."""
        model = await self.current(experiment)
        encodings = model.encodings.values() if model else ()
        return {hash for each in encodings if not each.is_number for hash in each.keys.tolist()}

    async def fit(
        self, experiment: Experiment, made_before: int = NEVER, as_of: int = NEVER
    ) -> ContextModel:
        async with self._one_at_a_time:
            kind, tags, live = experiment.kind, experiment.tags, experiment.live.positions
            stated = kind.stated(experiment.model, experiment.counts)
            sample = await read_sample(self._database, experiment, len(tags), made_before, as_of)
            return await asyncio.to_thread(fit, sample, kind.family, tags, stated, live)

    def _latest(self, experiment: Experiment) -> StoredModel | None:
        state = self._states.get(experiment)
        return (
            state and experiment.ended and state.for_reports
        ) or experiment.learner.context_model

    def _is_rested(self, stored: StoredModel) -> bool:
        return stored.model.rows < YOUNG_ROWS or monotonic() > self._rest_until

    def _is_behind(self, experiment: Experiment) -> bool:
        state = self._states.get(experiment)
        return state is None or state.version != experiment.version

    def _is_due(self, experiment: Experiment) -> bool:
        stored, state = self._latest(experiment), self._states.get(experiment)
        if stored is None or state is None or state.edits != experiment.edits:
            return True
        then, now = stored.seen, _seen(experiment)
        if monotonic() - state.installed_at > SMALL_CHANGE_SECONDS:
            return self._is_behind(experiment)
        # Corrections can change the total and leave the number of hits alone.
        corrected = abs(now.total - then.total) * then.hits / (abs(then.total) or 1)
        rewards = abs(now.hits - then.hits) or min(corrected, then.hits)
        return stored.model.is_due(int(now.impressions - then.impressions), int(rewards))

    def _start(self, experiment: Experiment, even_if_claimed: bool = False) -> asyncio.Task[None]:
        state = self._states.setdefault(experiment, _State())
        if state.task is None:
            state.task = asyncio.create_task(self._train(experiment, state, even_if_claimed))
        return state.task

    async def _train(self, experiment: Experiment, state: _State, even_if_claimed: bool) -> None:
        started, rest = monotonic(), 0.1
        try:
            known, frozen = experiment.learner.context_model, _is_frozen(experiment)
            claim = partial(models.claim_model, experiment=experiment.id, span=CLAIM)
            claim = partial(claim, revision=known.revision if known else 0)
            mine = not frozen and await self._writer.run(claim)
            if mine or frozen or even_if_claimed:
                edits, version, seen = experiment.edits, experiment.version, _seen(experiment)
                model = await self.fit(experiment)
                revision = (
                    await self._save(experiment, model, seen) if mine else experiment.model_revision
                )
                self._install(
                    experiment, StoredModel(model, seen, revision), edits, version, frozen
                )
                rest = (monotonic() - started) * (YOUNG_REST if model.rows < YOUNG_ROWS else REST)
        except StorageError:
            rest = 1.0
        except Exception:
            log.exception("Could not fit %s, which goes on with its last model", experiment.name)
            rest = 10.0
        finally:
            state.task, self._rest_until = None, monotonic() + rest

    async def _save(self, experiment: Experiment, model: ContextModel, seen: Seen) -> int:
        data = await asyncio.to_thread(models.encode_model, model, seen)
        return await self._writer.run(
            partial(models.save_model, experiment=experiment.id, data=data)
        )

    async def _load(self, experiment: Experiment) -> None:
        def known() -> int:
            return stored.revision if (stored := experiment.learner.context_model) else 0

        if experiment.model_revision > known():
            found = await self._database.read(partial(models.read_model, experiment=experiment.id))
            if found and found.revision > known():
                version = experiment.version if found.seen == _seen(experiment) else -1
                self._install(experiment, found, experiment.edits, version)

    async def _load_or_fit(self, experiment: Experiment) -> None:
        await self._load(experiment)
        if not experiment.learner.context_model and not self._writer.failing:
            # The claim may be that of a worker that has died.
            await asyncio.wait([self._start(experiment, even_if_claimed=True)])

    def _install(
        self,
        experiment: Experiment,
        stored: StoredModel,
        edits: int,
        version: int,
        for_reports: bool = False,
    ) -> None:
        state = self._states.setdefault(experiment, _State())
        state.installed_at, state.edits, state.version = monotonic(), edits, version
        state.for_reports = stored if for_reports else None
        if not for_reports:
            experiment.learner.install_context_model(stored)


def _is_frozen(experiment: Experiment) -> bool:
    return experiment.ended and experiment.learner.context_model is not None


def _seen(experiment: Experiment) -> Seen:
    counts = experiment.counts
    sums = counts.impressions, counts.hits, experiment.kind.totals(counts)
    return Seen(*(float(each.sum()) for each in sums))
