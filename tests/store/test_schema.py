import importlib
import pkgutil
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from highdraw import store
from highdraw.store.engine.database import Database
from highdraw.store.engine.statements import Statement
from highdraw.store.tables import metadata


@pytest.fixture
def session(worker):
    with closing(Database(worker.settings.database)) as database, database.session() as session:
        yield session


@pytest.mark.both_databases
def test_the_migrations_build_the_declared_schema(session):
    assert compare_metadata(MigrationContext.configure(session.connection), metadata) == []


def test_sqlite_syncs_every_commit(session):
    settings = [
        session.command(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")
    ]
    assert settings == ["wal", 2]


def test_no_lookup_scans_the_log(session):
    steps = []
    for module in pkgutil.walk_packages(store.__path__, "highdraw.store."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, Statement) and "json_each" in (sql := value.sql(session.dialect)):
                steps += [
                    row[3] for row in session.cursor.execute(f"EXPLAIN QUERY PLAN {sql}", ["[]"])
                ]
    on_the_log = [
        s for s in steps if any(f" {t}" in s for t in ("decisions", "events", "observations"))
    ]
    assert len(on_the_log) >= 6
    assert [step for step in on_the_log if "experiment=? AND" not in step] == []
