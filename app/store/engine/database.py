"""Connecting to SQLite or PostgreSQL, and reading without holding up the event loop."""

import asyncio
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import make_url
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from .postgres import URL_PARTS, postgres_engine
from .session import HANG_SECONDS, DriverError, Session, StorageError
from .sqlite import sqlite_engine

READERS = 4


class Database:
    def __init__(self, address: str) -> None:
        if parts := URL_PARTS.fullmatch(address):
            self.engine, self._connect_seconds = postgres_engine(*parts.groups())
        elif re.match(r"sqlite(\+pysqlite)?://(/|$)", address):
            self.engine, self._connect_seconds = sqlite_engine(make_url(address)), 0
        else:
            raise StorageError(
                "a database URL reads postgresql://user:password@host/name or sqlite:///file"
            )
        url = self.engine.url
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
                if not session.was_dropped:
                    session.roll_back()
            except BaseException:
                session.close(broken=True)
                raise
            session.close(broken=session.was_dropped or pool is not self.engine.pool)
        except self.errors as error:
            raise self.explain(error) from None

    async def read[T](self, query: Callable[[Session], T]) -> T:
        """Run `query` in a thread, on one snapshot. Keep it short: it holds the WAL open."""

        def run(may_retry: bool) -> T:
            with self.session() as session:
                self._reading.add(session)
                try:
                    session.begin_reading()
                    found = query(session)
                    session.end_reading()
                    return found
                except self.errors:
                    if not (may_retry and session.was_dropped):
                        raise
                    self.engine.dispose()  # the others that lay idle have probably gone too
                finally:
                    self._reading.remove(session)
            return run(False)

        try:
            async with asyncio.timeout(self._connect_seconds + 2 * HANG_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._readers, run, True)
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
