"""A server that cannot start says why in one line."""

import socket
import sqlite3
import subprocess
import sys

import pytest
from click.testing import CliRunner

from highdraw.cli import main
from highdraw.lab.server import Server
from highdraw.service.runtime.lifetime import prepare
from highdraw.settings import Settings, SettingsError
from highdraw.store.engine import postgres as postgres_module
from highdraw.store.engine.session import StorageError
from tests.support.commands import execute, run


def complaint(folder, port=None, **settings):
    server = Server(folder, settings, port=port)
    done = subprocess.run(
        server.command, env=server.environment, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("RETENTION_DAYS", "soon", "HIGHDRAW_RETENTION_DAYS"),
        ("TRUSTED_PROXIES", "10.0.0.0/8, nginx", "nginx"),
        ("DATABASE_URL", "mysql://me:hunter2@127.0.0.1/ads", "postgresql://"),
        ("DATABASE_URL", "sqlite://", "must name a file"),
    ],
)
def test_a_bad_setting(tmp_path, name, value, words):
    line = complaint(tmp_path, **{f"HIGHDRAW_{name}": value})
    assert words in line and "hunter2" not in line


def test_revoked_keys_that_cannot_be_read(tmp_path):
    (tmp_path / "revoked-keys").touch()
    with pytest.raises(SettingsError, match=r"Cannot read .*revoked-keys: Not a directory"):
        prepare(Settings(data_dir=tmp_path, database_url=None))


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in complaint(tmp_path, taken.getsockname()[1])


def test_a_wrong_password(tmp_path, postgres):
    url = postgres.url("postgres").replace(postgres.password, "hunter2")
    line = complaint(tmp_path, HIGHDRAW_DATABASE_URL=url)
    assert "password authentication failed" in line and "hunter2" not in line


def test_a_missing_driver(monkeypatch):
    monkeypatch.setattr(postgres_module, "find_spec", lambda name: None)
    result = CliRunner().invoke(
        main, "check", env={"HIGHDRAW_DATABASE_URL": "postgresql://me:hunter2@/x"}
    )
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert "highdraw[postgres]" in result.output and "hunter2" not in result.output


@pytest.mark.both_databases
def test_a_database_from_a_newer_release(worker, tmp_path, database_url):
    execute(worker.settings, "UPDATE alembic_version SET version_num = '9999'")
    assert "newer release" in complaint(tmp_path, HIGHDRAW_DATABASE_URL=database_url or "")


def test_a_data_folder_may_have_any_name(start_worker, tmp_path):
    folder = tmp_path / "my data?#%41 春"
    start_worker(data_dir=folder).api.create()
    assert (folder / "highdraw.db").exists()


def test_help_loads_no_large_library():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import highdraw.cli, sys; print(*sys.modules)"]
    )
    assert not {b"numpy", b"pydantic", b"httpx", b"rich", b"sqlalchemy"} & set(loaded.split())


@pytest.mark.both_databases
@pytest.mark.parametrize("version", ["3f2a9c1d7e4b", "0001"])
def test_a_database_of_another_application(tmp_path, database_url, version):
    settings = Settings(data_dir=tmp_path, database_url=database_url)
    execute(settings, f"CREATE TABLE alembic_version AS SELECT '{version}' AS version_num")
    with pytest.raises(StorageError, match="another application"):
        prepare(settings)


def test_an_sqlite_that_is_too_old(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    assert "needs 3.34 or later" in run(Settings(data_dir=tmp_path), "check").output
