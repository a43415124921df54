"""Connecting and writing to SQLite."""

import fcntl
import os
import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event

from .session import StorageError
from .transaction import Busy, Transaction

OLDEST_VERSION = 3, 34
WAL_BYTES = 16 << 20
# Without fullfsync, macOS leaves a commit in the drive's own cache.
PRAGMAS = ("synchronous=FULL", "fullfsync=ON", f"journal_size_limit={WAL_BYTES}")


def sqlite_engine(url: URL) -> Engine:
    if url.database in (None, "", ":memory:"):
        raise StorageError("the URL must name a file, as in sqlite:////var/lib/highdraw.db")
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        raise StorageError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and Highdraw needs "
            f"{OLDEST_VERSION[0]}.{OLDEST_VERSION[1]} or later. Use another Python, or PostgreSQL"
        )
    engine = create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        connect_args={"cached_statements": 500},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        for pragma in PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


class SqliteTransaction(Transaction):
    """Writers take turns by a lock file of their own, which they also hold during checkpoints.

    SQLite frees its lock before it checkpoints. In most versions before 3.51.3, a commit by another
    process just then can be lost: see "The WAL-Reset Bug" at https://sqlite.org/wal.html.
    """

    _turn: int | None = None
    _checkpoint_past = 2 * WAL_BYTES

    def set_up(self) -> None:
        self.command("PRAGMA busy_timeout=0")
        self.command("PRAGMA cache_size=-16000")
        # In pages, and just within WAL_BYTES. Scattered writes share more of a rarer checkpoint.
        self.command("PRAGMA wal_autocheckpoint=3500")
        # SQLite puts the WAL beside the real file, if the URL names a link.
        file = Path(str(self.connection.engine.url.database)).resolve()
        self._wal = Path(f"{file}-wal")
        self._turn = os.open(f"{file}-turn", os.O_RDWR | os.O_CREAT, 0o600)

    def _take_turn(self) -> None:
        assert self._turn is not None
        try:
            fcntl.flock(self._turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy from None

    def _end_turn(self) -> None:
        if self._turn is not None:
            fcntl.flock(self._turn, fcntl.LOCK_UN)

    def _advance(self, floor: int, step: int) -> None:
        self._take_turn()
        try:
            self.command("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise Busy from None
            raise
        self.command("UPDATE head SET revision = max(revision, ?) + ?", floor, step)

    def _read_head(self) -> tuple[int, int]:
        [(revision, edited)] = self.command("SELECT revision, edited FROM head").fetchall()
        return revision, edited

    def commit(self) -> None:
        self.command("COMMIT")
        self._end_turn()

    def roll_back(self) -> None:
        super().roll_back()
        self._end_turn()

    def close(self, *, broken: bool = False) -> None:
        try:
            super().close(broken=broken)
        finally:
            if self._turn is not None:
                os.close(self._turn)

    def wal_is_long(self) -> bool:
        size = self._wal.stat().st_size
        if size <= WAL_BYTES:
            self._checkpoint_past = 2 * WAL_BYTES
        return size > self._checkpoint_past

    def shorten_wal(self) -> None:
        """SQLite's own checkpoints never catch up while readers overlap; this waits for them."""
        self._take_turn()
        try:
            # One reader that never ends must not make every write wait for it.
            self._checkpoint_past = self._wal.stat().st_size + WAL_BYTES
            self.command("PRAGMA busy_timeout=500")
            self.command("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        finally:
            self._end_turn()
            self.command("PRAGMA busy_timeout=0")
