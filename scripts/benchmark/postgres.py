"""PostgreSQL beside SQLite, and what a decision costs the database itself."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg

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
