"""Connecting and writing to PostgreSQL, directly or through a pooler."""

import os
import re
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from sqlalchemy import Engine, create_engine, event, make_url
lazy from psycopg import ProgrammingError
lazy from psycopg.conninfo import conninfo_to_dict

from ..tables import commits
from .session import HANG_SECONDS, StorageError
from .statements import insert, matching
from .transaction import REMEMBERED, Transaction

CONNECT_SECONDS = 5
URL_PARTS = re.compile(r"(postgres(?:ql)?(?:\+\w+)?://(?:[^:/@]*(?::[^@]*)?@)?)([^/?]*)(.*)")
WRITER_SETTINGS = {
    # Every statement here goes by key. Plans are kept, and one made while a table was small
    # would go on scanning it.
    **dict.fromkeys(["enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"], "off"),
    "plan_cache_mode": "force_generic_plan",
    "application_name": "highdraw writer",
    "extra_float_digits": 3,
    # A frozen server must not keep the others from writing.
    "idle_in_transaction_session_timeout": int(HANG_SECONDS * 1000),
    "lock_timeout": int(HANG_SECONDS * 1000),
}

_CONFIGURE = "SELECT " + ", ".join(
    f"set_config('{name}', '{value}', {{local}})" for name, value in WRITER_SETTINGS.items()
)
_ADVANCE = (
    "UPDATE head SET revision = greatest(revision, %s::bigint) + %s::bigint "
    "RETURNING revision, edited"
)
_NOTE_COMMIT = insert(commits, commits.c.keys(), replace=["revision"])
_LAST_COMMIT = matching([commits.c.writer], [commits.c.revision])


def postgres_engine(start: str, hosts: str, rest: str) -> tuple[Engine, float]:
    """From the parts of a URL. Also gives the longest that connecting can take, in seconds."""
    if "@" in hosts:  # the driver would print the rest of the password as the host
        raise StorageError("write an @ in the URL's password as %40")
    if find_spec("psycopg") is None:
        raise StorageError(
            "PostgreSQL needs the extra highdraw[postgres]: in a clone, pip install '.[postgres]'"
        )
    url = make_url(start + rest).set(drivername="postgresql+psycopg")
    try:
        # SQLAlchemy knows neither a list of hosts nor a socket's folder there.
        options: dict[str, Any] = conninfo_to_dict(f"postgresql://{hosts}")
        options["connect_timeout"] = os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS)
        options |= {name: ",".join(values) for name, values in url.normalized_query.items()}
        seconds = float(options["connect_timeout"]) * len(options.get("host", "").split(","))
    except ProgrammingError, ValueError:
        raise StorageError("the URL's host or connect_timeout cannot be read") from None
    engine = create_engine(
        url.set(query={}),
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        connect_args=options | {"client_encoding": "utf8"},
    )
    event.listen(engine, "connect", _notice_pooler, insert=True)
    return engine, seconds


def _notice_pooler(connection: Any, record: Any) -> None:
    """A pooler makes up the process id that it greets with. It may hand each transaction to another
    server process, so nothing can be left there for the next: no statement, and no setting."""
    [(process,)] = connection.execute("SELECT pg_backend_pid()").fetchall()
    connection.commit()
    record.info["pooled"] = process != connection.info.backend_pid
    if record.info["pooled"]:
        connection.prepare_threshold = None


class PostgresTransaction(Transaction):
    """Commands whose answers are not needed yet go in one pipeline with the next one whose is.

    All other workers wait out each round trip that is made under the lock.
    """

    def __init__(self, engine: Engine, clock: Callable[[], int], writer: int) -> None:
        super().__init__(engine, clock)
        self._writer, self._pooled = writer, self.connection.info["pooled"]
        self._unsent: list[tuple[Any, str, tuple[Any, ...] | None]] = []
        self.committing = self._has_tidied = False
        event.listen(self.connection, "before_cursor_execute", lambda *_: self._send())

    def set_up(self) -> None:
        if not self._pooled:
            self.command(_CONFIGURE.format(local=False))

    def command_soon(self, sql: str, *values: Any) -> Any:
        cursor = self._driver.cursor()
        self._unsent.append((cursor, sql, values or None))
        return cursor

    def command(self, sql: str, *values: Any) -> Any:
        if not self._unsent:
            return super().command(sql, *values)
        cursor = self.command_soon(sql, *values)
        self._send()
        return cursor

    def _send(self) -> None:
        if unsent := self._unsent:
            self._unsent = []
            with self._driver.pipeline():
                for cursor, sql, values in unsent:
                    cursor.execute(sql, values)

    def _begin(self, mode: str) -> None:
        self.command_soon(f"BEGIN ISOLATION LEVEL {mode}")
        if self._pooled:
            self.command_soon(_CONFIGURE.format(local=True))

    def begin_reading(self) -> None:
        self._begin("REPEATABLE READ READ ONLY")

    def _advance(self, floor: int, step: int) -> None:
        self._begin("READ COMMITTED")
        self._advanced = self.command_soon(_ADVANCE, floor, step)

    def _read_head(self) -> tuple[int, int]:
        if self._advanced.pgresult is None:
            self._send()
        self._advanced.scroll(0, "absolute")
        [(revision, edited)] = self._advanced.fetchall()
        return revision, edited

    def commit(self) -> None:
        if not self._has_tidied:  # each start of a worker adds a row
            self.execute(commits.delete().where(commits.c.revision < self.revision - REMEMBERED))
            self._has_tidied = True
        self.write(_NOTE_COMMIT, [(self._writer, self.revision)])
        self.committing = True
        self.command("COMMIT")
        self.committing = False

    def roll_back(self) -> None:
        self._unsent = []
        super().roll_back()

    def last_commit(self) -> int | None:
        """This writer's. Taking the lock first waits out a transaction that is still ending."""
        self.begin()
        found = self.fetch(_LAST_COMMIT, [(self._writer,)])
        self.roll_back()
        return next((revision for (revision,) in found), None)
