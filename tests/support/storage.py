"""Getting in the way of a server's SQLite file."""

import sqlite3
from contextlib import closing, contextmanager


def connect(data_dir):
    return closing(sqlite3.connect(data_dir / "highdraw.db", isolation_level=None, timeout=30))


@contextmanager
def held_lock(server):
    with connect(server.data_dir) as other:
        other.execute("BEGIN IMMEDIATE")
        yield
