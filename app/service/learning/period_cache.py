"""An experiment's periods as arrays: read as far as they changed, and merged when too many."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from ...bandit.arrays import HITS, Counts, Floats
from ...bandit.merging import (
    PARTS_AT_ONCE,
    Merge,
    corrections_from_parts,
    has_moved,
    is_crowded,
    merges_of,
    most_periods,
    plan_merges,
    plan_thinning,
)
from ...bandit.model import Model
from ...bandit.periods import Evidence, Periods
from ...bandit.subset import Subset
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
    arms: Subset
    periods: Periods

    def size(self) -> int:
        return 2 * self.periods.cells.nbytes + 200 * (len(self.spans) + 5)


class PeriodCache:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer = database, writer
        self._cache: LRUCache[int, _Cached] = LRUCache(CACHE_BYTES, getsizeof=_Cached.size)
        self.grown: set[Experiment] = set()  # may have too many periods
        self._thinning = asyncio.Lock()

    def note_growth(self, experiments: Iterable[Experiment]) -> None:
        self.grown.update(experiments)

    async def evidence(self, experiment: Experiment, *, exact: bool) -> Evidence:
        """Of the tracked arms, as a copy that threads may read.

        It holds every write that this worker has acknowledged. Merge corrections are brought up
        to date if `exact`, and otherwise once they are far out.
        """
        return (await self._fetch(experiment, exact))[1]

    async def bound(self, experiment: Experiment) -> None:
        """Merge old periods until they are few enough."""
        self.grown.discard(experiment)
        count = partial(periods.read_spans, experiment=experiment.id)
        while len(await self._database.read(count)) > most_periods(len(experiment.tracked)):
            (spans, arms, _), evidence = await self._fetch(experiment, exact=True)
            silences = [each[:2] for each in experiment.status.silences]
            merges = await asyncio.to_thread(plan_merges, evidence, silences)
            if not merges:
                return
            wanted = [_corrections(experiment.id, spans, arms, evidence, each) for each in merges]
            step = max(1, CELLS_PER_READ // (len(arms) + 1000))
            for i in range(0, len(wanted), step):
                await self._writer.submit(periods.save_corrections, wanted[i : i + step])

    async def _thin(self, experiment: Experiment, arms: int) -> None:
        """Merge crowded periods a few at a time, reading only the arms that have traffic there."""
        read, id = self._database.read, experiment.id
        spans = await read(partial(periods.read_spans, experiment=id))
        if not is_crowded(len(spans), arms):
            return
        known = await read(partial(periods.read_sizes, experiment=id))
        sizes = np.array([known.get(span.start, 0) for span in spans], dtype=float)
        for some in await asyncio.to_thread(plan_thinning, sizes, arms):
            whole = experiment.tracked, experiment.model, experiment.counts
            merged = await read(partial(_merged, id, spans[some], *whole))
            await self._writer.submit(periods.save_corrections, [merged])

    async def _fetch(self, experiment: Experiment, exact: bool) -> tuple[_Cached, Evidence]:
        arms, known = experiment.tracked, self._cache.get(experiment.id)
        model, counts = arms.model(experiment.model), arms.counts(experiment.counts)
        while not (fresh := await self._database.read(partial(_read, experiment.id, arms, known))):
            async with self._thinning:
                await self._thin(experiment, len(arms))
        evidence, hits = (
            Evidence(model, counts, fresh.periods),
            fresh.periods.cells[..., HITS].sum(1),
        )
        # For an arm that was not tracked at the merge, and has been brought back.
        missing = [np.isnan(each).any() for each in fresh.periods.corrections]
        for i, span in enumerate(fresh.spans):
            outdated = span.corrected_hits is not None and span.corrected_revision != span.revision
            if missing[i] or (
                outdated and (exact or has_moved(hits[i], np.array(span.corrected_hits)))
            ):
                values = await self._database.read(
                    partial(_correct, experiment.id, arms, evidence, i, span)
                )
                fresh.periods.corrections[i] = values
                self._save(
                    _corrections(experiment.id, fresh.spans, arms, evidence, Merge(i, i, values))
                )
                fresh.spans[i] = span._replace(
                    corrected_revision=span.revision, corrected_hits=int(hits[i])
                )
        if fresh.size() <= CACHE_BYTES:
            self._cache[experiment.id] = fresh
        return fresh, evidence

    def _save(self, corrections: Corrections) -> None:
        """Nobody waits: if it fails, they are only worked out once more."""
        with suppress(StorageError):
            saved = self._writer.submit(periods.save_corrections, [corrections])
            saved.add_done_callback(lambda outcome: outcome.cancelled() or outcome.exception())


def _correct(
    experiment: int, arms: Subset, evidence: Evidence, period: int, span: Span, session: Session
) -> Floats:
    model, counts, cells = evidence.model, evidence.counts, evidence.periods.cells[period]
    at_once = min(PARTS_AT_ONCE, 1 + CELLS_PER_READ * 4 // len(cells))
    parts = periods.read_parts(session, experiment, span, arms, at_once)
    return corrections_from_parts(model, counts, cells, parts)


def _corrections(
    experiment: int, spans: list[Span], arms: Subset, evidence: Evidence, merge: Merge
) -> Corrections:
    merged = slice(merge.first, merge.last + 1)
    hits = int(evidence.periods.cells[merged, :, HITS].sum())
    return Corrections(experiment, spans[merged], hits, arms, merge.corrections)


def _merged(
    experiment: int,
    spans: list[Span],
    tracked: Subset,
    model: Model,
    counts: Counts,
    session: Session,
) -> Corrections:
    present = periods.read_arms_in(session, experiment, [span.start for span in spans])
    positions = np.intersect1d(tracked.positions, present)
    arms = Subset(positions if len(positions) else tracked.positions[:1], tracked.total)
    found = _read_periods(session, experiment, spans, arms, None)
    found.corrections[np.isnan(found.corrections)] = 0
    evidence = Evidence(arms.model(model), arms.counts(counts), found)
    [merge] = merges_of(evidence, [slice(0, len(spans))])
    return _corrections(experiment, spans, arms, evidence, merge)


def _read(experiment: int, arms: Subset, known: _Cached | None, session: Session) -> _Cached | None:
    """None if the periods are crowded."""
    spans = periods.read_spans(session, experiment)
    if is_crowded(len(spans), len(arms)):
        return None
    return _Cached(spans, arms, _read_periods(session, experiment, spans, arms, known))


def _read_periods(
    session: Session, experiment: int, spans: list[Span], arms: Subset, known: _Cached | None
) -> Periods:
    starts, ends = np.array([(s.start, s.finish) for s in spans], np.int64).reshape(-1, 2).T
    cells, corrections = np.zeros((2, len(spans), len(arms), 3))
    changed = np.arange(len(spans))
    # Periods cached before an arm was added may lack its counts.
    if known and np.array_equal(known.arms.positions, arms.positions):
        was = {span: i for i, span in enumerate(known.spans)}
        sources = np.array([was.get(span, -1) for span in spans], dtype=np.int64)
        same, changed = sources >= 0, changed[sources < 0]
        cells[same] = known.periods.cells[sources[same]]
        corrections[same] = known.periods.corrections[sources[same]]
    step = max(1, CELLS_PER_READ // len(arms))
    for part in (changed[i : i + step] for i in range(0, len(changed), step)):
        wanted = starts[part].tolist()
        cells[part], corrections[part] = periods.read_cells(session, experiment, wanted, arms)
    return Periods(starts, ends, cells, corrections)
