"""A private PostgreSQL cluster, which tests may stop and freeze."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from highdraw.lab.server import free_port


def programs():
    """The folder that holds PostgreSQL's server programs, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).resolve().parent


class Postgres:
    password = "correct-horse"

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="highdraw-postgres-"))
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        (self.folder / "password").write_text(self.password)
        login = ["--username=highdraw", "--auth=password", "--pwfile=password"]
        self._run("initdb", "--pgdata=data", "--no-sync", "--encoding=UTF8", "--no-locale", *login)
        self.start()

    def _run(self, program, *arguments):
        command = [programs() / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync=off"
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")

    def freeze(self):
        with psycopg.connect(self.url("postgres")) as connection:
            query = "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
            backends = [pid for (pid,) in connection.execute(query)]
        main = int((self.folder / "data/postmaster.pid").read_text().split()[0])
        self._frozen = [main, *backends]
        for pid in self._frozen:
            os.kill(pid, signal.SIGSTOP)

    def thaw(self):
        for pid in reversed(self._frozen):
            os.kill(pid, signal.SIGCONT)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database):
        return f"postgresql://highdraw:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self, copy_of=None):
        """Takes and returns URLs."""
        name, template = f"test_{secrets.token_hex(4)}", _name(copy_of or "template1")
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {_name(url)} WITH (FORCE)")

    def _execute(self, sql):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(sql)


def _name(url):
    return url.rpartition("/")[2]
