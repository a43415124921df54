"""Record what a release writes and answers, for tests/store/maintenance/test_upgrade.py.

    .venv/bin/python scripts/record_release.py RELEASE/.venv/bin/highdraw postgresql://...

For each database it writes a dump in plain SQL, and a JSON file of the keys, tokens, files and
answers that go with it, to tests/store/releases/FORMAT/. PostgreSQL's dump needs pg_dump.
"""

import csv
import gzip
import io
import json
import random
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import httpx

from highdraw.bandit.merging import most_periods
from highdraw.clock import DAY, system_clock, to_text
from highdraw.lab.server import Server

RELEASES = Path(__file__).parents[1] / "tests/store/releases"
WEEK = 7 * 86_400
REVENUE = {"kind": "revenue", "cap": 100}
DAYS = 60  # of observations: enough for their periods to merge


class Release:
    """A server of the release, and the record of what it was told and what it said."""

    def __init__(self, server: Server) -> None:
        self.server, self.random = server, random.Random(0)
        self.record: dict[str, Any] = {"files": [], "gone": [], "visitors": {}}

    @contextmanager
    def running(self, retention_days: str = "") -> Iterator[None]:
        self.server.environment["HIGHDRAW_RETENTION_DAYS"] = retention_days
        self.server.launch()
        try:
            self.server.wait_until_up()
            headers = {"Authorization": f"Bearer {self.server.key}"}
            with httpx.Client(base_url=self.server.url, headers=headers, trust_env=False) as http:
                self.http = http
                yield
        finally:
            self.server.stop()

    def call(self, method: str, path: str, **body: Any) -> Any:
        response = self.http.request(method, path, json=body or None)
        if response.is_error:
            raise click.ClickException(f"{method} {path}: {response.text}")
        return response.content and response.json()

    def create(self, name: str, arms: Any, **fields: Any) -> None:
        self.call("POST", "/experiments", name=name, arms=list(arms), seed=7, **fields)

    def select(self, name: str, **fields: Any) -> Any:
        return self.call("POST", "/select", experiment=name, **fields)

    def tokens(self, name: str, count: int) -> list[str]:
        return [self.select(name)["decision"] for _ in range(count)]

    def reward(self, decision: str, **fields: Any) -> None:
        self.call("POST", "/reward", decision=decision, **fields)

    def send(self, file: dict[str, str]) -> Any:
        headers = {"Content-Type": "text/csv"}
        response = self.http.post(file["path"], content=file["text"], headers=headers)
        return response.raise_for_status().json()

    def upload(self, path: str, header: str, rows: list[str]) -> None:
        file = {"path": path, "text": "\n".join([header, *rows, ""])}
        if (receipt := self.send(file))["counted"] != len(rows):
            raise click.ClickException(f"{path} was not counted whole: {receipt}")
        self.record["files"].append(file)

    def export(self, name: str) -> list[dict[str, str]]:
        text = self.http.get(f"/experiments/{name}/decisions").raise_for_status().text
        return list(csv.DictReader(io.StringIO(text)))

    def periods(self, name: str) -> int:
        return len(self.call("GET", f"/experiments/{name}/history")["periods"])


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise click.ClickException("The release did not finish its work in the background.")
        time.sleep(0.1)


def days_ago(days: float) -> str:
    return to_text(system_clock() - int(days * DAY))


def write_clicks(release: Release) -> None:
    """Binary rewards, arms in every state, and so many decisions that their periods merge."""
    arms = [
        {"name": "plain", "url": "https://example.com/plain", "prior": {"alpha": 2, "beta": 30}},
        {"name": 'Größe; "春"', "url": "https://example.com/2", "payload": {"n": [1.5, None]}},
        *("paused", "retired"),
        {"name": "coming", "starts_at": days_ago(-1), "ends_at": days_ago(-3)},
        {"name": "over", "ends_at": days_ago(1)},
    ]
    release.create("clicks", arms, explore=0.3, origins=["https://shop.example"])
    requests = [{"experiment": "clicks"}] * 90
    clicked = []
    for turn in range(52):
        known = [{"experiment": "clicks", "visitor": f"{turn}-{i}"} for i in range(10)]
        choices = release.call("POST", "/select/batch", requests=requests + known)["results"]
        clicked += [choice["decision"] for choice in release.random.sample(choices, 4)]
    wait_until(lambda: release.periods("clicks") <= most_periods(len(arms)))
    release.upload("/reward/batch", "decision", clicked)
    corrections = [f"{token},0,{days_ago(0)}" for token in clicked[::20]]
    release.upload("/reward/batch?replace=true", "decision,value,at", corrections)
    for state in ("paused", "retired"):
        release.call("PATCH", f"/experiments/clicks/arms/{state}", state=state)


def write_scores(release: Release) -> None:
    """Gaussian rewards, with observations that have ids."""
    release.create("scores", "ab", reward={"kind": "gaussian", "prior_mean": 1, "prior_sd": 5})
    gauss, tokens = release.random.gauss, release.tokens("scores", 30)
    release.upload("/reward/batch", "decision,value", [f"{t},{gauss(0, 3)}" for t in tokens[:20]])
    release.reward(tokens[0], value=-0.1, replace=True)
    rows = [f"{a}{d},{a},{gauss(1, 3)},{days_ago(d + 1)}" for d in range(DAYS) for a in "ab"]
    release.upload("/experiments/scores/observations", "id,arm,value,at", rows)


def write_orders(release: Release) -> None:
    """Revenue from sticky visitors, of whom the first comes back after the window."""
    release.create("orders", "abcdefgh", reward=REVENUE, sticky=True, reward_window=1)
    visitors = [f"visitor{i}@example.com" for i in range(20)]
    first = release.select("orders", visitor=visitors[0])
    time.sleep(1.1)
    if release.select("orders", visitor=visitors[0])["decision"] == first["decision"]:
        raise click.ClickException("The window did not close.")
    release.call("PATCH", "/experiments/orders", reward_window=WEEK)
    for visitor in visitors + visitors[:5]:
        release.record["visitors"][visitor] = release.select("orders", visitor=visitor)
    path, header = "/reward/batch?experiment=orders", "visitor,id,value,at"
    # Some have two orders, which together pass the cap.
    orders = [f"{visitors[i % 10]},order{i},{19.99 + 5 * i:.2f},{days_ago(0)}" for i in range(14)]
    release.upload(path, header, orders)
    refunds = [f"{visitors[i]},order{i},{left},{days_ago(0)}" for i, left in [(1, 4.5), (5, 0)]]
    release.upload(f"{path}&replace=true", header, refunds)
    rows = [f"{a}{d},{a},{d % 3 * 60.5},{days_ago(d + 1)}" for d in range(DAYS) for a in "ab"]
    release.upload("/experiments/orders/observations", "id,arm,value,at", rows)


def write_imported(release: Release) -> None:
    """An ad server's report by date, of which one row is restated. Then it is stopped."""
    release.create("imported", "ab", policy="ucb", default_arm="b")
    path, header = "/experiments/imported/observations", "date,ad,impressions,clicks"
    dates, clicks = [days_ago(day + 2)[:10] for day in range(DAYS)], release.random.randrange
    release.upload(path, header, [f"{d},{arm},1000,{clicks(50)}" for d in dates for arm in "ab"])
    release.upload(f"{path}?replace=true", header, [f"{dates[-1]},a,900,77"])
    release.call("PATCH", "/experiments/imported", state="stopped")
    release.select("imported")


def write_views(release: Release) -> None:
    """Decisions seen and unseen, under the name of an experiment that was deleted."""
    release.create("views", "xy")
    release.record["gone"] += release.tokens("views", 3)
    release.call("DELETE", "/experiments/views")
    release.create("views", "abc", exposure="view")
    tokens = release.tokens("views", 12)
    for token in tokens[:6]:
        release.call("POST", "/impression", decision=token)
    for token in tokens[4:8]:
        release.reward(token)


def write_prunable(release: Release) -> None:
    release.create("pruned", "ab", reward=REVENUE)
    tokens = release.tokens("pruned", 10)
    for number, token in enumerate(tokens[:6]):
        release.reward(token, id=f"old{number}", value=30.25 * number)
    release.call("PATCH", "/experiments/pruned", reward_window=1)
    release.record["gone"] += tokens
    time.sleep(1.1)


def write_keys(release: Release) -> None:
    roles = ("serve", "read", "edit", "admin")
    *live, revoked = (release.call("POST", "/keys", name=r, role=r) for r in (*roles, "admin"))
    release.call("DELETE", f"/keys/{revoked['id']}")
    release.record["keys"] = {key["role"]: key["key"] for key in live}
    release.record["revoked_key"] = revoked["key"]
    own_page = {"Origin": release.server.url}
    signed_in = release.http.post("/sign-in", data={"key": live[1]["key"]}, headers=own_page)
    release.record["cookie"] = signed_in.headers["set-cookie"].partition(";")[0]


def play(release: Release, name: str) -> list[str]:
    """The arms of 40 rounds, in which only a and b are clicked."""
    arms = []
    for turn in range(40):
        choice = release.select(name)
        if choice["arm"] in "ab" and turn % 3 == 0:
            release.reward(choice["decision"])
        arms.append(choice["arm"])
    return arms


def write(release: Release) -> None:
    with release.running():
        for part in (write_clicks, write_scores, write_orders, write_imported, write_views):
            part(release)
        for policy in ("thompson", "uniform"):
            release.create(policy, "abcdef", policy=policy, stream="sequential")
            play(release, policy)
        write_keys(release)
        write_prunable(release)
    # Only decisions past their window are pruned.
    with release.running(retention_days="0.000001"):
        wait_until(lambda: not release.export("pruned"))
        release.call("PATCH", "/experiments/pruned", reward_window=WEEK)
        release.reward(release.tokens("pruned", 3)[0], value=12.5)
    release.record["recorded_at"] = system_clock()


def ask(release: Release) -> None:
    """What the release says of the data, and what it goes on to do with them."""
    record, call = release.record, release.call
    with release.running():
        listed = {path: call("GET", path) for path in ("/experiments", "/keys")}
        names = [item["name"] for item in listed["/experiments"]["items"]]
        paths = [f"/experiments/{name}{part}" for name in names for part in ("", "/history")]
        record["answers"] = listed | {path: call("GET", path) for path in paths}
        record["reports"] = {name: call("GET", f"/experiments/{name}/report") for name in names}
        record["exports"] = {name: release.export(name) for name in names}
        for file in record["files"]:
            file["receipt_when_sent_again"] = release.send(file)
        record["next_draws"] = {name: play(release, name) for name in ("thompson", "uniform")}
        record["late_rewards"] = {}
        for name in ("clicks", "scores", "orders", "views", "pruned"):
            silent = [row["decision"] for row in record["exports"][name] if not row["value"]]
            rewards = [
                {"decision": token, "value": 1} for token in silent[:: len(silent) // 50 + 1]
            ]
            record["late_rewards"][name] = {
                "rewards": rewards,
                "receipt": call("POST", "/reward/batch", rewards=rewards),
                "history": call("GET", f"/experiments/{name}/history"),
            }


def dump_sqlite(file: Path) -> tuple[str, str]:
    """The format, and the SQL."""
    with closing(sqlite3.connect(file)) as database:
        [(version,)] = database.execute("SELECT version_num FROM alembic_version")
        return version, "\n".join(database.iterdump())


def dump_postgres(url: str) -> str:
    """Without the settings and psql commands, which tie a dump to versions of PostgreSQL."""
    options = ["--no-owner", "--no-privileges", "--rows-per-insert=1000", "--encoding=UTF8"]
    lines = subprocess.check_output(["pg_dump", *options, url]).decode().splitlines()
    skipped = ("--", "\\", "SET ", "SELECT pg_catalog.set_config")
    return "\n".join(line for line in lines if line and not line.startswith(skipped))


@click.command(help=__doc__)
@click.argument("command", type=click.Path(exists=True, dir_okay=False, resolve_path=True))
@click.argument("empty_postgres_url")
def main(command: str, empty_postgres_url: str) -> None:
    files: dict[str, str] = {}
    for database, url in (("sqlite", ""), ("postgres", empty_postgres_url)):
        with TemporaryDirectory() as folder:
            server = Server(Path(folder), {"HIGHDRAW_DATABASE_URL": url})
            server.command = [command, "serve", f"--port={server.port}"]
            release = Release(server)
            write(release)
            if url:
                sql = dump_postgres(url)
            else:
                version, sql = dump_sqlite(server.data_dir / "highdraw.db")
            ask(release)
        files |= {f"{database}.sql.gz": sql, f"{database}.json.gz": json.dumps(release.record)}
    (RELEASES / version).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (RELEASES / version / name).write_bytes(gzip.compress(text.encode(), mtime=0))
    click.echo(f"Wrote {RELEASES / version}.")


if __name__ == "__main__":
    main()
