"""Running `highdraw` commands, and steady traffic to run them under."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event

import httpx
from click.testing import CliRunner

from highdraw.cli import main

from .api import Api


def run(settings, *arguments):
    """In this process, with the storage that `settings` names."""
    names = {
        "HIGHDRAW_DATA_DIR": str(settings.data_dir),
        "HIGHDRAW_DATABASE_URL": settings.database_url,
    }
    return CliRunner().invoke(main, list(map(str, arguments)), env=names, catch_exceptions=False)


def run_beside(server, *arguments):
    """In a process of its own, with the server's environment."""
    command = [sys.executable, "-m", "highdraw", *map(str, arguments)]
    return subprocess.run(
        command, env=server.environment, capture_output=True, text=True, timeout=60
    )


def assert_adds_up(settings):
    result = run(settings, "check")
    assert (result.exit_code, result.output) == (0, "The counters equal the log.\n")


@dataclass
class Traffic:
    """What the server has acknowledged."""

    decisions: list = field(default_factory=list)
    rewarded: list = field(default_factory=list)


@contextmanager
def traffic(server, seen=None, clients=6):
    """Selects from `ads`, rewarding every other, until the block ends or the server does."""
    seen, done = seen or Traffic(), Event()

    def visit():
        with Api(server.url, server.key) as api, suppress(httpx.TransportError):
            for turn in range(20_000):
                if done.is_set():
                    return
                if decision := api.select()["decision"]:
                    seen.decisions.append(decision)
                    if turn % 2 and api.try_reward(decision=decision).is_success:
                        seen.rewarded.append(decision)

    with ThreadPoolExecutor(clients) as pool:
        visitors = [pool.submit(visit) for _ in range(clients)]
        try:
            yield seen
        finally:
            done.set()
        for visitor in visitors:
            visitor.result()
