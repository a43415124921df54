"""Servers on loopback, load from wrk, and medians of ratios."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any, NamedTuple

from sqlalchemy import func, select

from highdraw.client import Client
from highdraw.lab.server import Server
from highdraw.store.engine.database import Database
from highdraw.store.tables import counters

BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


class Load(NamedTuple):
    answered: int
    seconds: float
    median: float = 0
    p99: float = 0

    @property
    def rate(self) -> float:
        return self.answered / self.seconds


class Target:
    """A Highdraw server, and what the benchmark asks of it."""

    def __init__(self, server: Server, client: Client) -> None:
        self.server, self.client = server, client
        self.key = client.call("POST", "/keys", json={"name": "bench", "role": "serve"})["key"]

    def create(self, name: str, arms: int = 10, **fields: Any) -> None:
        made = [{"name": f"Ad {i}", "payload": {"text": f"Offer {i}"}} for i in range(arms)]
        self.client.call("POST", "/experiments", json={"name": name, "arms": made, **fields})

    def select(self, requests: list[dict[str, Any]]) -> list[str]:
        """The decisions of any number of selects."""
        tokens: list[str] = []
        for start in range(0, len(requests), 10_000):
            batch = {"requests": requests[start : start + 10_000]}
            results = self.client.call("POST", "/select/batch", json=batch)["results"]
            tokens += [result["decision"] for result in results]
        return tokens

    def warm(self, name: str) -> None:
        """Some traffic, with a click in twenty, so that the policy has something to fit."""
        self.click(self.select([{"experiment": name}] * 20_000)[::20])

    def click(self, tokens: list[str], **fields: Any) -> None:
        clicks = [{"decision": token, **fields} for token in tokens]
        self.client.call("POST", "/reward/batch", json={"rewards": clicks})

    def cpu_seconds(self) -> float:
        fields = (
            Path(f"/proc/{self.server.process.pid}/stat").read_text().rpartition(")")[2].split()
        )
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def stored(self, field: str) -> int:
        """The sum of a column of counters, read from the database and not from the server."""
        url = self.server.environment.get("HIGHDRAW_DATABASE_URL")
        file = f"sqlite:///{self.server.data_dir}/highdraw.db"
        with closing(Database(url or file)) as database, database.session() as session:
            return int(session.execute(select(func.sum(counters.c[field]))).scalar() or 0)

    def memory(self, field: str = "VmRSS") -> float:
        """Megabytes. VmHWM is the peak since `reset_peak`."""
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6

    def reset_peak(self) -> None:
        Path(f"/proc/{self.server.process.pid}/clear_refs").write_text("5")

    def check(self) -> None:
        command = [*self.server.program, "check"]
        subprocess.run(command, env=self.server.environment, check=True, stdout=subprocess.DEVNULL)


class Bench(ExitStack):
    """Stops the servers that it started, once `highdraw check` has passed on each."""

    def __init__(
        self, seconds: int, rounds: int, postgres: str | None, release: str | None
    ) -> None:
        super().__init__()
        self.seconds, self.rounds, self.postgres = seconds, rounds, postgres
        self.release = release

    def folder(self) -> Path:
        return Path(self.enter_context(TemporaryDirectory(prefix="highdraw-bench-")))

    def programs(self) -> dict[str, str | None]:
        """This checkout, and the release if one was given, by what their cases' names end in."""
        return {"": None, " in the release": self.release} if self.release else {"": None}

    def versions(self) -> dict[str, Target]:
        return {version: self.highdraw(program) for version, program in self.programs().items()}

    def highdraw(
        self, program: str | None = None, arguments: Sequence[str] = (), **settings: str
    ) -> Target:
        server = Server(self.folder(), settings, arguments, program=program)
        self._start(server)
        target = Target(server, self.enter_context(Client(server.url, server.key)))
        self.callback(target.check)
        return target

    def reference(self, name: str, connections: int = 64) -> Callable[[], Load]:
        server = Server(self.folder())
        server.command = [sys.executable, "-m", "benchmark.references", name, str(server.port)]
        self._start(server)
        return lambda: self.wrk(f"{server.url}/select", [{"experiment": "ads"}], {}, connections)

    def _start(self, server: Server) -> None:
        server.launch()
        self.callback(server.stop)
        server.wait_until_up()

    def wrk(
        self, url: str, bodies: Iterable[Any], headers: Mapping[str, str], connections: int
    ) -> Load:
        with NamedTemporaryFile("w") as file:
            file.writelines(f"{json.dumps(body)}\n" for body in bodies)
            file.flush()
            options = ["-t1", f"-c{connections}", f"-d{self.seconds}s", "--timeout=30s"]
            options += [
                f"-H{k}: {v}" for k, v in {"Content-Type": "application/json", **headers}.items()
            ]
            script = Path(__file__).with_name("load.lua")
            output = subprocess.check_output(["wrk", *options, f"-s{script}", url, "--", file.name])
        totals = json.loads(output.splitlines()[-1])
        if totals.pop("failed"):
            raise SystemExit(f"Requests to {url} failed:\n{output.decode()}")
        return Load(**totals)

    def load(
        self,
        target: Target,
        path: str,
        bodies: Iterable[Any],
        *,
        connections: int = 64,
        headers: Mapping[str, str] | None = None,
        each_adds: int = 1,
    ) -> Load:
        """Fails unless every answered request added to the stored counts."""
        field = "hits" if path == "/reward" else "impressions"
        before = target.stored(field)
        headers = headers or {"Authorization": f"Bearer {target.key}"}
        load = self.wrk(target.server.url + path, bodies, headers, connections)
        if (added := target.stored(field) - before) < load.answered * each_adds:
            raise SystemExit(f"{path}: {load.answered} were answered, but {added} were stored.")
        return load

    def selects(self, target: Target, name: str = "ads", **options: Any) -> Callable[[], Load]:
        return lambda: self.load(target, "/select", [{"experiment": name}], **options)

    def rewards(self, target: Target, name: str = "ads", **fields: str) -> Callable[[], Load]:
        def run() -> Load:
            tokens = target.select([{"experiment": name}] * (40_000 * self.seconds))
            bodies = ({"decision": token, **fields} for token in tokens)
            return self.load(target, "/reward", bodies, each_adds="metric" not in fields)

        return run

    def alternate(self, cases: Mapping[str, Callable[[], Load]]) -> Results:
        """Each round runs every case once, so that the machine's moods fall on all alike."""
        rounds = [{name: run() for name, run in cases.items()} for _ in range(self.rounds)]
        return Results(rounds)


class Results(NamedTuple):
    rounds: list[dict[str, Load]]

    def of(self, case: str, measure: str = "rate") -> float:
        return float(median(getattr(each[case], measure) for each in self.rounds))

    def ratio(self, case: str, to: str, measure: str = "rate") -> float:
        ratios = (getattr(each[case], measure) / getattr(each[to], measure) for each in self.rounds)
        return float(median(ratios))

    def show(self, case: str, to: str) -> None:
        rates = f"{self.of(case):,.0f} against {self.of(to):,.0f} a second"
        show(f"{case} / {to}", f"{self.ratio(case, to):.2f}", rates)

    def show_against_release(self) -> None:
        for case in self.rounds[0]:
            if (old := f"{case} in the release") in self.rounds[0]:
                self.show(case, old)


def show(measure: str, figure: str, detail: str = "") -> None:
    print(f"{measure:<58}{figure:>10}   {detail}", flush=True)
