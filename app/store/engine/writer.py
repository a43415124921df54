"""The one writer of a process. It commits writes in groups, and keeps up with other workers."""

import asyncio
import logging
import signal
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from time import monotonic
from typing import Any

from ...limits import IDS_PER_TRANSACTION
from ...monitoring import COMMIT_SECONDS, QUEUE_DEPTH
from .change_feed import Updates, poll, read_updates
from .connection import Connection
from .database import Database
from .queue import Queue, Write, apply_group
from .session import Refusal, StorageError
from .transaction import Busy, Transaction

log = logging.getLogger("highdraw")

PATIENCE = 3.0  # how long a write waits for its turn
STALLED_SECONDS = 0.7  # with no commit for this long, an overdue write means a failure
GATHER_SECONDS = 0.003
WATCH_SECONDS = 0.05
POLL_SECONDS = 0.25
REFRESH_SECONDS = 0.005  # least time between polls that callers ask for


class Withdrawn(Exception):
    """A write in the group gave up before the commit began."""


def _run_each[T](
    transaction: Transaction, jobs: list[Callable[[Transaction], T]]
) -> list[T | Refusal]:
    results: list[T | Refusal] = []
    for job in jobs:
        try:
            with transaction.undone_if_refused():
                results.append(job(transaction))
        except Refusal as refusal:
            results.append(refusal)
    return results


def _stop_if_failed(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        # A worker that looks healthy but records nothing is worse than one that is restarted.
        log.critical("The writer failed, so this worker is stopping", exc_info=error)
        signal.raise_signal(signal.SIGTERM)


class Writer:
    def __init__(
        self,
        database: Database,
        clock: Callable[[], int],
        install: Callable[[Updates], None],
        queue_limit: int,
    ) -> None:
        self.failing = False
        self._connection, self._install = Connection(database, clock), install
        self._queue = Queue(queue_limit)
        self._loop = asyncio.get_running_loop()
        self._revision = -1
        self._taken: list[Write] = []
        self._synced_at = self._committed_at = self._warn_again_at = 0.0
        self._refreshed: asyncio.Future[None] | None = None
        self._wake = asyncio.Event()
        self._closing = False
        self._close_by = inf

    async def start(self) -> None:
        await self._poll()
        self._watch()
        self._task = asyncio.create_task(self._run())
        self._task.add_done_callback(_stop_if_failed)

    async def close(self) -> None:
        """Finish what is queued, if storage allows."""
        self._closing, self._close_by = True, monotonic() + PATIENCE
        self._wake.set()
        await self._task
        self._watcher.cancel()
        self._connection.close()

    def submit[Item, T](
        self,
        apply: Callable[[Transaction, list[Item]], Sequence[T]],
        items: Sequence[Item],
        *,
        give_up_at: float | None = None,
        keyless: bool = False,
        undo: Callable[[Transaction, list[tuple[Sequence[Item], Sequence[T]]]], Any] | None = None,
    ) -> asyncio.Future[Sequence[T]]:
        """The items' results, once they are all on disk; or an error, and none is applied.

        `apply` may run more than once, so it must write nothing but the database. Past
        `give_up_at` (monotonic) the caller gets an error even if the commit is under way.
        Should it then succeed, `undo` is applied to the items and their results, as soon as it can.
        """
        deadline = give_up_at or monotonic() + PATIENCE
        outcome = self._loop.create_future()
        write = Write(apply, items, outcome, deadline, bool(give_up_at), undo)
        self._queue.put(write, keyless)
        self._wake.set()
        return write.outcome

    async def run[T](self, job: Callable[[Transaction], T]) -> T:
        """Submit a write that has nothing to gain from being pooled with others."""
        [result] = await self.submit(_run_each, [job])
        if isinstance(result, Refusal):
            raise result
        return result

    async def probe(self, give_up_at: float | None = None) -> None:
        """Raises StorageError unless a commit works.

        One in the last second is proof enough, so that callers cannot take the lock at will.
        """
        if self.failing or monotonic() - self._committed_at > 1:
            await self.submit(_run_each, [], give_up_at=give_up_at, keyless=True)

    async def refresh(self) -> None:
        """Catch up with other workers, if that can be done quickly."""
        if not self.failing:
            if self._refreshed is None:
                self._refreshed = self._loop.create_future()
                self._wake.set()
                # And again, in case it is too soon after the last poll.
                self._loop.call_later(REFRESH_SECONDS + 0.001, self._wake.set)
            await asyncio.wait([self._refreshed], timeout=POLL_SECONDS)

    async def _run(self) -> None:
        while self._queue or not self._closing:
            if self._queue:
                await self._gather()
                self._taken = self._queue.take_group()
                await self._commit(self._taken)
                self._taken = []
                await self._connection.bound_wal()
                # Lets the answers go out, and the requests that came meanwhile join the queue.
                await asyncio.sleep(0)
            if self._poll_is_due():
                await self._keep_up()
            if not self._queue and not self._closing:
                self._wake.clear()
                await self._wake.wait()

    async def _gather(self) -> None:
        """Let requests that the loop has yet to read join the group. A lone one goes at once."""
        size, until = 1, monotonic() + GATHER_SECONDS
        while size < len(self._queue) and monotonic() < until:
            size = len(self._queue)
            await asyncio.sleep(0)  # they are read,
            await asyncio.sleep(0)  # and then queued

    def _poll_is_due(self) -> bool:
        return monotonic() - self._synced_at > (
            REFRESH_SECONDS if self._refreshed else POLL_SECONDS
        )

    async def _keep_up(self) -> None:
        refreshed, self._refreshed = self._refreshed, None
        self._synced_at = monotonic()
        try:
            await self._poll()
        except StorageError as error:
            self._note_failure(error)
        if refreshed:
            refreshed.set_result(None)

    async def _poll(self) -> None:
        updates = await self._connection.run(
            lambda session: poll(session, self._revision), commit=False
        )
        self._accept(updates)

    def _accept(self, updates: Updates) -> None:
        self._revision = updates.revision
        self._install(updates)

    async def _commit(self, group: list[Write]) -> None:
        group, started = [write for write in group if not write.outcome.done()], monotonic()
        if not group:
            return
        try:
            results, updates = await self._connection.run(partial(self._apply, group), commit=True)
        except Busy, Withdrawn:
            self._queue.put_back(group)
            await asyncio.sleep(0.001)
        except StorageError as error:
            self._note_failure(error)
            for write in group:
                if write.deadline < inf:
                    write.fail(error)
            if undoing := [write for write in group if write.deadline == inf]:
                self._queue.put_back(undoing)
                await asyncio.sleep(WATCH_SECONDS)
        except Exception as error:
            # One write is faulty. Find it, so that it fails alone.
            if len(group) == 1:
                group[0].fail(error)
            else:
                await self._commit(group[: len(group) // 2])
                await self._commit(group[len(group) // 2 :])
        else:
            COMMIT_SECONDS.observe(monotonic() - started)
            self._accept(updates)
            for write, result in zip(group, results, strict=True):
                if not write.outcome.done():
                    write.outcome.set_result(result)
                elif write.undo:
                    unheard = self._loop.create_future()
                    late = Write(write.undo, [(write.items, result)], unheard, inf, False)
                    self._queue.put_back([late])
            self._note_success()

    def _apply(
        self, group: list[Write], transaction: Transaction
    ) -> tuple[list[Sequence[Any]], Updates]:
        transaction.begin()
        results = apply_group(transaction, group)
        assert transaction.last_id - transaction.revision < IDS_PER_TRANSACTION
        updates = read_updates(
            transaction, self._revision, transaction.revision, transaction.edited
        )
        # Only once for any write, or impatient selects would keep a slow database from ever
        # committing the others.
        if any(c.outcome.done() for c in group) and not any(c.redone for c in group):
            for write in group:
                write.redone = True
            raise Withdrawn
        return results, updates._replace(grown=transaction.grown) if transaction.grown else updates

    def _watch(self) -> None:
        """One timer enforces all deadlines, since a timer for each request would cost too much."""
        now = monotonic()
        QUEUE_DEPTH.set(len(self._queue))
        overdue = self._queue.withdraw_overdue(now if now < self._close_by else inf)
        overdue += [write for write in self._taken if write.impatient and write.deadline <= now]
        if overdue:
            error = StorageError("the database is locked or slow")
            # Pages wait less while storage is failing, so their giving up proves nothing.
            if now - self._committed_at > STALLED_SECONDS:
                self._note_failure(error)
            for write in overdue:
                write.fail(error)
        if self._queue.turned_away and now > self._warn_again_at:
            log.warning("The queue was full, and turned away %s writes", self._queue.turned_away)
            self._queue.turned_away, self._warn_again_at = 0, now + 60
        self._connection.interrupt_if_hung()
        if self._poll_is_due():
            self._wake.set()
        self._watcher = self._loop.call_later(WATCH_SECONDS, self._watch)

    def _note_failure(self, error: StorageError) -> None:
        if not self.failing:
            log.error("Storage is failing (%s): selects go unrecorded until it recovers", error)
        self.failing = True

    def _note_success(self) -> None:
        if self.failing:
            log.info("Storage has recovered")
        self.failing, self._committed_at = False, monotonic()
