"""The documented configuration, in a real nginx."""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from highdraw.lab.server import free_port
from tests.support.api import BROWSER, Api, eventually, ok, refused
from tests.support.docs import blocks
from tests.support.light_client import LightClient

ORIGIN = "https://shop.example"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def proxied(start_server, tmp_path):
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if nginx is None:
        pytest.skip("nginx is not installed")
    server, port = start_server(), free_port()
    certify = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=ads -keyout privkey.pem -out fullchain.pem"
    )
    subprocess.run(["openssl", *certify.split()], cwd=tmp_path, check=True, capture_output=True)
    [site] = blocks("docs/nginx.md", "nginx")
    site = site.replace("127.0.0.1:8000", f"127.0.0.1:{server.port}")
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}").replace(
        "/etc/ssl/highdraw", str(tmp_path)
    )
    uses = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{use}_temp_path {tmp_path / use};" for use in uses)
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ access_log access.log; {folders}\n{site} }}"
    )
    with subprocess.Popen(
        [nginx, "-p", tmp_path, "-e", "error.log", "-c", "nginx.conf"]
    ) as process:
        try:
            eventually(lambda: is_listening(port))
            server.front = f"https://127.0.0.1:{port}"
            yield server
        finally:
            process.kill()


def test_ten_thousand_readers_behind_one_nginx_are_all_counted(proxied):
    proxied.api.create(origins=[ORIGIN])

    def visit(addresses):
        page, body = {"origin": ORIGIN, "user-agent": BROWSER}, {"experiment": "ads"}
        with LightClient(proxied.front) as client:
            return [
                client.call("POST", "/select", body, page | {"x-forwarded-for": at})["unrecorded"]
                for at in addresses
            ]

    # nginx adds its own view of the caller, loopback here, to what a CDN would have sent.
    readers = [f"2001:db8:{i:x}::1" for i in range(10_000)]
    with ThreadPoolExecutor(6) as pool:
        assert set().union(*pool.map(visit, (readers[i::6] for i in range(6)))) == {None}
    assert visit(["203.0.113.7"] * 121)[-2:] == [None, "rate_limit"]
    assert proxied.api.total("impressions") == 10_120


def test_keys_links_large_bodies_and_the_dashboard_pass_through(proxied, tmp_path):
    with Api(proxied.front, proxied.key) as api:
        api.create(arms=[{"name": "a/b", "url": "https://example.com/"}])
        token = api.select()["decision"]
        assert api.get(f"/click/{token}").headers["location"] == "https://example.com/"
        assert ok(api.patch("/experiments/ads/arms/a%2Fb", json={}))["successes"] == 1
        assert (
            ok(api.post("/reward/batch", content=b'{"rewards": []}'.ljust(3 << 20)))["rejected"]
            == 0
        )
        refused(api.post("/select", content=b" " * ((1 << 20) + 1)), 413, "too_large")
    with Api(proxied.front, headers={"origin": proxied.front}) as person:
        signed_in = person.post("/sign-in", data={"key": proxied.key})
        assert (signed_in.status_code, "Secure" in signed_in.headers["set-cookie"]) == (303, True)
    assert token not in (tmp_path / "access.log").read_text()
