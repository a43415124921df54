"""Every call, page and command once over, on a small experiment and on large ones."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import count
from statistics import median
from time import perf_counter
from typing import Any

import httpx

from .harness import Bench, Target

SIZES = {"small": "10 arms", "long": "10M log", "arms": "1,000 arms", "wide": "10,000 arms"}
PAGES = ["", "/embed", "/files", "/settings", "/arms", "/arms/0"]
_serial = count()


def _fill(target: Target) -> None:
    target.create("small")
    target.create("long", sticky=True)
    target.create("wide", 10_000)
    payloads = [{"name": f"Ad {i}", "payload": {"text": "Offer " * 170}} for i in range(1000)]
    target.client.call("POST", "/experiments", json={"name": "arms", "arms": payloads})
    for i in range(10_000):
        target.create(f"other-{i}")
    for name in SIZES:
        for _ in range(1 if name == "small" else 10):
            target.warm(name)
    target.select([{"experiment": "long", "visitor": f"v{i}"} for i in range(1_000_000)])
    for _ in range(880):
        target.select([{"experiment": "long"}] * 10_000)


def _calls(target: Target, person: httpx.Client, name: str) -> dict[str, Callable[[], Any]]:
    def call(method: str, path: str, body: Callable[[], Any] = lambda: None) -> Callable[[], Any]:
        return lambda: target.client.call(method, path, json=body())

    home, ask = f"/experiments/{name}", {"experiment": name}
    tokens = target.select([ask] * 6000)
    target.client.call(
        "PATCH", f"{home}/arms/Ad 0", json={"url": "https://example.com", "keep_counts": True}
    )
    [link] = target.select([{**ask, "eligible": ["Ad 0"]}])
    day = {"arm": "Ad 1", "impressions": 100, "successes": 5}
    calls = {
        "select": call("POST", "/select", lambda: {**ask, "visitor": f"v{next(_serial)}"}),
        "slate of 3": call("POST", "/select/slate", lambda: {**ask, "slots": 3}),
        "1,000 selects": call("POST", "/select/batch", lambda: {"requests": [ask] * 1000}),
        "impression": call("POST", "/impression", lambda: {"decision": tokens.pop()}),
        "reward": call("POST", "/reward", lambda: {"decision": tokens.pop()}),
        "click": lambda: person.get(f"/click/{link}", headers={"User-Agent": "Mozilla/5.0"}),
        "1,000 rewards": call(
            "POST",
            "/reward/batch",
            lambda: {"rewards": [{"decision": tokens.pop()} for _ in range(1000)]},
        ),
        "observation": call(
            "POST", f"{home}/observations", lambda: {"observations": [{**day, "id": next(_serial)}]}
        ),
        "read": call("GET", home),
        "report": call("GET", f"{home}/report"),
        "history": call("GET", f"{home}/history"),
        "change": call("PATCH", home, lambda: {"explore": 0}),
        "change an arm": call("PATCH", f"{home}/arms/Ad 1", lambda: {"state": "active"}),
        "add an arm": call(
            "POST", f"{home}/arms", lambda: {"name": next(_serial), "state": "retired"}
        ),
    }
    if name == "long":
        del calls["slate of 3"]  # it is sticky
    for page in PAGES:
        calls[f"page {page or '/'}"] = partial(_visit, person, f"/dashboard{home}{page}")
    return calls | {
        "highdraw report": partial(_command, target, "report", name, "--url", target.server.url)
    }


def _visit(person: httpx.Client, path: str) -> None:
    person.get(path).raise_for_status()


def _command(target: Target, *arguments: str) -> None:
    command = [sys.executable, "-m", "highdraw", *arguments]
    subprocess.run(command, env=target.server.environment, check=True, stdout=subprocess.DEVNULL)


def _milliseconds(work: Callable[[], Any], before: Callable[[], Any] = int, times: int = 5) -> str:
    seconds = []
    for _ in range(times):
        before()
        started = perf_counter()
        work()
        seconds.append(perf_counter() - started)
    return f"{median(seconds) * 1e3:,.1f}"


def tour(bench: Bench) -> None:
    target = bench.highdraw(HIGHDRAW_DATABASE_URL=bench.postgres or "")
    _fill(target)
    person = bench.enter_context(
        httpx.Client(base_url=target.server.url, trust_env=False, timeout=60)
    )
    person.post("/sign-in", data={"key": target.server.key})
    rows: dict[str, dict[str, str]] = {}
    for name in SIZES:
        spoil_caches = partial(target.select, [{"experiment": name}])
        for call, work in _calls(target, person, name).items():
            rows.setdefault(call, {})[name] = _milliseconds(work, spoil_caches)
    print(f"{'Milliseconds':<24}", *(f"{size:>12}" for size in SIZES.values()))
    for call, row in rows.items():
        print(f"{call:<24}", *(f"{row.get(name, ''):>12}" for name in SIZES))

    others: dict[str, Callable[[], Any]] = {"create": lambda: target.create(f"new-{next(_serial)}")}
    for path in ("/experiments", "/keys", "/healthz", "/readyz", "/openapi.json"):
        others[path] = partial(target.client.call, "GET", path)
    for path in ("/", "/dashboard/new", "/dashboard/keys", "/docs", "/highdraw.js"):
        others[f"page {path}"] = partial(_visit, person, path)
    others["highdraw --help"] = partial(_command, target, "--help")
    once = {"highdraw check": target.check}
    if not bench.postgres:
        once["highdraw backup"] = partial(_command, target, "backup", str(bench.folder() / "copy"))
    once["delete, 10M log"] = partial(target.client.call, "DELETE", "/experiments/long")
    for call, work in (others | once).items():
        print(f"{call:<24}{_milliseconds(work, times=1 if call in once else 5):>13}", flush=True)
