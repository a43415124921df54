"""An experiment's periods as arrays: read as far as they changed, and merged when too many."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from ...bandit.merging import most_periods, plan_merges
from ...bandit.periods import Evidence, Periods
from ...store.engine.database import Database
from ...store.engine.session import Session
from ...store.engine.writer import Writer
from ...store.queries import periods
from ...store.queries.periods import Span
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

    async def evidence(self, experiment: Experiment) -> Evidence:
        """A copy that threads may read. It holds every write that this worker has acknowledged."""
        model, counts = experiment.model, experiment.copy_counts()
        known, arms = self._cache.get(experiment.id), len(experiment.arms)
        fresh = await self._database.read(partial(_read, experiment.id, arms, known))
        if fresh.size() <= CACHE_BYTES:
            self._cache[experiment.id] = fresh
        return Evidence(model, counts, fresh.periods)

    async def bound(self, experiment: Experiment) -> None:
        """Merge old periods until they are few enough."""
        self.grown.discard(experiment)
        spans = partial(periods.read_spans, experiment=experiment.id)
        while len(await self._database.read(spans)) > most_periods(len(experiment.arms)):
            evidence = await self.evidence(experiment)
            starts = evidence.periods.starts.tolist()
            merges = await asyncio.to_thread(plan_merges, evidence)
            if not merges:
                return
            poolings = [
                periods.Pooling(experiment.id, starts[first : last + 1], corrections)
                for first, last, corrections in merges
            ]
            step = max(1, CELLS_PER_READ // (len(experiment.arms) + 1000))
            for i in range(0, len(poolings), step):
                await self._writer.submit(periods.merge, poolings[i : i + step])


def _read(experiment: int, arms: int, known: _Cached | None, session: Session) -> _Cached:
    spans = periods.read_spans(session, experiment)
    starts, ends, _ = np.array(spans, dtype=np.int64).reshape(-1, 3).T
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
