"""Looking into a server's process, and changing the world that it starts in."""

import re
import resource
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

# Each commit takes as many seconds more as the file `delay` says, after SQLite has freed its lock.
SLOW_DISK = """
    import os, pathlib, time
    from highdraw.store.engine.session import Session

    here, command = pathlib.Path(__file__).parent, Session.command

    def slowly(session, sql, *values):
        started, cursor = time.monotonic(), command(session, sql, *values)
        if sql == "COMMIT" and session.wrote and (here / "delay").exists():
            time.sleep(float((here / "delay").read_text() or 0))
            with open(here / "commits", "a") as commits:
                print(started, time.monotonic(), os.getpid(), file=commits)
        if sql.startswith("BEGIN"):
            session.wrote = sql == "BEGIN IMMEDIATE"
        return cursor

    Session.command = slowly
"""


def running_first(folder, code):
    """The settings for `start_server` that make its Python run `code` before Highdraw."""
    (folder / "sitecustomize.py").write_text(dedent(code))
    return {"PYTHONPATH": str(folder)}


def _megabytes(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1000


@contextmanager
def growing_at_most(server, megabytes):
    """The process is also capped, so that a failure cannot take the machine's memory."""
    cap = int((_megabytes(server, "VmData") + 1000) * 1e6)
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, resource.RLIM_INFINITY))
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    before = _megabytes(server, "VmRSS")
    yield
    assert _megabytes(server, "VmHWM") - before < megabytes


def workers_of(server):
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(child) for child in children if _is_worker(child)]


def _is_worker(pid):
    try:
        return b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()
    except FileNotFoundError, ProcessLookupError:  # it has just ended
        return False
