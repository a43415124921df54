"""Writes that wait for the writer."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...limits import LARGE_ITEMS_PER_GROUP, MOST_QUEUED, SMALL_WRITE_ITEMS
from .session import StorageError
from .transaction import Transaction

Apply = Callable[[Transaction, list[Any]], Sequence[Any]]


@dataclass(slots=True, eq=False)
class Write:
    """`apply` gets the items of all writes that share it, and returns a result for each."""

    apply: Apply
    items: Sequence[Any]
    outcome: asyncio.Future[Sequence[Any]]
    deadline: float
    impatient: bool  # gives up at its deadline even while it is being committed
    undo: Apply | None = None  # for the items and their results, if it commits after giving up
    redone: bool = False

    def fail(self, error: Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_exception(error)


class Queue:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.turned_away = 0
        self._small: list[Write] = []
        self._large: deque[Write] = deque()

    def __len__(self) -> int:
        return len(self._small) + len(self._large)

    def put(self, write: Write, keyless: bool) -> None:
        if len(self._small) + len(self._large) >= (self._limit // 2 if keyless else self._limit):
            self.turned_away += 1
            raise StorageError("too many writes are waiting")
        (self._large if len(write.items) > SMALL_WRITE_ITEMS else self._small).append(write)

    def put_back(self, group: list[Write]) -> None:
        self._small[:0] = [write for write in group if len(write.items) <= SMALL_WRITE_ITEMS]
        self._large.extendleft(
            write for write in group[::-1] if len(write.items) > SMALL_WRITE_ITEMS
        )

    def take_group(self) -> list[Write]:
        """The small writes, and only so many large ones that the next ones will not wait long."""
        group, self._small = self._small[:MOST_QUEUED], self._small[MOST_QUEUED:]
        room = LARGE_ITEMS_PER_GROUP
        while self._large and room > 0:
            group.append(self._large.popleft())
            room -= len(group[-1].items)
        return group

    def withdraw_overdue(self, now: float) -> list[Write]:
        overdue = [write for write in (*self._small, *self._large) if write.deadline <= now]
        if overdue:
            self._small = [write for write in self._small if write.deadline > now]
            self._large = deque(write for write in self._large if write.deadline > now)
        return overdue


def apply_group(transaction: Transaction, group: list[Write]) -> list[Sequence[Any]]:
    """Each write's results. Writes in a group are concurrent, so any order is right."""
    pooled: dict[Apply, list[Any]] = {}
    offsets = []
    for write in group:
        items = pooled.setdefault(write.apply, [])
        offsets.append(len(items))
        items += write.items
    results = {apply: apply(transaction, items) for apply, items in pooled.items()}
    return [
        results[write.apply][offset : offset + len(write.items)]
        for write, offset in zip(group, offsets, strict=True)
    ]
