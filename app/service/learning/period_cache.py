"""An experiment's periods as arrays: read as far as they changed, and merged when too many."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from ...bandit.arrays import HITS, Floats
from ...bandit.merging import (
    PARTS_AT_ONCE,
    corrections_from_parts,
    has_moved,
    most_periods,
    plan_merges,
)
from ...bandit.periods import Evidence, Periods
from ...store.engine.database import Database
from ...store.engine.session import Session, StorageError
from ...store.engine.writer import Writer
from ...store.queries import periods
from ...store.queries.periods import Corrections, Span
from ..experiments.state import Experiment

CACHE_BYTES = 48 << 20
CELLS_PER_READ = 10_000  # decoding more at once would keep the GIL from the event loop


class _Cached(NamedTuple):
    spans: list[Span]
    periods: Periods

    def size(self) -> int:
        return 2 * self.periods.cells.nbytes + 200 * (len(self.spans) + 5)


class PeriodCache:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer = database, writer
        self._cache: LRUCache[int, _Cached] = LRUCache(CACHE_BYTES, getsizeof=_Cached.size)
        self.grown: set[Experiment] = set()  # may have too many periods

    def note_growth(self, experiments: Iterable[Experiment]) -> None:
        self.grown.update(experiments)

    async def evidence(self, experiment: Experiment, *, exact: bool) -> Evidence:
        """A copy that threads may read. It holds every write that this worker has acknowledged.

        Merge corrections are brought up to date if `exact`, and otherwise once they are far out.
        """
        return (await self._fetch(experiment, exact))[1]

    async def bound(self, experiment: Experiment) -> None:
        """Merge old periods until they are few enough."""
        self.grown.discard(experiment)
        count = partial(periods.read_spans, experiment=experiment.id)
        while len(await self._database.read(count)) > most_periods(len(experiment.arms)):
            spans, evidence = await self._fetch(experiment, exact=True)
            merges = await asyncio.to_thread(plan_merges, evidence)
            if not merges:
                return
            hits = evidence.periods.cells[..., HITS].sum(axis=1)
            wanted = [
                Corrections(experiment.id, spans[i : j + 1], int(hits[i : j + 1].sum()), values)
                for i, j, values in merges
            ]
            step = max(1, CELLS_PER_READ // (len(experiment.arms) + 1000))
            for i in range(0, len(wanted), step):
                await self._writer.submit(periods.save_corrections, wanted[i : i + step])

    async def _fetch(self, experiment: Experiment, exact: bool) -> tuple[list[Span], Evidence]:
        model, counts = experiment.model, experiment.copy_counts()
        known, arms = self._cache.get(experiment.id), len(experiment.arms)
        fresh = await self._database.read(partial(_read, experiment.id, arms, known))
        evidence, hits = (
            Evidence(model, counts, fresh.periods),
            fresh.periods.cells[..., HITS].sum(1),
        )
        for i, span in enumerate(fresh.spans):
            if span.corrected_hits is None or span.corrected_revision == span.revision:
                continue
            if exact or has_moved(hits[i], np.array(span.corrected_hits)):
                values = await self._database.read(
                    partial(_correct, experiment.id, evidence, i, span)
                )
                fresh.periods.corrections[i] = values
                self._save(Corrections(experiment.id, [span], int(hits[i]), values))
                fresh.spans[i] = span._replace(
                    corrected_revision=span.revision, corrected_hits=int(hits[i])
                )
        if fresh.size() <= CACHE_BYTES:
            self._cache[experiment.id] = fresh
        return fresh.spans, evidence

    def _save(self, corrections: Corrections) -> None:
        """Nobody waits: if it fails, they are only worked out once more."""
        with suppress(StorageError):
            saved = self._writer.submit(periods.save_corrections, [corrections])
            saved.add_done_callback(lambda outcome: outcome.cancelled() or outcome.exception())


def _correct(
    experiment: int, evidence: Evidence, period: int, span: Span, session: Session
) -> Floats:
    model, counts, cells = evidence.model, evidence.counts, evidence.periods.cells[period]
    at_once = min(PARTS_AT_ONCE, 1 + CELLS_PER_READ * 4 // len(cells))
    parts = periods.read_parts(session, experiment, span, len(cells), at_once)
    return corrections_from_parts(model, counts, cells, parts)


def _read(experiment: int, arms: int, known: _Cached | None, session: Session) -> _Cached:
    spans = periods.read_spans(session, experiment)
    starts, ends = np.array([(s.start, s.finish) for s in spans], np.int64).reshape(-1, 2).T
    cells, corrections = np.zeros((2, len(spans), arms, 3))
    changed = np.arange(len(spans))
    # Periods cached before an arm was added may lack its counts.
    if known and known.periods.cells.shape[1] == arms:
        was = {span: i for i, span in enumerate(known.spans)}
        sources = np.array([was.get(span, -1) for span in spans], dtype=np.int64)
        same, changed = sources >= 0, changed[sources < 0]
        cells[same] = known.periods.cells[sources[same]]
        corrections[same] = known.periods.corrections[sources[same]]
    step = max(1, CELLS_PER_READ // arms)
    for part in (changed[i : i + step] for i in range(0, len(changed), step)):
        wanted = starts[part].tolist()
        cells[part], corrections[part] = periods.read_cells(session, experiment, wanted, arms)
    return _Cached(spans, Periods(starts, ends, cells, corrections))
