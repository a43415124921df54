"""Counting the selects that were served but not recorded, even while storage is down."""

import asyncio
from collections import Counter
from typing import Literal, get_args

from ...monitoring import UNRECORDED
from ...store.engine.database import Database
from ...store.engine.writer import Writer
from ...store.queries import unrecorded

Reason = Literal["stopped", "bot", "rate_limit", "storage", "linked"]
REASONS: tuple[Reason, ...] = get_args(Reason)


class Unrecorded:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer = database, writer
        self._unsaved: Counter[tuple[int, str]] = Counter()
        self._saving = asyncio.Lock()
        self._metrics = {reason: UNRECORDED.labels(reason) for reason in REASONS}

    def count(self, experiment: int, reason: Reason) -> None:
        self._unsaved[experiment, reason] += 1
        self._metrics[reason].inc()

    async def save(self) -> None:
        # A save that is cancelled at shutdown may still commit, and must then be noted.
        await asyncio.shield(self._save())

    async def _save(self) -> None:
        async with self._saving:
            if counts := self._unsaved.copy():
                await self._writer.run(lambda transaction: unrecorded.add(transaction, counts))
                self._unsaved -= counts

    async def read(self, experiment: int) -> dict[str, int]:
        async with self._saving:
            saved = await self._database.read(lambda session: unrecorded.read(session, experiment))
            counts = {r: saved.get(r, 0) + self._unsaved[experiment, r] for r in REASONS}
            return {r: count for r, count in counts.items() if count or r != "linked"}
