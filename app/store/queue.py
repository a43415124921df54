"""Changes that wait for the writer."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .session import StorageError
from .transaction import Transaction

Apply = Callable[[Transaction, list[Any]], Sequence[Any]]

BULK_ITEMS = 20  # a change with more items than a slate yields to the smaller ones
BULK_ITEMS_PER_GROUP = 2000


@dataclass(slots=True, eq=False)
class Change:
    """`apply` gets the items of all changes that share it, and returns a result for each."""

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
        self._quick: list[Change] = []
        self._bulk: deque[Change] = deque()

    def __len__(self) -> int:
        return len(self._quick) + len(self._bulk)

    def put(self, change: Change, keyless: bool) -> None:
        if len(self._quick) + len(self._bulk) >= (self._limit // 2 if keyless else self._limit):
            self.turned_away += 1
            raise StorageError("too many writes are waiting")
        (self._bulk if len(change.items) > BULK_ITEMS else self._quick).append(change)

    def put_back(self, group: list[Change]) -> None:
        self._quick[:0] = [change for change in group if len(change.items) <= BULK_ITEMS]
        self._bulk.extendleft(change for change in group[::-1] if len(change.items) > BULK_ITEMS)

    def take_group(self) -> list[Change]:
        """All the small changes, and only so much bulk that the next ones will not wait long."""
        group, self._quick = self._quick, []
        room = BULK_ITEMS_PER_GROUP
        while self._bulk and room > 0:
            group.append(self._bulk.popleft())
            room -= len(group[-1].items)
        return group

    def withdraw_overdue(self, now: float) -> list[Change]:
        overdue = [change for change in (*self._quick, *self._bulk) if change.deadline <= now]
        if overdue:
            self._quick = [change for change in self._quick if change.deadline > now]
            self._bulk = deque(change for change in self._bulk if change.deadline > now)
        return overdue


def apply_group(transaction: Transaction, group: list[Change]) -> list[Sequence[Any]]:
    """Each change's results. Changes in a group are concurrent, so any order is right."""
    pooled: dict[Apply, list[Any]] = {}
    offsets = []
    for change in group:
        items = pooled.setdefault(change.apply, [])
        offsets.append(len(items))
        items += change.items
    results = {apply: apply(transaction, items) for apply, items in pooled.items()}
    return [
        results[change.apply][offset : offset + len(change.items)]
        for change, offset in zip(group, offsets, strict=True)
    ]
