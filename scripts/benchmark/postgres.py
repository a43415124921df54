"""PostgreSQL beside SQLite, and what a decision costs the database itself."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import make_url

from highdraw.lab.server import free_port

from .harness import Bench, Load, show


def postgres(bench: Bench) -> None:
    if bench.postgres is None:
        show("PostgreSQL", "skipped", "give --postgres the URL of an empty database")
        return
    sqlite, shared = bench.highdraw(), bench.highdraw(HIGHDRAW_DATABASE_URL=bench.postgres)
    for target in (sqlite, shared):
        target.create("ads")
        target.warm("ads")
    results = bench.alternate(
        {
            "select on SQLite": bench.selects(sqlite),
            "select on PostgreSQL": bench.selects(shared),
            "reward on SQLite": bench.rewards(sqlite),
            "reward on PostgreSQL": bench.rewards(shared),
        }
    )
    for call in ("select", "reward"):
        results.show(f"{call} on PostgreSQL", f"{call} on SQLite")
    with psycopg.connect(bench.postgres, autocommit=True) as connection:
        for connections in (1, 64, 512):
            _show_cost(connection, connections, bench.selects(shared, connections=connections))
        size = _value(connection, "pg_total_relation_size('decisions') / count(*) FROM decisions")
        show("bytes per decision, PostgreSQL, with rewards", f"{size}")


def distant(bench: Bench) -> None:
    """Two workers, with a millisecond added to each round trip. Each version gets a schema."""
    if bench.postgres is None:
        show("PostgreSQL at a distance", "skipped", "give --postgres the URL of an empty database")
        return
    url, port = make_url(bench.postgres), free_port()
    relay = [sys.executable, "-m", "benchmark.distance", port, url.host, url.port or 5432]
    bench.callback(bench.enter_context(subprocess.Popen(list(map(str, relay)))).kill)
    admin = bench.enter_context(psycopg.connect(bench.postgres, autocommit=True))
    cases = {}
    for place, (version, program) in enumerate(bench.programs().items()):
        admin.execute(f"CREATE SCHEMA {(schema := f'distant_{place}')}")
        bench.callback(admin.execute, f"DROP SCHEMA {schema} CASCADE")
        far = url.set(host="127.0.0.1", port=port, query={"options": f"-csearch_path={schema}"})
        target = bench.highdraw(
            program, ["--workers=2"], HIGHDRAW_DATABASE_URL=far.render_as_string(False)
        )
        target.create("ads")
        target.warm("ads")
        for connections in (64, 512):
            case = f"distant select, {connections} connections{version}"
            cases[case] = bench.selects(target, connections=connections)
    results = bench.alternate(dict(sorted(cases.items())))
    results.show_against_release()
    for case in cases:
        show(case, f"{results.of(case):,.0f}", "a second")


def _value(connection: psycopg.Connection, what: str) -> Any:
    return connection.execute(f"SELECT {what}").fetchall()[0][0]


def _show_cost(connection: psycopg.Connection, connections: int, run: Callable[[], Load]) -> None:
    writer = _value(
        connection, "pid FROM pg_stat_activity WHERE application_name = 'highdraw writer'"
    )

    def spent() -> tuple[float, float]:
        ticks = Path(f"/proc/{writer}/stat").read_text().split()[13:15]
        log = _value(connection, "pg_current_wal_lsn() - '0/0'")
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), float(log)

    before, load, after = spent(), run(), spent()
    seconds, log = ((new - old) / load.answered for old, new in zip(before, after, strict=True))
    detail = f"and {log:,.0f} bytes of WAL, at {load.rate:,.0f} a second"
    show(
        f"PostgreSQL's CPU per decision, {connections} connections",
        f"{seconds * 1e6:.0f} µs",
        detail,
    )
