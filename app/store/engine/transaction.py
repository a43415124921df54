"""The writer's connection, and the life of one transaction on it."""

import random
import sqlite3
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import BigInteger, Engine, Subquery, Update, case, column, select

from ...limits import IDS_PER_TRANSACTION
from ..tables import commits, head
from .database import HANG_SECONDS, WAL_BYTES
from .session import Session
from .statements import insert, lookup, matching

SQLITE_SETUP = ("PRAGMA busy_timeout=0", "PRAGMA cache_size=-16000")
POSTGRES_SETUP = (
    # Every statement here goes by key. Plans are kept, and one made while a table was small
    # would go on scanning it.
    "SET enable_seqscan=off; SET enable_hashjoin=off; SET enable_mergejoin=off; SET jit=off",
    "SET plan_cache_mode=force_generic_plan",
    "SET application_name='highdraw writer'",
    "SET default_transaction_isolation='read committed'",
    # A frozen server must not keep the others from writing.
    f"SET idle_in_transaction_session_timeout={int(HANG_SECONDS * 1000)}",
    f"SET lock_timeout={int(HANG_SECONDS * 1000)}",
)


def _advance(given: Subquery) -> Update:
    later = case((given.c.floor > head.c.revision, given.c.floor), else_=head.c.revision)
    revision = select(later + given.c.step).correlate(head).scalar_subquery()
    return head.update().values(revision=revision).returning(head.c.revision, head.c.edited)


ADVANCE = lookup([column("floor", BigInteger), column("step", BigInteger)], _advance)

_NOTE_COMMIT = insert(commits, commits.c.keys(), replace=["revision"])
_LAST_COMMIT = matching([commits.c.writer], [commits.c.revision])


class Busy(Exception):
    """Another process holds SQLite's write lock."""


class Transaction(Session):
    """The revision also numbers decisions: each transaction owns the ids just above its own.

    It follows the clock and takes random steps, so ids sort by time and are not given out
    again after a restore, while a clock that jumps back cannot make them repeat.
    """

    def __init__(self, engine: Engine, clock: Callable[[], int], writer: int) -> None:
        super().__init__(engine)
        self._clock, self._writer = clock, writer
        self.committing = False
        self._checkpoint_past = 2 * WAL_BYTES
        self.now = self.revision = self.edited = self.last_id = 0

    def set_up(self) -> None:
        for command in SQLITE_SETUP if self.sqlite else POSTGRES_SETUP:
            self.command(command)
        if self.sqlite:  # which puts it beside the real file, if the URL names a link
            self._wal = Path(f"{Path(str(self.connection.engine.url.database)).resolve()}-wal")

    def begin(self) -> None:
        try:
            self.command("BEGIN IMMEDIATE" if self.sqlite else "BEGIN")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise Busy from None
            raise
        self.now = self._clock()
        step = IDS_PER_TRANSACTION + random.randrange(IDS_PER_TRANSACTION)
        [(self.revision, self.edited)] = self.fetch(ADVANCE, [(self.now << 10, step)])
        self.last_id = self.revision
        self.grown: set[int] = set()

    def commit(self) -> None:
        if not self.sqlite:
            self.write(_NOTE_COMMIT, [(self._writer, self.revision)])
            self.committing = True
        self.command("COMMIT")
        self.committing = False

    def last_commit(self) -> int | None:
        """This writer's. Taking the lock first waits out a transaction that is still ending."""
        self.begin()
        found = self.fetch(_LAST_COMMIT, [(self._writer,)])
        self.roll_back()
        return next((revision for (revision,) in found), None)

    def stamp_edit(self) -> int:
        """The stamp for a changed experiment, arm or key."""
        if self.edited != self.revision:
            self.execute(head.update().values(edited=self.revision))
            self.edited = self.revision
        return self.revision

    def wal_is_long(self) -> bool:
        size = self._wal.stat().st_size
        due = size > self._checkpoint_past
        if due or size <= WAL_BYTES:
            # One reader that never ends must not make every write wait for it.
            self._checkpoint_past = max(size, WAL_BYTES) + WAL_BYTES
        return due

    def shorten_wal(self) -> None:
        """SQLite's own checkpoints never catch up while readers overlap; this waits for them."""
        self.command("PRAGMA busy_timeout=500")
        try:
            self.command("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        finally:
            self.command("PRAGMA busy_timeout=0")
