"""Running `highdraw` commands, and steady traffic to run them under."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event

import httpx
from click.testing import CliRunner
from sqlalchemy import text

from highdraw.cli import main
from highdraw.settings import Settings
from highdraw.store.engine.database import Database

from .api import Api, eventually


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


def execute(settings, sql):
    """Goes straight to the database, and returns the first value of the answer, if any."""
    with closing(Database(settings.database)) as database, database.session() as session:
        result = session.execute(text(sql))
        return result.scalar() if result.returns_rows else None


def count_rows(settings, table):
    return execute(settings, f"SELECT count(*) FROM {table}")


def settings_of(server):
    url = server.environment.get("HIGHDRAW_DATABASE_URL")
    return Settings(data_dir=server.data_dir, database_url=url)


def assert_nothing_lost(server, seen, in_doubt):
    """`in_doubt` requests were under way at a crash, and may or may not have been stored."""
    impressions, successes = (server.api.total(field) for field in ("impressions", "successes"))
    assert len(set(seen.decisions)) == len(seen.decisions)
    assert 0 <= impressions - len(seen.decisions) + successes - len(seen.rewarded) <= in_doubt
    again = server.api.reward_many([{"decision": token} for token in seen.rewarded])
    assert again["duplicate"] == len(seen.rewarded) > 0
    assert (
        server.api.reward_many([{"decision": token} for token in seen.decisions])["rejected"] == 0
    )
    assert_adds_up(settings_of(server))


def wait_for_more(seen, count):
    goal = len(seen.decisions) + count
    eventually(lambda: len(seen.decisions) > goal, seconds=60)
