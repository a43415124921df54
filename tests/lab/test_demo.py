"""`highdraw demo`, as a process of its own."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from click.testing import CliRunner

from highdraw.cli.demo import demo
from highdraw.lab.server import free_port
from tests.support.api import Api, eventually
from tests.support.browser import be_patient

COMMAND = [sys.executable, "-c", "from highdraw.cli.demo import demo; demo()"]


@pytest.fixture
def start_demo(tmp_path):
    """Its browser is a script that notes the addresses in the file `opened`."""
    browser, scratch = tmp_path / "browser", tmp_path / "scratch"
    browser.write_text(f'#!/bin/sh\necho "$1" >> "{tmp_path}/opened"\n')
    browser.chmod(0o700)
    scratch.mkdir()
    environment = os.environ | {"BROWSER": str(browser), "TMPDIR": str(scratch)}
    with ExitStack() as stack:

        def start(*arguments):
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            process = stack.enter_context(
                subprocess.Popen([*COMMAND, *arguments], env=environment, cwd=scratch, **output)
            )
            stack.callback(process.terminate)
            printed = "".join(process.stdout.readline() for _ in range(5))
            entrance, page, docs = re.findall(r"http://\S+", printed)
            key = Path(re.search(r" in (/.*)", printed)[1]).read_text().strip()
            assert key not in printed
            service = docs.removesuffix("/docs")
            api = stack.enter_context(Api(service, key))
            return SimpleNamespace(
                process=process, entrance=entrance, page=page, service=service, api=api
            )

        yield start


def test_a_newcomer_is_signed_in_clicks_and_sees_the_traffic_move(start_demo, tab, tmp_path):
    port = free_port()
    running = start_demo("--no-open", f"--port={port}")
    hosts = set()
    tab.page.on("request", lambda request: hosts.add(httpx.URL(request.url).host))
    be_patient(tab.page)
    tab.open(running.page)
    assert tab.page.locator("[data-highdraw-state=filled] img").count() == 3
    clicked = []
    for _ in range(2):
        others = ", ".join(f"[data-highdraw-arm={name}]" for name in ["boat", "kite", *clicked])
        while not (ads := tab.page.locator(f"[data-highdraw-arm]:not({others})")).count():
            tab.open(f"{running.page}?again")
        clicked.append(name := ads.first.get_attribute("data-highdraw-arm"))
        ads.first.click()
        tab.page.get_by_text(f"You chose “{name}”").wait_for()
        tab.open(f"{running.page}?elsewhere")
    for _ in range(3):  # to the page that the first click led to
        tab.page.go_back()
    assert f"You chose “{name}”" in httpx.get(running.page, trust_env=False).text
    assert "/reward" in tab.paths()
    shares = [tab.page.locator(f"#{cell}.share") for cell in (f"{name} .desktop", "kite .phone")]
    eventually(lambda: all(int(each.text_content().rstrip("%") or 0) > 50 for each in shares), 40)

    with tab.page.expect_popup() as opened:
        tab.page.get_by_role("link", name="Open the dashboard").click()
    opened.value.wait_for_url(f"http://127.0.0.1:{port}/dashboard/experiments/ads")
    assert name in opened.value.text_content("body")
    report = running.api.report()
    assert report["lift"] and any(arm["metrics"]["order"]["mean"] for arm in report["arms"])
    assert hosts == {"127.0.0.1"}
    other_name = httpx.get(running.entrance, headers={"Host": "other.test"}, trust_env=False)
    assert other_name.headers["location"] == running.entrance
    assert "set-cookie" not in other_name.headers
    assert not (tmp_path / "opened").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_opens_a_browser_outlasts_edits_and_leaves_nothing_behind(start_demo, tmp_path, number):
    running = start_demo()
    opened = tmp_path / "opened"
    eventually(lambda: opened.exists() and len(opened.read_text().split()) == 2)
    assert opened.read_text().split() == [running.page, running.entrance]
    eventually(lambda: running.api.total("successes"))
    assert running.api.delete("/experiments/ads").is_success
    running.api.create("ads", ["mine"])
    eventually(lambda: running.api.total("impressions"))

    running.process.send_signal(number)
    assert running.process.communicate(timeout=30)[0] == ""
    assert running.process.returncode == 0
    assert list((tmp_path / "scratch").iterdir()) == []
    for url in (running.page, running.service):
        with pytest.raises(httpx.ConnectError):
            httpx.get(url, trust_env=False)


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(demo, ["--no-open", f"--port={taken.getsockname()[1]}"])
    assert result.exit_code == 1
    assert "Choose another --port" in result.output
