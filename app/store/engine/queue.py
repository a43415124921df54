"""Writes that wait for the writer."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .session import StorageError
from .transaction import Transaction

Apply = Callable[[Transaction, list[Any]], Sequence[Any]]

BULK_ITEMS = 20  # a write with more items than a slate yields to the smaller ones
BULK_ITEMS_PER_GROUP = 2000


@dataclass(slots=True, eq=False)
class Write:
    """`apply` gets the items of all writes that share it, and returns a result for each."""

    apply: Apply
    items: Sequence[Any]
    outcome: asyncio.Future[Sequence[Any]]
    deadline: float
    impatient: bool  # gives up at its deadline even while it is being committed
    redone: bool = False

    def fail(self, error: Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_exception(error)


class Queue:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.turned_away = 0
        self._quick: list[Write] = []
        self._bulk: deque[Write] = deque()

    def __len__(self) -> int:
        return len(self._quick) + len(self._bulk)

    def put(self, write: Write, keyless: bool) -> None:
        if len(self._quick) + len(self._bulk) >= (self._limit // 2 if keyless else self._limit):
            self.turned_away += 1
            raise StorageError("too many writes are waiting")
        (self._bulk if len(write.items) > BULK_ITEMS else self._quick).append(write)

    def put_back(self, group: list[Write]) -> None:
        self._quick[:0] = [write for write in group if len(write.items) <= BULK_ITEMS]
        self._bulk.extendleft(write for write in group[::-1] if len(write.items) > BULK_ITEMS)

    def take_group(self) -> list[Write]:
        """All the small writes, and only so much bulk that the next ones will not wait long."""
        group, self._quick = self._quick, []
        room = BULK_ITEMS_PER_GROUP
        while self._bulk and room > 0:
            group.append(self._bulk.popleft())
            room -= len(group[-1].items)
        return group

    def withdraw_overdue(self, now: float) -> list[Write]:
        overdue = [write for write in (*self._quick, *self._bulk) if write.deadline <= now]
        if overdue:
            self._quick = [write for write in self._quick if write.deadline > now]
            self._bulk = deque(write for write in self._bulk if write.deadline > now)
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
