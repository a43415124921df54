"""Against a receiver on loopback."""

import json
import logging
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest
from standardwebhooks import Webhook

from highdraw.service.activity import webhook
from highdraw.settings import Settings, SettingsError
from tests.support.api import eventually, ok
from tests.support.commands import count_rows, execute, settings_of
from tests.support.traffic import activity, observe

SECRET = "whsec_" + "c2VjcmV0IGZvciB0aGUgdGVzdHMgYWxvbmU="


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        self.server.calls.append((status, dict(self.headers), body))
        if status is None:
            self.server.closing.wait(60)
        with suppress(ConnectionError):
            self.send_response(status or 500)
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    """Answers with its `status`, or hangs if that is None."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.calls, server.closing = 204, [], Event()
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/unguessable"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def accepted(receiver):
    return [
        Webhook(SECRET).verify(body, head) for status, head, body in receiver.calls if status == 204
    ]


@pytest.mark.both_databases
def test_one_of_two_workers_sends_each_notice_and_nothing_else(start_worker, receiver):
    first, _ = (start_worker(webhook_url=receiver.url, webhook_secret=SECRET) for _ in range(2))
    first.api.create()
    observe(first.api, a=(50, 1000), b=(150, 1000))
    eventually(lambda: receiver.calls)
    ok(first.api.post("/experiments/ads/conclude"))
    eventually(lambda: count_rows(first.settings, "outbox") == 0)
    assert accepted(receiver) == activity(first.api, "winner", "concluded")
    assert accepted(receiver)[1]["text"] == "ads was concluded. Everyone now gets “b”."


def test_a_receiver_that_hangs_is_left_and_its_address_is_never_logged(
    start_worker, receiver, clock, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(webhook, "ANSWER_SECONDS", 0.2)
    receiver.status, api = None, start_worker(webhook_url=receiver.url).api
    api.create(ends_at=clock.text())
    eventually(lambda: "The webhook failed (TimeoutError)" in caplog.text)
    receiver.status = 204
    clock.skip(minutes=1)
    eventually(lambda: "recovered" in caplog.text)
    _, headers, body = receiver.calls[-1]
    assert (json.loads(body)["kind"], "webhook-signature" in headers) == ("concluded", False)
    assert "unguessable" not in caplog.text
    assert str(receiver.server_port) not in caplog.text


def test_nothing_is_lost_to_failures_a_hang_and_a_kill(start_server, receiver):
    settings = {"HIGHDRAW_WEBHOOK_URL": receiver.url, "HIGHDRAW_WEBHOOK_SECRET": SECRET}
    receiver.status, server = 500, start_server("--workers", "2", **settings)
    server.api.create("live")
    server.api.create()
    ok(server.api.post("/experiments/ads/conclude"))
    eventually(lambda: receiver.calls)
    receiver.status = None
    eventually(lambda: receiver.calls[-1][0] is None)
    assert server.api.select("live")["decision"]
    server.kill()
    receiver.status = 204
    # The dead worker's claim would run out by itself, after fifteen seconds.
    execute(settings_of(server), f"UPDATE outbox SET due_at = due_at - {webhook.CLAIM}")
    server.start()
    eventually(lambda: accepted(receiver))
    [item] = activity(server.api, "concluded")
    assert accepted(receiver) == [item]
    assert {headers["webhook-id"] for _, headers, _ in receiver.calls} == {str(item["id"])}


@pytest.mark.parametrize(
    ("name", "value"), [("URL", "chat/private"), ("SECRET", "my private word")]
)
def test_a_wrong_setting_is_named_but_not_shown(monkeypatch, name, value):
    monkeypatch.setenv(f"HIGHDRAW_WEBHOOK_{name}", value)
    with pytest.raises(SettingsError, match=f"HIGHDRAW_WEBHOOK_{name}") as refusal:
        Settings.from_environment()
    assert "private" not in str(refusal.value)
