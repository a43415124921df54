"""The writer's connection, used so that the event loop never waits long for the database.

SQLite's statements run on the loop, and never wait for a lock: in a thread, each row would queue
for the GIL. Only its commit, which waits for the disk, goes to the thread. Everything for
PostgreSQL goes there, because any statement can hang on the network.
"""

import asyncio
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic
from typing import TypeVar

from .database import HANG_SECONDS, Database
from .session import StorageError
from .transaction import Transaction

T = TypeVar("T")


class Connection:
    """Connects when it must, and again after any failure."""

    def __init__(self, database: Database, clock: Callable[[], int]) -> None:
        self._database, self._clock = database, clock
        self._thread = ThreadPoolExecutor(1, "writer")
        self._transaction: Transaction | None = None
        self._busy_since: float | None = None
        self._id = secrets.randbits(62)

    async def run(self, work: Callable[[Transaction], T], *, commit: bool) -> T:
        """If `work` raises, its transaction is rolled back."""
        results: list[T] = []

        def attempt() -> None:
            results.append(self._attempt(work))
            if commit and not self._database.file:
                self._connected().commit()

        self._busy_since = monotonic()
        try:
            if self._database.file:
                attempt()
                if commit:
                    await self._in_thread(self._connected().commit)
            else:
                await self._in_thread(attempt)
        except self._database.bad_change:
            raise
        except self._database.errors as error:
            broken = self._transaction
            self._disconnect()
            if not self._database.file:
                self._database.forget_connections()
            if not (broken and broken.committing and await self._was_committed(broken.revision)):
                raise self._database.explain(error) from None
        finally:
            self._busy_since = None
        return results[0]

    async def _was_committed(self, revision: int) -> bool:
        """Callers are told to send a failed write again, so it must really have failed."""
        deadline = monotonic() + HANG_SECONDS
        while monotonic() < deadline:
            try:
                return await self.run(Transaction.last_commit, commit=False) == revision
            except StorageError:
                await asyncio.sleep(0.1)
        raise StorageError("the connection broke during the commit, which may have been stored")

    async def bound_wal(self) -> None:
        transaction = self._transaction
        with suppress(*self._database.errors):  # a failing disk is for the next write to report
            if transaction and transaction.sqlite and transaction.wal_is_long():
                await self._in_thread(transaction.shorten_wal)

    def interrupt_if_hung(self) -> None:
        if self._transaction and self._busy_since and monotonic() - self._busy_since > HANG_SECONDS:
            self._transaction.interrupt()

    def close(self) -> None:
        self._disconnect()
        self._thread.shutdown()

    def _attempt(self, work: Callable[[Transaction], T]) -> T:
        transaction = self._connected()
        try:
            return work(transaction)
        except Exception:
            transaction.roll_back()
            raise

    def _in_thread(self, job: Callable[[], None]) -> asyncio.Future[None]:
        return asyncio.get_running_loop().run_in_executor(self._thread, job)

    def _connected(self) -> Transaction:
        if self._transaction is None:
            self._transaction = Transaction(self._database.engine, self._clock, self._id)
            self._transaction.set_up()  # only now, when it can be interrupted
        return self._transaction

    def _disconnect(self) -> None:
        if self._transaction:
            with suppress(*self._database.errors):
                self._transaction.close(broken=True)
            self._transaction = None
