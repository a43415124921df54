"""Bringing a large database of the first release to the current format."""

import gzip
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from time import perf_counter

from highdraw.lab.server import Server
from highdraw.store.engine.database import Database
from highdraw.store.maintenance.migrate import migrate

from .harness import Bench, show

DUMP = Path(__file__).parents[2] / "tests/store/releases/0001/sqlite.sql.gz"
DECISIONS = 10_000_000

# The decisions of one experiment that lie in merged periods.
ORIGINALS = """
CREATE TEMP TABLE spans AS
SELECT p.* FROM periods p JOIN merged m ON m.experiment = p.experiment AND m.period = p.start
WHERE p.experiment = (SELECT id FROM experiments WHERE name = 'clicks');
CREATE TEMP TABLE originals AS
SELECT d.* FROM decisions d JOIN spans s
ON d.experiment = s.experiment AND d.period BETWEEN s.start AND s.finish ORDER BY d.id;
"""
# Real ids are made from the time, so small ones are free.
MULTIPLY = [
    """CREATE TEMP TABLE copies AS
    WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < :copies)
    SELECT n FROM c""",
    """INSERT INTO decisions
    SELECT experiment, o.rowid * :copies + n, arm, seen, period, at, visitor / n, renewed_at,
        rewarded_at, value, first_value, corrected_at
    FROM originals o CROSS JOIN copies""",
    """UPDATE cells SET impressions = impressions * (:copies + 1), hits = hits * (:copies + 1),
        total = total * (:copies + 1)
    WHERE (experiment, period) IN (SELECT experiment, start FROM spans)""",
    """UPDATE counters SET (impressions, hits) = (
        SELECT sum(impressions), sum(hits) FROM cells c
        WHERE c.experiment = counters.experiment AND c.arm = counters.arm)
    WHERE experiment IN (SELECT experiment FROM spans)""",
]


def _build(file: Path) -> int:
    """Returns the number of decisions."""
    with closing(sqlite3.connect(file)) as database:
        database.executescript("PRAGMA synchronous=OFF; PRAGMA cache_size=-200000")
        database.executescript(gzip.decompress(DUMP.read_bytes()).decode() + ORIGINALS)
        [(originals,)] = database.execute("SELECT count(*) FROM originals")
        with database:
            for statement in MULTIPLY:
                database.execute(statement, {"copies": DECISIONS // originals + 1})
        database.execute("PRAGMA journal_mode=WAL")
        [(decisions,)] = database.execute("SELECT count(*) FROM decisions")
        return int(decisions)


def migration(bench: Bench) -> None:
    server = Server(bench.folder())
    server.data_dir.mkdir()
    file = server.data_dir / "highdraw.db"
    decisions, before = _build(file), file.stat().st_size
    started = perf_counter()
    with closing(Database(f"sqlite:///{file}")) as database:
        migrate(database)
    seconds = perf_counter() - started
    check = [sys.executable, "-m", "highdraw", "check"]
    subprocess.run(check, env=server.environment, check=True, stdout=subprocess.DEVNULL)
    sizes = f"{before / 1e6:.0f} MB before, {file.stat().st_size / 1e6:.0f} MB after"
    show(f"migration from format 0001, {decisions:,} decisions", f"{seconds:.1f} s", sizes)
