"""Fixtures. A test marked `both_databases` runs on PostgreSQL as well as on SQLite."""

# ruff: noqa: E402
import gc
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import machine

machine.tune()

from highdraw.lab.server import Server
from highdraw.service.runtime.lifetime import prepare
from highdraw.settings import Settings
from tests.support import postgres as postgres_support
from tests.support.api import Api, Clock, Worker
from tests.support.repeatable import make_repeatable

pytest_plugins = ["tests.support.browser_fixtures"]


def pytest_configure(config):
    config.addinivalue_line("markers", "both_databases: run on SQLite and on PostgreSQL")


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait."""
    return (yield) + 1


def pytest_collection_finish():
    gc.freeze()  # the modules, which every full collection would walk again


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases"):
        metafunc.parametrize("database", ["sqlite", "postgres"])


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("HIGHDRAW_") and name != "HIGHDRAW_TEST_DATA":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def test_data():
    if "HIGHDRAW_TEST_DATA" not in os.environ:
        pytest.skip("HIGHDRAW_TEST_DATA does not name the folder of public data files")
    return Path(os.environ["HIGHDRAW_TEST_DATA"])


@pytest.fixture(scope="session")
def postgres():
    if not postgres_support.programs():
        pytest.skip("PostgreSQL's server programs (initdb, pg_ctl) are not installed")
    cluster = postgres_support.Postgres()
    yield cluster
    cluster.remove()


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migrated") / "data"
    prepare(Settings(data_dir=folder, database_url=None, admin_key=None))
    return folder


@pytest.fixture(scope="session")
def migrated_postgres(postgres, tmp_path_factory):
    url = postgres.new_database()
    prepare(Settings(data_dir=tmp_path_factory.mktemp("migrated"), database_url=url))
    return url


@pytest.fixture
def already_migrated():
    """Makes the test's database a copy of a migrated one. Without this it starts empty."""


@pytest.fixture
def database_url(request, database, tmp_path):
    """None stands for the SQLite file in the data folder."""
    copied = "already_migrated" in request.fixturenames
    migrated = request.getfixturevalue(f"migrated_{database}") if copied else None
    if database == "postgres":
        postgres = request.getfixturevalue("postgres")
        yield (url := postgres.new_database(migrated))
        postgres.drop_database(url)
    else:
        if migrated:
            shutil.copytree(migrated, tmp_path / "data", ignore=shutil.ignore_patterns("admin.*"))
        yield None


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def repeatable(monkeypatch, clock):
    """For `usefixtures`, in tests that judge what a seeded experiment learns from its own draws."""
    make_repeatable(monkeypatch, clock)


@pytest.fixture
def start_worker(tmp_path, database_url, clock):
    """Starts workers in this process, all on one database. Takes fields of `Settings`."""
    with ExitStack() as stack:

        def start(**fields):
            fields = {"data_dir": tmp_path / "data", "database_url": database_url, **fields}
            worker = Worker(Settings(**fields), clock)
            stack.callback(worker.stop)
            return worker

        yield start


@pytest.fixture
def worker(start_worker, already_migrated):
    return start_worker()


@pytest.fixture
def api(worker):
    """A client with the admin key."""
    return worker.api


@pytest.fixture
def start_server(tmp_path, database_url):
    """Starts `highdraw serve` processes on that same database. Takes its arguments, and settings
    by their variables' names. The server's `api` is a client with the admin key."""
    with ExitStack() as stack:

        def start(*arguments, **settings):
            if database_url:
                settings.setdefault("HIGHDRAW_DATABASE_URL", database_url)
            server = Server(tmp_path, settings, arguments)
            server.launch()
            stack.callback(server.kill)
            server.wait_until_up()
            server.api = stack.enter_context(Api(server.url, server.key))
            return server

        yield start
