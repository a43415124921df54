"""Where a dry run writes, so that its later rows meet what its earlier ones would have done."""

from collections.abc import Iterator
from contextlib import contextmanager
from sqlite3 import Error, connect

from sqlalchemy import NullPool, create_engine

from ..engine.session import Session, StorageError
from ..tables import counters, decisions, events, measurements, metadata, observations

# Told nothing, SQLite would scan an experiment's events rather than use their index.
STATISTICS = (
    "ANALYZE sqlite_master",
    "INSERT INTO sqlite_stat1 VALUES ('events', 'events', '1000000 1000000 1'), "
    "('events', 'ix_events_decision', '1000000 1000000 1')",
    "ANALYZE sqlite_master",
)


@contextmanager
def open_dry_run_log() -> Iterator[Session]:
    """An empty log of its own, which SQLite moves to a nameless file if it outgrows its cache."""
    engine = create_engine(
        "sqlite://",
        creator=lambda: connect("", check_same_thread=False),
        poolclass=NullPool,
        isolation_level="AUTOCOMMIT",
    )
    dry_run = Session(engine)
    try:
        dry_run.command("PRAGMA journal_mode=OFF")
        dry_run.command("PRAGMA cache_size=-16000")
        tables = [decisions, events, measurements, observations, counters]
        metadata.create_all(dry_run.connection, tables, checkfirst=False)
        for command in (*STATISTICS, "BEGIN"):
            dry_run.command(command)
        yield dry_run
    except Error as error:
        raise StorageError(str(error)) from None
    finally:
        dry_run.close(broken=True)
