"""One connection to the database, in SQLAlchemy's terms and the driver's."""

import os
import socket
from contextlib import suppress
from typing import Any, cast

from pydantic_core import from_json, to_json
from sqlalchemy import Engine

from .statements import Rows as Rows
from .statements import Statement

HANG_SECONDS = 5.0  # a statement that takes longer is taken to hang
# Some hosts have PostgreSQL round the floats that it sends.
BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL extra_float_digits=3"


class StorageError(Exception):
    """The database failed or was too slow. The message holds no secret."""


class DriverError(StorageError):
    """In the driver's words, which can name hosts and users, and so are for the operator only."""


class Refusal(Exception):
    """A write may not be made. This is no fault of the database, nor of the other writes."""


class Session:
    """Transactions are begun and ended by hand: the drivers' implicit ones begin too late."""

    def __init__(self, engine: Engine) -> None:
        self.connection = engine.connect()
        self.execute = self.connection.execute
        self.dialect = engine.dialect
        self.sqlite = engine.dialect.name == "sqlite"
        self._driver = cast(Any, self.connection.connection.driver_connection)
        self.cursor = self._driver.cursor()
        self._interrupted = False

    def command(self, sql: str, *values: Any) -> Any:
        """Returns the driver's cursor."""
        return self.cursor.execute(sql, values) if values else self.cursor.execute(sql)

    def command_soon(self, sql: str, *values: Any) -> Any:
        """For a command whose answer is not needed yet, which a `Transaction` may hold back."""
        return self.command(sql, *values)

    def begin_reading(self) -> None:
        self.command("BEGIN" if self.sqlite else BEGIN_READING)

    def end_reading(self) -> None:
        self.command("COMMIT")  # at a rollback, psycopg forgets its prepared statements

    def fetch(self, statement: Statement, rows: Rows) -> list[tuple[Any, ...]]:
        if not rows:
            return []
        cursor = self.command(
            statement.sql(self.dialect), _as_json(statement.given(self.dialect, rows))
        )
        found: list[tuple[Any, ...]] = cursor.fetchall()
        return found

    def fetch_packed(self, statement: Statement, rows: Rows) -> list[list[Any]]:
        """For a statement made with `pack`. SQLite rounds its floats to 15 digits."""
        if not rows:
            return []
        [(text,)] = self.fetch(statement, rows)
        found: list[list[Any]] = from_json(text)
        return found

    def write(self, statement: Statement, rows: Rows) -> None:
        if rows and self.sqlite:
            statement.run_on_sqlite(self.cursor, self.dialect, rows)
        elif rows:
            self.command_soon(statement.sql(self.dialect), _as_json(rows))

    def write_together(self, *writes: tuple[Statement, Rows]) -> None:
        """Writes to different tables, in one statement."""
        if self.sqlite:
            for write in writes:
                self.write(*write)
            return
        writes = tuple(write for write in writes if write[1]) or writes[:1]
        parts = (f"w{i} AS ({write[0].sql(self.dialect)})" for i, write in enumerate(writes))
        self.command_soon(f"WITH {', '.join(parts)} SELECT", *(_as_json(w[1]) for w in writes))

    def roll_back(self) -> None:
        self._driver.rollback()

    @property
    def was_dropped(self) -> bool:
        """Whether the other end has closed the connection, as hosts do to idle ones."""
        return not self.sqlite and not self._interrupted and bool(self._driver.closed)

    def interrupt(self) -> None:
        """From another thread, make a statement that hangs fail."""
        self._interrupted = True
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


def _as_json(rows: Any) -> str:
    return to_json(rows, bytes_mode="hex").decode()
