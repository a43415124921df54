"""Connecting to SQLite or PostgreSQL, and reading without holding up the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError

from .session import DriverError, Session, StorageError

T = TypeVar("T")

HANG_SECONDS = 5.0  # a statement that takes longer is taken to hang
READERS = 4
WAL_BYTES = 16 << 20
SQLITE_PRAGMAS = ("synchronous=FULL", f"journal_size_limit={WAL_BYTES}")


def _sqlite_engine(url: URL) -> Engine:
    if url.database in (None, "", ":memory:"):
        raise StorageError("the URL must name a file, as in sqlite:////var/lib/highdraw.db")
    engine = create_engine(url, isolation_level="AUTOCOMMIT", hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        for pragma in SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres_engine(url: URL) -> Engine:
    if "@" in (url.host or ""):  # the driver would print the rest of the password as the host
        raise StorageError("write an @ in the URL's password as %40")
    if find_spec("psycopg") is None:
        raise StorageError(
            "PostgreSQL needs the extra highdraw[postgres]: in a clone, pip install '.[postgres]'"
        )
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        connect_args={"connect_timeout": 2, "client_encoding": "utf8"},
    )


class Database:
    def __init__(self, address: str) -> None:
        try:
            url = make_url(address)
        except (ArgumentError, ValueError):
            url = URL.create("unknown")
        if url.get_backend_name() == "sqlite":
            self.engine = _sqlite_engine(url)
        elif url.get_backend_name() in ("postgresql", "postgres"):
            self.engine = _postgres_engine(url)
        else:
            raise StorageError(
                "a database URL reads postgresql://user:password@host/name or sqlite:///file"
            )
        self.file = Path(str(url.database)) if url.get_backend_name() == "sqlite" else None
        self.name = str(self.file or f"PostgreSQL database {url.database}")
        driver = self.engine.dialect.loaded_dbapi
        self.errors = (DBAPIError, driver.Error, OSError)
        self.bad_change = (IntegrityError, DataError, driver.IntegrityError, driver.DataError)
        self._readers = ThreadPoolExecutor(READERS, "reader")
        self._reading: set[Session] = set()

    def explain(self, error: Exception) -> StorageError:
        """Only the first line, since the rest can quote the values of a row."""
        cause = error.orig if isinstance(error, DBAPIError) else error
        return DriverError(str(cause).partition("\n")[0] or type(cause).__name__)

    @contextmanager
    def session(self) -> Iterator[Session]:
        """Whatever is left uncommitted is rolled back."""
        try:
            pool, session = self.engine.pool, Session(self.engine)
            try:
                yield session
                session.roll_back()
            except BaseException:
                session.close(broken=True)
                raise
            session.close(broken=pool is not self.engine.pool)
        except self.errors as error:
            raise self.explain(error) from None

    async def read(self, query: Callable[[Session], T]) -> T:
        """Run `query` in a thread, on one snapshot. Keep it short: it holds the WAL open."""

        def run() -> T:
            with self.session() as session:
                self._reading.add(session)
                try:
                    session.begin_reading()
                    found = query(session)
                    session.end_reading()
                    return found
                finally:
                    self._reading.remove(session)

        try:
            async with asyncio.timeout(2 * HANG_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._readers, run)
        except TimeoutError:
            self.forget_connections()
            raise StorageError("the database does not answer") from None

    def forget_connections(self) -> None:
        """When one fails the others are suspect, and a test of a silent one would itself hang."""
        for session in list(self._reading):
            session.interrupt()
        self.engine.dispose()

    def close(self) -> None:
        self.forget_connections()
        self._readers.shutdown(cancel_futures=True)
        self.engine.dispose()
