"""Bringing a database's schema up to date, safely beside other servers that are starting."""

import logging
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy import func, inspect, select

from ..engine.database import Database
from ..engine.session import Session, StorageError
from ..tables import head

log = logging.getLogger("highdraw")
MIGRATION_LOCK = int.from_bytes(b"highdraw")


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "highdraw.migrations:.")
    return config


def is_current(session: Session) -> bool:
    versions = [
        script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()
    ]
    [found, *_] = MigrationContext.configure(session.connection).get_current_heads() or [None]
    if found is not None and not inspect(session.connection).has_table(head.name):
        raise StorageError(
            "it holds another application's table alembic_version. Give Highdraw a database of "
            "its own"
        )
    if found is not None and found not in versions:
        raise StorageError(
            f"it was written by a newer release (format {found}; this one reads up to "
            f"{versions[0]}): upgrade Highdraw"
        )
    return found == versions[0]


def migrate(database: Database) -> None:
    one_at_a_time: AbstractContextManager[Any] = nullcontext()
    if database.file:
        # SQLite does not wait for its own lock when it switches to WAL.
        one_at_a_time = FileLock(f"{database.file}.lock", mode=0o600)
    with one_at_a_time:
        if database.file and not database.file.exists():
            database.file.touch(mode=0o600)
        with database.session() as session:
            if session.sqlite:
                session.command("PRAGMA journal_mode=WAL").fetchall()
            if not is_current(session):
                _upgrade(session, database.name)


def _upgrade(session: Session, name: str) -> None:
    session.command("BEGIN IMMEDIATE" if session.sqlite else "BEGIN")
    if not session.sqlite:
        session.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
    if is_current(session):
        return
    config = _config()
    config.attributes["connection"] = session.connection
    command.upgrade(config, "head")
    session.command("COMMIT")
    log.info("Migrated %s to the current format", name)
