"""The life of one transaction on the writer's connection, whichever the database."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import Engine

from ...clock import DAY
from ...limits import IDS_PER_TRANSACTION
from ..tables import head
from .session import Refusal, Session

CLOCK_BITS = 10  # a revision is at least the time, shifted left by these
# Tombstones and notes of commits may go once the revision has risen by this much.
REMEMBERED = DAY << CLOCK_BITS


class Busy(Exception):
    """Another process holds SQLite's write lock."""


class Transaction(Session, ABC):
    """The revision also numbers decisions: each transaction owns the ids just above its own.

    It follows the clock and takes random steps, so ids sort by time and are not given out
    again after a restore, while a clock that jumps back cannot make them repeat.
    """

    def __init__(self, engine: Engine, clock: Callable[[], int]) -> None:
        super().__init__(engine)
        self._clock = clock
        self.now = self._ids_used = 0
        self._head: tuple[int, int] | None = None

    @abstractmethod
    def set_up(self) -> None: ...

    @abstractmethod
    def _advance(self, floor: int, step: int) -> None:
        """Begin, lock the head, and raise its revision to `step` above itself and `floor`."""

    @abstractmethod
    def _read_head(self) -> tuple[int, int]:
        """Its `revision` and `edited`."""

    @abstractmethod
    def commit(self) -> None: ...

    def begin(self) -> None:
        self.now, self._ids_used, self._head = self._clock(), 0, None
        self.grown: set[int] = set()
        step = IDS_PER_TRANSACTION + random.randrange(IDS_PER_TRANSACTION)
        self._advance(self.now << CLOCK_BITS, step)

    @property
    def revision(self) -> int:
        """Read only when it is needed, so that the first query can travel with the lock."""
        if self._head is None:
            self._head = self._read_head()
        return self._head[0]

    @property
    def edited(self) -> int:
        return (self._head or self._read_head())[1]

    @property
    def last_id(self) -> int:
        return self.revision + self._ids_used

    @last_id.setter
    def last_id(self, id: int) -> None:
        self._ids_used = id - self.revision

    def stamp_edit(self) -> int:
        """The stamp for a changed experiment, arm or key."""
        if self.revision != self.edited:
            self.execute(head.update().values(edited=self.revision))
            self._head = self.revision, self.revision
        return self.revision

    @contextmanager
    def undone_if_refused(self) -> Iterator[None]:
        before = self._head
        self.command_soon("SAVEPOINT job")
        try:
            yield
        except Refusal:
            self.command("ROLLBACK TO job")
            self._head = before
            raise
        self.command_soon("RELEASE job")
