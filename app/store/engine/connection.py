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

from .database import Database
from .postgres import PostgresTransaction
from .session import HANG_SECONDS, StorageError
from .sqlite import SqliteTransaction
from .transaction import Busy, Transaction


class Connection:
    """Connects when it must, and again after any failure."""

    def __init__(self, database: Database, clock: Callable[[], int]) -> None:
        self._database, self._clock = database, clock
        self._thread = ThreadPoolExecutor(1, "writer")
        self._transaction: Transaction | None = None
        self._busy_since: float | None = None
        self._id = secrets.randbits(62)

    async def run[T](self, work: Callable[[Transaction], T], *, commit: bool) -> T:
        """If `work` raises, its transaction is rolled back."""
        results: list[T] = []

        def attempt() -> None:
            results.append(self._attempt(work))
            if commit and not self._database.file:
                self._connected().commit()

        was_connected = self._transaction is not None
        self._busy_since = monotonic() if was_connected else None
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
            broken, failure = self._transaction, self._database.explain(error)
            dropped = was_connected and broken and broken.was_dropped
            self._disconnect()
            if not self._database.file:
                self._database.forget_connections()
            if isinstance(broken, PostgresTransaction) and broken.committing:
                if await self._was_committed(broken.revision):
                    return results[0]
            elif dropped:
                return await self.run(work, commit=commit)
            raise failure from None
        finally:
            self._busy_since = None
        return results[0]

    async def _was_committed(self, revision: int) -> bool:
        """Callers are told to send a failed write again, so it must really have failed."""

        def last_commit(transaction: Transaction) -> int | None:
            assert isinstance(transaction, PostgresTransaction)
            return transaction.last_commit()

        deadline = monotonic() + HANG_SECONDS
        while monotonic() < deadline:
            try:
                return await self.run(last_commit, commit=False) == revision
            except StorageError:
                await asyncio.sleep(0.1)
        raise StorageError("the connection broke during the commit, which may have been stored")

    async def bound_wal(self) -> None:
        transaction = self._transaction
        # A failing disk is for the next write to report.
        with suppress(Busy, *self._database.errors):
            if isinstance(transaction, SqliteTransaction) and transaction.wal_is_long():
                await self._in_thread(transaction.shorten_wal)

    def interrupt_if_hung(self) -> None:
        if self._transaction and self._busy_since and monotonic() - self._busy_since > HANG_SECONDS:
            self._transaction.interrupt()

    def close(self) -> None:
        self._disconnect()
        self._thread.shutdown()

    def _attempt[T](self, work: Callable[[Transaction], T]) -> T:
        transaction = self._connected()
        try:
            return work(transaction)
        except Exception:
            if not transaction.was_dropped:
                transaction.roll_back()
            raise

    def _in_thread(self, job: Callable[[], None]) -> asyncio.Future[None]:
        return asyncio.get_running_loop().run_in_executor(self._thread, job)

    def _connected(self) -> Transaction:
        if self._transaction is None:
            engine = self._database.engine
            self._transaction = (
                SqliteTransaction(engine, self._clock)
                if self._database.file
                else PostgresTransaction(engine, self._clock, self._id)
            )
            self._busy_since = monotonic()  # connecting has a time limit of its own
            self._transaction.set_up()  # only now, when it can be interrupted
        return self._transaction

    def _disconnect(self) -> None:
        if self._transaction:
            with suppress(*self._database.errors):
                self._transaction.close(broken=True)
            self._transaction = None
