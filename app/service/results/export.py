"""An experiment's decisions as CSV."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from math import isnan
from typing import Any

import numpy as np

from ...bandit.kinds.amounts import AmountKind
from ...bandit.model import Kind
from ...bandit.tracking.stretches import touching
from ...files import format_rows
from ...files.columns import CONTEXT
from ...files.writer import format_cell
from ...store.contexts import unpack_barred, unpack_contexts
from ...store.queries import export
from ...store.queries.export import Extent, Logged
from ...store.queries.groups import is_held
from ...store.queries.labels import find_labels
from ...store.queries.lineups import find_lineup
from ..experiments.state import Experiment
from ..runtime.service import Service
from ..runtime.yielding import yield_to_others
from ..schemas.errors import invalid, unknown_experiment
from ..schemas.specs import ExportQuery

Cells = Sequence[str]

# No heading but `decision` and `value` means anything to an upload, so it can be sent back.
HEADINGS = (
    *("decision", "arm", "decided_at", "seen", "value", "rewarded_at", "visitor_hash"),
    *("probability", "group", "candidates", "reward_kind", "reward_cap", "reward_count"),
    *("window_open", "left_out"),
)
FOR_METRICS = ("metric", "rewarded_at", "reward_cap", "reward_kind", "reward_count")
PART_BYTES = 1 << 20


async def decisions_csv(
    service: Service, experiment: Experiment, query: ExportQuery | None = None
) -> AsyncIterator[bytes]:
    """Those made before the call, oldest first. Storage has answered by the first part."""
    since, until = (query.since, query.until) if query else (None, None)
    if since is not None and until is not None and until <= since:
        raise invalid("until: must be later than since.")
    read = service.database.read
    wanted = await read(lambda session: export.up_to_now(session, experiment.id, since, until))
    await service.writer.refresh()  # for any arm or feature that another worker has just added
    await service.silences.look(experiment)
    table = _Table(service, experiment, wanted)
    yield format_rows([table.headings]).encode()
    while rows := await read(partial(export.first_page, wanted=wanted)):
        columns = await table.columns(rows)
        # With many arms, lists of candidates could make one page hundreds of megabytes.
        step = 1 + PART_BYTES // (1 + max(map(len, columns[HEADINGS.index("candidates")])))
        for i in range(0, len(rows), step):
            lines = map(",".join, zip(*(cells[i : i + step] for cells in columns), strict=True))
            yield ("\r\n".join(lines) + "\r\n").encode()
            await yield_to_others()
        wanted = wanted._replace(after=rows[-1].id)
    if service.catalog.with_id(experiment.id) is None:  # so that a cut file never passes for whole
        raise unknown_experiment(experiment.name)


class _Table:
    """Writes each distinct value of a page once, with any quotes, so cells are simply joined."""

    def __init__(self, service: Service, experiment: Experiment, wanted: Extent) -> None:
        self._service, self._experiment, self._wanted = service, experiment, wanted
        self._features = dict(experiment.config.features)
        self._metrics = experiment.measures[1:]
        self._open_from = service.clock() - experiment.window
        self._left_out = experiment.left_out
        self._lineups: dict[int, int] = {}
        self._served: int | None = None
        self.headings = [
            *HEADINGS,
            *(CONTEXT + name for name in self._features),
            *(f"{heading}.{each.name}" for heading in FOR_METRICS for each in self._metrics),
        ]

    async def columns(self, rows: list[Logged]) -> list[Cells]:
        page: Any = Logged._make(zip(*rows, strict=True))
        experiment, token = self._experiment, self._service.signer.token
        at = np.array(page.at)
        return [
            [token(experiment.id, id, arm) for id, arm in zip(page.id, page.arm, strict=True)],
            _each(page.arm, lambda arm: _text(experiment.arms[arm].name)),
            _times(page.at),
            _each(page.seen, _flag),
            _each(page.value, _number),
            _times(page.rewarded_at),
            _each(page.visitor, lambda visitor: f"v{visitor % 2**64:016x}"),
            _each(page.probability, _number),
            _each(page.cohort, lambda cohort: "holdout" * is_held(cohort)),
            await self._candidates(list(zip(page.lineup, page.barred, strict=True))),
            [experiment.kind.name] * len(rows),
            [_cap(experiment.kind)] * len(rows),
            _counts(page.value, page.rewards),
            _each((at >= self._open_from).tolist(), _flag),
            _each(touching(at, at, self._left_out).tolist(), _flag),
            *await self._contexts(page.context),
            *await self._measured(rows),
        ]

    async def _candidates(self, sets: list[tuple[int | None, str | None]]) -> Cells:
        read, arms = self._service.database.read, self._experiment.arms
        cells = dict.fromkeys(sets, "")
        for lineup, barred in cells:
            if lineup is None:
                continue
            if lineup not in self._lineups:
                find = partial(find_lineup, experiment=self._experiment.id, id=lineup)
                self._lineups[lineup] = await read(find)
            bits = self._lineups[lineup] & ~unpack_barred(barred)
            if bits.bit_count() < len(arms):
                self._served = self._served or await read(
                    partial(export.arms_served, wanted=self._wanted)
                )
                if self._served & ~bits:
                    flags = zip(arms, f"{bits:b}"[::-1], strict=False)
                    names = [arm.name for arm, flag in flags if flag == "1"]
                    cells[lineup, barred] = _text(json.dumps(names, ensure_ascii=False))
                    await yield_to_others()
        return [cells[each] for each in sets]

    async def _contexts(self, contexts: Sequence[str | None]) -> list[Cells]:
        if not self._features:
            return []
        found = unpack_contexts(self._experiment.layouts, contexts)
        values = {name: found[name].tolist() for name in self._features}
        hashes = {h for n, type in self._features.items() if type == "category" for h in values[n]}
        labels = await self._service.database.read(
            partial(find_labels, experiment=self._experiment.id, hashes=hashes)
        )

        def category(hash: int) -> str:
            """Where its text has been dropped, the hash still tells it from the others."""
            return _text(labels.get(hash, f"#{hash:08x}")) if hash else ""

        return [
            _each(values[name], category if type == "category" else _number)
            for name, type in self._features.items()
        ]

    async def _measured(self, rows: list[Logged]) -> list[Cells]:
        if not self._metrics:
            return []
        found = await self._service.database.read(
            partial(export.measured, experiment=self._experiment.id, rows=rows)
        )
        numbers = range(1, len(self._metrics) + 1)
        columns = [[found.get((row.id, i), (None,) * 3) for row in rows] for i in numbers]
        values, times, rewards = zip(*(zip(*each, strict=True) for each in columns), strict=True)
        return [
            *(_each(column, _number) for column in values),
            *map(_times, times),
            *([_cap(each.kind)] * len(rows) for each in self._metrics),
            *([each.kind.name] * len(rows) for each in self._metrics),
            *map(_counts, values, rewards, strict=True),
        ]


def _counts(values: Sequence[object], rewards: Sequence[int | None]) -> Cells:
    """A number of rewards is stored only once there are several."""
    return ["" if v is None else str(n or 1) for v, n in zip(values, rewards, strict=True)]


def _flag(flag: int) -> str:
    return f"{flag:d}"


def _cap(kind: Kind) -> str:
    return _number(kind.cap) if isinstance(kind, AmountKind) else ""


def _each[T](values: Sequence[T | None], write: Callable[[T], str]) -> Cells:
    cells = {value: "" if value is None else write(value) for value in set(values)}
    return [cells[value] for value in values]


def _text(text: str) -> str:
    return format_rows([[text]]).removesuffix("\r\n")


def _number(value: float | str) -> str:
    return "" if isnan(number := float(value)) else format_cell(number)


def _times(micros: Sequence[int | None]) -> Cells:
    known = list({time for time in micros if time is not None})
    texts = np.datetime_as_string(np.array(known, "datetime64[us]"), timezone="UTC").tolist()
    cells: dict[int | None, str] = {None: "", **dict(zip(known, texts, strict=True))}
    return [cells[time] for time in micros]
