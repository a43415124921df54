"""Real servers that are killed, stopped and started together."""

import os
import random
import signal
import stat
import subprocess
from itertools import pairwise

import pytest

from highdraw.lab.server import Server
from tests.support.api import Api, eventually, ok
from tests.support.commands import (
    Traffic,
    assert_nothing_lost,
    count_rows,
    settings_of,
    traffic,
    wait_for_more,
)
from tests.support.processes import SLOW_DISK, running_first, workers_of

CLIENTS = 6


@pytest.mark.parametrize(
    ("database", "workers", "kills"), [("sqlite", 1, 6), ("sqlite", 2, 3), ("postgres", 2, 2)]
)
def test_all_that_was_acknowledged_survives_kill_9(start_server, workers, kills):
    server, seen, rng = start_server(f"--workers={workers}"), Traffic(), random.Random(0)
    server.api.create()
    for _ in range(kills):
        with traffic(server, seen, CLIENTS):
            wait_for_more(seen, rng.randrange(50, 300))
            server.kill()
        server.start()
    assert_nothing_lost(server, seen, in_doubt=kills * CLIENTS)


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_answers_what_it_has_begun_and_exits(start_server, workers):
    server = start_server(f"--workers={workers}")
    server.api.create()
    with traffic(server) as seen:
        wait_for_more(seen, 200)
        server.process.terminate()
        assert server.process.wait(timeout=20) == 0
    assert "Stopped" in server.log_file.read_text()
    assert "Traceback" not in server.log_file.read_text()
    server.start()
    assert_nothing_lost(server, seen, in_doubt=0)


@pytest.mark.both_databases
def test_servers_that_start_together_set_up_once_and_work_as_one(tmp_path, database_url, request):
    servers = [Server(tmp_path, {"HIGHDRAW_DATABASE_URL": database_url or ""}) for _ in range(3)]
    for server in servers:
        server.launch()
        request.addfinalizer(server.kill)
    for server in servers:
        server.wait_until_up()
    log = "".join(server.log_file.read_text() for server in servers)
    assert (log.count("Migrated"), log.count("new admin key")) == (1, 1)
    assert stat.S_IMODE(servers[0].data_dir.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in servers[0].data_dir.iterdir()} == {0o600}

    one, two, three = apis = [Api(server.url, server.key) for server in servers]
    for api in apis:
        request.addfinalizer(api.close)
    one.create(arms=list("abcdefghij"), policy="uniform", seed=1)
    batches = [api.select_many(30) for api in apis]
    assert len({tuple(choice["arm"] for choice in batch) for batch in batches}) == 3
    assert three.reward(batches[1][0]) == "counted"
    ok(two.patch("/experiments/ads/arms/a", json={"state": "paused"}))

    def view(api):
        return api.total("impressions"), api.total("successes"), api.arms()["a"]["state"]

    eventually(lambda: [view(api) for api in apis] == [(90, 1, "paused")] * 3, seconds=1)


@pytest.mark.parametrize("policy", ["thompson", "uniform"])
def test_a_sequential_stream_goes_on_after_a_kill(start_server, policy):
    server = start_server()

    def play(name, rounds):
        choices = []
        for _ in range(rounds):
            choices.append(server.api.select(name))
            if choices[-1]["arm"] in "ab":
                server.api.reward(choices[-1])
        return [choice["arm"] for choice in choices]

    for name in ("whole", "broken"):
        server.api.create(name, list("abcdef"), policy=policy, stream="sequential", seed=111)
    whole, first_half = play("whole", 60), play("broken", 30)
    server.kill()
    server.start()
    assert first_half + play("broken", 30) == whole


def test_a_start_prints_a_working_curl_line_and_the_log_holds_no_secret(start_server):
    server = start_server()
    server.api.create()
    choice = server.api.select(visitor="ann@example.com")
    server.api.get(f"/click/{choice['decision']}")
    log = server.log_file.read_text()
    [curl] = [line for line in log.splitlines() if line.strip().startswith("curl")]
    assert b'"name":"ads"' in subprocess.check_output(["sh", "-c", f"{curl} -s --noproxy '*'"])
    assert "Started on" in log
    for secret in (server.key, choice["decision"], "ann@example.com"):
        assert secret not in log
    assert count_rows(settings_of(server), "decisions") == 1
    for file in server.data_dir.iterdir():
        assert b"ann@example.com" not in file.read_bytes()


@pytest.mark.parametrize("database", ["postgres"])
def test_a_worker_that_cannot_be_replaced_takes_no_other_with_it(worker, start_server, postgres):
    worker.api.create()  # beforehand, so that both know it from their start
    worker.stop()
    server = start_server("--workers=2")

    def logged(words):
        return server.log_file.read_text().count(words)

    eventually(lambda: logged("Started on") == 2)
    eventually(lambda: server.api.select()["decision"])
    with postgres.stopped():
        os.kill(workers_of(server)[0], signal.SIGKILL)
        eventually(lambda: logged("cannot start"), seconds=60)
        eventually(lambda: len(workers_of(server)) == 1)
        with Api(server.url, server.key) as api:
            assert api.select()["unrecorded"] == "storage"
    eventually(lambda: logged("Started on") == 3, seconds=60)
    with postgres.stopped():
        for pid in workers_of(server):
            os.kill(pid, signal.SIGKILL)
        assert server.process.wait(timeout=60) == 1
    assert logged("No worker could start") == 1 and not logged("Traceback")


def test_a_writer_that_fails_ends_the_server_with_an_error(start_server, tmp_path):
    fault = """
        from highdraw.store.engine.connection import Connection

        Connection.bound_wal = None
    """
    server = start_server(**running_first(tmp_path, fault))
    server.api.create()
    assert server.process.wait(timeout=30) == 1


def test_no_commit_falls_within_the_checkpoint_of_another_process(start_server, tmp_path):
    """SQLite checkpoints at the end of a commit, when its own lock is already free."""
    servers = [start_server(**running_first(tmp_path, SLOW_DISK)) for _ in range(2)]
    servers[0].api.create()
    (tmp_path / "delay").write_text("0.01")
    with traffic(servers[0], clients=1) as one, traffic(servers[1], clients=1) as two:
        wait_for_more(one, 20)
        wait_for_more(two, 20)
    noted = (tmp_path / "commits").read_text().splitlines()
    commits = sorted(tuple(map(float, line.split())) for line in noted)
    assert len({process for *_, process in commits}) == 2
    assert all(earlier[1] < later[0] for earlier, later in pairwise(commits))
