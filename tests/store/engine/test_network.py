"""Connections to PostgreSQL that go silent, slow down, or break at the worst moment."""

import select
import socket
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread

import pytest

from highdraw.store.engine import postgres as postgres_module
from tests.support.api import eventually
from tests.support.commands import traffic


class Relay(ThreadingTCPServer):
    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), Connection)
        self.port, self.generation, self.delay, self.cut, self.closing = port, 0, 0, None, False
        self.waking = 0


class Connection(BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        generation, waking, relay.waking = relay.generation, relay.waking, 0
        time.sleep(waking)
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.port)) as database:
            while not relay.closing:
                for source in select.select([client, database], [], [], 0.05)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if generation != relay.generation:
                        continue
                    if relay.cut and source is client and b"INSERT INTO decisions" in data:
                        self.armed = True
                    if getattr(self, "armed", False) and source is client and b"COMMIT" in data:
                        if relay.cut == "after":
                            database.sendall(data)
                            database.recv(1 << 16)  # its answer, which goes no further
                        relay.cut = None
                        return
                    time.sleep(relay.delay)
                    (database if source is client else client).sendall(data)


@pytest.fixture
def relay(postgres):
    with Relay(postgres.port) as relay:
        Thread(target=relay.serve_forever, args=[0.01]).start()
        yield relay
        relay.closing = True
        relay.shutdown()


@pytest.fixture
def database_url(postgres, relay):
    return postgres.new_database().replace(str(postgres.port), str(relay.server_address[1]))


def test_recording_resumes_when_old_connections_go_silent(worker, api, relay):
    api.create()
    api.select()
    api.report()
    relay.generation += 1
    assert api.select()["unrecorded"] == "storage"
    eventually(lambda: api.select()["decision"], seconds=30)
    assert api.report()["unrecorded"]["storage"] > 0


@pytest.mark.parametrize(("cut", "status", "stored"), [("before", 503, 0), ("after", 200, 30)])
def test_a_commit_whose_answer_is_lost_is_reported_as_it_ended(
    worker, api, relay, cut, status, stored
):
    api.create()
    relay.cut = cut
    response = api.post("/select/batch", json={"requests": [{"experiment": "ads"}] * 30})
    assert (relay.cut, response.status_code) == (None, status)
    assert "127.0.0.1" not in response.text
    worker.restart()
    assert api.total("impressions") == stored


def test_selects_that_give_up_do_not_starve_other_writes_on_a_slow_database(start_server, relay):
    server = start_server()
    server.api.create(policy="thompson")
    choice = server.api.select()
    relay.delay = 0.06
    with traffic(server, clients=4):
        eventually(lambda: server.api.select()["unrecorded"])
        eventually(lambda: server.api.try_reward(choice).is_success, seconds=30)


def test_the_urls_connect_timeout_wins(start_worker, database_url, relay, monkeypatch):
    monkeypatch.setattr(postgres_module, "CONNECT_SECONDS", 2)  # the least that libpq takes
    relay.waking = 2.5
    start_worker(database_url=f"{database_url}?connect_timeout=30").api.create()
