"""Copying a whole SQLite database: to a backup file, or into PostgreSQL."""

import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Table, select, text

from .. import tables
from ..engine.database import Database
from ..engine.session import Session, StorageError


def back_up(database: Database, target: Path) -> None:
    """The target appears whole or not at all."""
    with TemporaryDirectory(dir=target.parent, prefix=".backup-") as folder:
        draft = Path(folder, "draft")
        draft.touch(mode=0o600)
        with database.session() as session:
            # SQLite's stepped backup starts again at every write, and so may never end.
            session.execute(text("VACUUM INTO :file"), {"file": str(draft)})
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)


def move_database(source: Database, target: Database, progress: Callable[[str, int], None]) -> None:
    """In one transaction, into a migrated database that holds nothing. The source is only read."""
    with source.session() as old:
        _lock_exclusively(old)
        with target.session() as new:
            new.command("BEGIN")
            _check_unused(new)
            new.execute(tables.head.delete())
            for table in tables.metadata.sorted_tables:
                progress(table.name, _copy(old, new, table))
            new.command("COMMIT")
            new.command("ANALYZE")


def _lock_exclusively(source: Session) -> None:
    """In this mode SQLite needs the file to itself, so a server that has it open is noticed."""
    source.command("PRAGMA busy_timeout=0")
    source.command("PRAGMA locking_mode=EXCLUSIVE").fetchall()
    try:
        source.command("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        raise StorageError(
            "it is in use. Stop the server first, or what it writes next would be left behind"
        ) from None


def _check_unused(target: Session) -> None:
    for table in (tables.experiments, tables.keys):
        if target.execute(select(table).limit(1)).first():
            raise StorageError(f"the target already holds {table.name}. Give an empty database")
    servers = text(
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() "
        "AND application_name = 'highdraw writer'"
    )
    if target.execute(servers).first():
        raise StorageError("a server is running on the target. Stop it first")


def _copy(source: Session, target: Session, table: Table) -> int:
    columns = ", ".join(f'"{column.name}"' for column in table.c)
    rows = 0
    with target.cursor.copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
        for row in source.execute(select(table)):
            copy.write_row(row)
            rows += 1
    return rows
