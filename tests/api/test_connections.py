"""Clients that send too much, too little or too slowly, to a real server."""

import json
import re
import resource
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from highdraw.lab.server import temporary_server
from tests.support.api import Api, ok, refused
from tests.support.processes import growing_at_most, running_first

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
ORIGIN = "https://shop.example"
KEYLESS = f"POST /select HTTP/1.1\r\nHost: x\r\nOrigin: {ORIGIN}\r\n".encode()
IMPATIENT = """
    import resource
    from highdraw.api import protocol

    protocol.STALL_SECONDS = 2
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 1000))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = running_first(tmp_path_factory.mktemp("first"), IMPATIENT)
    with temporary_server(settings) as server, Api(server.url, server.key) as server.api:
        server.api.create(origins=[ORIGIN], features={"page": "category"})
        server.api.select()
        yield server
        assert "Traceback" not in server.log_file.read_text()


def connect(server, first=b""):
    link = socket.create_connection(("127.0.0.1", server.port), timeout=20)
    link.sendall(first)
    return link


def select_of(name, *headers):
    body = json.dumps({"experiment": name}).encode()
    return KEYLESS + b"".join(headers) + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def is_closed(link):
    with suppress(ConnectionResetError):
        while link.recv(1 << 16):
            pass
    return True


@pytest.mark.parametrize(
    ("start", "filler"),
    [(b"GET /", b"a"), (b"GET / HTTP/1.1\r\nA: ", b"a"), (b"GET / HTTP/1.1\r\n", b"A:b\r\n")],
)
def test_an_endless_head_is_refused(server, start, filler):
    with growing_at_most(server, 10), connect(server, start) as link:
        link.sendall(filler * ((40 << 20) // len(filler)))
        head, body = link.recv(1000).split(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 431") and "64 KiB" in json.loads(body)["detail"]


def test_a_head_may_reach_its_limit_but_not_pass_it(server):
    for size, status in ((65_536, b"200"), (65_537, b"431")):
        head = b"GET /healthz HTTP/1.1\r\nHost: x\r\nA: ".ljust(size - 4, b"a") + b"\r\n\r\n"
        with connect(server, select_of("ads")) as link:
            assert link.recv(1000).endswith(b"}")  # head and body come at once
            link.sendall(head)
            assert link.recv(1000)[9:12] == status
    many = {f"x-{i}": "y" for i in range(200)}
    refused(server.api.get("/healthz", headers=many), 431, "head_too_large", "200 headers")


@pytest.mark.parametrize(
    ("start", "filler"),
    [(b"", HEALTH), (KEYLESS + b"Transfer-Encoding: chunked\r\n\r\n0\r\nA: ", b"a")],
    ids=["pipelined", "trailer"],
)
def test_no_other_part_of_a_request_is_kept_without_end(server, start, filler):
    with (
        growing_at_most(server, 10),
        connect(server, start) as link,
        pytest.raises(ConnectionError),
    ):
        link.sendall(filler * ((40 << 20) // len(filler)))


def test_pipelined_requests_and_answers_with_no_body_are_all_answered(server):
    requests = HEALTH * 20 + b"HEAD /sign-in HTTP/1.1\r\nHost: x\r\n\r\n"
    with connect(server, requests) as link:
        answers = b""
        while answers.count(b"HTTP/1.1 200") < 21:
            answers += link.recv(1 << 16)
    with connect(server, KEYLESS + b"Expect: 100-continue\r\nContent-Length: 9\r\n\r\n") as link:
        assert link.recv(1000).startswith(b"HTTP/1.1 100")


def test_pipelined_selects_each_get_their_own_answer_and_the_last_can_close(server):
    server.api.create(name="other", origins=[ORIGIN])
    names = ["ads", "other", "other", "ads"] * 5
    requests = [select_of(name) + HEALTH * (i % 3 == 0) for i, name in enumerate(names)]
    with connect(server, b"".join(requests) + select_of("ads", b"Connection: close\r\n")) as link:
        answers = link.makefile("rb").read().decode()
    assert re.findall(r'"experiment":"(\w+)"', answers) == [*names, "ads"]
    assert answers.count("connection: close") == 1


def test_a_client_may_leave_with_its_requests_unanswered(server):
    for _ in range(20):
        with connect(server, select_of("ads", b"User-Agent: Mozilla/5.0\r\n") * 300):
            pass
    server.api.select()
    assert "Traceback" not in server.log_file.read_text()


def test_stalled_requests_time_out_but_slow_and_idle_ones_do_not(server):
    body = b'{"experiment": "ads"}'.ljust(16 << 10)
    head = KEYLESS + b"Content-Length: %d\r\n\r\n" % len(body)
    with ExitStack() as stack:
        idle, slow, dripping, *stalled = (
            stack.enter_context(connect(server, first))
            for first in (select_of("ads"), head, head, b"", b"GET /hea", head, HEALTH + b"GET")
        )
        idle.recv(1000)
        for start in range(0, len(body), 1024):
            slow.sendall(body[start : start + 1024])
            with suppress(ConnectionError):
                dripping.sendall(b" ")
            time.sleep(0.2)
        assert slow.recv(1000).startswith(b"HTTP/1.1 200")
        assert all(map(is_closed, [dripping, *stalled]))
        idle.sendall(HEALTH)
        assert idle.recv(1000).startswith(b"HTTP/1.1 200")
    assert "requests do not arrive" in server.log_file.read_text()


def test_the_file_limit_is_raised_and_idle_connections_give_way_near_it(server):
    limits = Path(f"/proc/{server.process.pid}/limits").read_text()
    assert re.search(r"open files +1000 +1000", limits)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (200, 1000))
    with ExitStack() as stack:
        for _ in range(300):  # these have been answered, so no time limit would free them soon
            assert stack.enter_context(connect(server, HEALTH)).recv(1000)
        with Api(server.url, server.key) as api:
            assert api.select()["decision"] and api.report()
    assert "200 open files" in server.log_file.read_text()


@pytest.mark.parametrize(
    ("path", "start", "filler"),
    [
        ("/select/batch", b'{"requests":[', b"[[]],"),
        (
            "/select/batch",
            b'{"requests":[',
            b'{"experiment":"a","context":[%s0]},' % (b"[]," * 900),
        ),
        ("/select/batch", b'{"requests":[', b"{},"),
        ("/select/batch", b'{"x":0,"requests":[', b"0,"),
        ("/select/batch", b"[", b"[[]],"),
        ("/reward/batch", b'{"rewards":[', b"[[]],"),
        ("/experiments", b'{"arms":[', b"[[]],"),
    ],
    ids=range(7),
)
def test_junk_is_refused_before_it_is_parsed(server, path, start, filler):
    body = start + filler * (16_000_000 // len(filler)) + b"0]}"
    with growing_at_most(server, 150):
        assert server.api.post(path, content=body).json()["code"] in (
            "too_large",
            "invalid_request",
        )


def test_a_keyless_body_has_a_small_limit_with_room_for_a_page(server):
    with Api(server.url, headers={"origin": ORIGIN}) as page:
        context = {f"feature-{i}": "v" * 20 for i in range(50 * 64)}
        body = json.dumps({"experiment": "ads", "context": context}).encode()
        ok(page.post("/select", content=body.ljust(128 << 10)))
        refused(page.post("/select", content=body.ljust((128 << 10) + 1)), 413, "too_large", "128")
        refused(page.post("/select", json={"context": [[]] * 5000}), 413, "too_large", "8,192")


def test_an_honest_batch_of_15_mb_is_served_whole(server):
    names = [f'{i} "{{[,\\'.ljust(140, "]") for i in range(10)]
    server.api.create("wide", names)
    requests = [{"experiment": "wide", "exclude": names[:i] + names[i + 1 :]} for i in range(10)]
    with growing_at_most(server, 150):
        results = ok(server.api.post("/select/batch", json={"requests": requests * 1000}))[
            "results"
        ]
    assert [result["arm"] for result in results] == names * 1000
