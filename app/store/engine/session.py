"""One connection to the database, in SQLAlchemy's terms and the driver's."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from pydantic_core import from_json, to_json
from sqlalchemy import Engine

from .statements import Statement

Rows = Sequence[Sequence[Any]]


class StorageError(Exception):
    """The database failed or was too slow. The message holds no secret."""


class DriverError(StorageError):
    """In the driver's words, which can name hosts and users, and so are for the operator only."""


class Session:
    """Transactions are begun and ended by hand: the drivers' implicit ones begin too late."""

    def __init__(self, engine: Engine) -> None:
        self.connection = engine.connect()
        self.execute = self.connection.execute
        self.dialect = engine.dialect
        self.sqlite = engine.dialect.name == "sqlite"
        self._driver = cast(Any, self.connection.connection.driver_connection)
        self.cursor = self._driver.cursor()

    def command(self, sql: str) -> Any:
        return self.cursor.execute(sql)

    def begin_reading(self) -> None:
        self.command("BEGIN" if self.sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def end_reading(self) -> None:
        self.command("COMMIT")  # at a rollback, psycopg forgets its prepared statements

    def fetch(self, statement: Statement, rows: Rows) -> list[tuple[Any, ...]]:
        if not rows:
            return []
        found: list[tuple[Any, ...]] = self._run_on_json(statement, rows).fetchall()
        return found

    def fetch_packed(self, statement: Statement, rows: Rows) -> list[list[Any]]:
        """For a statement made with `pack`. SQLite rounds its floats to 15 digits."""
        [(text,)] = self.fetch(statement, rows)
        found: list[list[Any]] = from_json(text)
        return found

    def write(self, statement: Statement, rows: Rows) -> None:
        if rows and self.sqlite:
            self.cursor.executemany(statement.sql(self.dialect), rows)
        elif rows:
            self._run_on_json(statement, rows)

    def write_together(self, *writes: tuple[Statement, Rows]) -> None:
        """Writes to different tables, in one round trip."""
        if self.sqlite:
            for write in writes:
                self.write(*write)
            return
        writes = tuple(write for write in writes if write[1]) or writes[:1]
        parts = (f"w{i} AS ({write[0].sql(self.dialect)})" for i, write in enumerate(writes))
        arrays = [to_json(rows, bytes_mode="hex").decode() for _, rows in writes]
        self.cursor.execute(f"WITH {', '.join(parts)} SELECT", arrays)

    def _run_on_json(self, statement: Statement, rows: Rows) -> Any:
        return self.cursor.execute(
            statement.sql(self.dialect), (to_json(rows, bytes_mode="hex").decode(),)
        )

    def roll_back(self) -> None:
        self._driver.rollback()

    def interrupt(self) -> None:
        """From another thread, make a statement that hangs fail."""
        with suppress(Exception):  # it may have ended, and closed, by itself
            if self.sqlite:
                self._driver.interrupt()
            else:
                with socket.socket(fileno=os.dup(self._driver.fileno())) as link:
                    link.shutdown(socket.SHUT_RDWR)

    def close(self, *, broken: bool = False) -> None:
        self.cursor.close()  # SQLite keeps its file open for as long as a cursor is
        if broken:
            self.connection.invalidate()
        self.connection.close()
