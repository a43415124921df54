"""PostgreSQL as hosts offer it: behind a pooler, with odd settings, and dropping idle clients."""

import os
import shutil
import subprocess

import psycopg
import pytest

from highdraw.lab.server import free_port
from tests.support.api import eventually, ok
from tests.support.commands import assert_nothing_lost, count_rows, traffic, wait_for_more

SETTINGS = "SELECT name, setting FROM pg_settings WHERE name <> 'application_name'"


@pytest.fixture
def database():
    return "postgres"


def set_default(url, setting):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {setting}")


def answers(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


@pytest.fixture
def pooled_url(postgres, database_url):
    """PgBouncer in transaction mode, which gives each transaction the next of two connections."""
    pgbouncer = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if pgbouncer is None:
        pytest.skip("PgBouncer is not installed")
    port, folder = free_port(), postgres.folder
    (folder / "users").write_text(f'"highdraw" "{postgres.password}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
        f"listen_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\nauth_file=users\n"
        "pool_mode=transaction\ndefault_pool_size=2\nserver_round_robin=1\n"
    )
    url = database_url.replace(f":{postgres.port}/", f":{port}/")
    command = [pgbouncer, "--quiet", "pgbouncer.ini"]
    with subprocess.Popen(command, cwd=folder, user=postgres.user) as process:
        try:
            eventually(lambda: answers(url))
            yield url
        finally:
            process.kill()


def test_a_transaction_pooler_loses_no_write_and_gains_no_setting(
    start_server, database_url, pooled_url
):
    with psycopg.connect(database_url) as direct:
        untouched = direct.execute(SETTINGS).fetchall()
    server = start_server(HIGHDRAW_DATABASE_URL=pooled_url)
    server.api.create()
    with traffic(server, clients=3) as seen:
        wait_for_more(seen, 100)
        for _ in range(8):  # often enough for the driver to want to prepare it
            assert server.api.report()["unrecorded"]["storage"] == 0
    assert_nothing_lost(server, seen, in_doubt=0)
    with psycopg.connect(pooled_url, prepare_threshold=None) as other:
        for _ in range(4):
            assert other.execute(SETTINGS).fetchall() == untouched
            assert other.execute("SELECT FROM pg_prepared_statements").fetchall() == []
            other.commit()
    assert "ERROR" not in server.log_file.read_text()


@pytest.mark.parametrize("route", ["database_url", "pooled_url"])
def test_amounts_stay_exact_where_the_host_rounds_floats(
    start_worker, database_url, request, route
):
    set_default(database_url, "extra_float_digits = 0")
    api, amount = start_worker(database_url=request.getfixturevalue(route)).api, 0.1 + 0.2
    api.create(reward={"kind": "gaussian"})
    choice = api.select()
    assert [api.reward(choice, value=amount) for _ in range(2)] == ["counted", "duplicate"]
    assert repr(amount) in api.get("/experiments/ads/decisions").text


@pytest.mark.parametrize(
    "form",
    [
        "postgres://{login}@127.0.0.1:{closed},127.0.0.1:{port}/{name}?target_session_attrs=primary",
        "postgresql://{login}@{quoted_folder}:{port}/{name}",
        "postgresql+psycopg://{login}@/{name}?host={folder}&port={port}",
    ],
)
def test_libpqs_forms_of_url_work(start_worker, postgres, database_url, form):
    url = form.format(
        login=f"highdraw:{postgres.password}",
        closed=free_port(),
        port=postgres.port,
        name=database_url.rpartition("/")[2],
        folder=postgres.folder,
        quoted_folder=str(postgres.folder).replace("/", "%2F"),
    )
    start_worker(database_url=url).api.create()


def test_connections_that_the_host_drops_are_replaced_unnoticed(api, database_url, caplog):
    api.create()
    with psycopg.connect(database_url, autocommit=True) as host:
        for _ in range(3):
            assert api.reward(api.select()) == "counted"
            ok(api.get("/experiments/ads/report"))
            host.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
    assert "Storage is failing" not in caplog.text


def test_the_commits_of_workers_long_gone_are_forgotten(worker, clock):
    for day in range(3):
        worker.api.create(f"day-{day}")
        clock.skip(days=2)
        worker.restart()
    assert count_rows(worker.settings, "commits") == 1
