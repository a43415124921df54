"""Every call, page and command once over, on a small experiment and on large ones."""

import random
import subprocess
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from itertools import count
from statistics import median
from time import perf_counter
from typing import Any

import httpx

from .harness import Bench, Target

SIZES = {
    "small": "10 arms",
    "long": "10M log",
    "arms": "1,000 arms",
    "wide": "10,000 arms",
    "rich": "Everything",
}
PAGES = ["", "/embed", "/files", "/settings", "/arms", "/arms/0", "/activity", "/conclude"]
METRICS = {"open": {}, "refund": {"max": 0.9}, "cost": {"kind": "gaussian"}}
RICH = {
    "features": {"device": "category", "age": "number"},
    "holdout": {"share": 0.1, "arm": "Ad 0"},
}
_serial = count()


def _visitor() -> dict[str, Any]:
    context = {"device": random.choice(["phone", "desktop"]), "age": random.randrange(18, 80)}
    return {"experiment": "rich", "visitor": f"v{random.randrange(200_000)}", "context": context}


def _fill(target: Target) -> None:
    target.create("small", metrics=METRICS)
    target.create("long", sticky=True, metrics=METRICS)
    target.create("wide", 10_000, metrics=METRICS)
    target.create("rich", 10, metrics=METRICS, **RICH)
    payloads = [{"name": f"Ad {i}", "payload": {"text": "Offer " * 170}} for i in range(1000)]
    target.client.call(
        "POST", "/experiments", json={"name": "arms", "arms": payloads, "metrics": METRICS}
    )
    for i in range(10_000):
        target.create(f"other-{i}")
    for name, times in {"small": 1, "long": 10, "arms": 10, "wide": 10}.items():
        for _ in range(times):
            target.warm(name)
    for _ in range(25):
        tokens = target.select([_visitor() for _ in range(20_000)])
        target.click(tokens[::20])
        target.click(tokens[::7], metric="open")
        target.click(tokens[::9], metric="cost", value=2)
    target.select([{"experiment": "long", "visitor": f"v{i}"} for i in range(1_000_000)])
    for _ in range(880):
        target.select([{"experiment": "long"}] * 10_000)


def _calls(target: Target, person: httpx.Client, name: str) -> dict[str, Callable[[], Any]]:
    def call(method: str, path: str, body: Callable[[], Any] = lambda: None) -> Callable[[], Any]:
        return lambda: target.client.call(method, path, json=body())

    home, ask = f"/experiments/{name}", {"experiment": name}
    since = datetime.now(UTC).strftime("%FT%TZ")
    tokens = target.select([ask] * 6100)
    target.client.call(
        "PATCH", f"{home}/arms/Ad 0", json={"url": "https://example.com", "keep_counts": True}
    )
    [link] = target.select([{**ask, "eligible": ["Ad 0"]}])
    whole = target.client.call("GET", home)
    day = {"arm": "Ad 1", "impressions": 100, "successes": 5}
    calls: dict[str, Callable[[], Any]] = {
        "select": call("POST", "/select", lambda: {**ask, "visitor": f"v{next(_serial)}"}),
        "slate of 3": call("POST", "/select/slate", lambda: {**ask, "slots": 3}),
        "1,000 selects": call("POST", "/select/batch", lambda: {"requests": [ask] * 1000}),
        "impression": call("POST", "/impression", lambda: {"decision": tokens.pop()}),
        "reward": call("POST", "/reward", lambda: {"decision": tokens.pop()}),
        "click": lambda: person.get(f"/click/{link}", headers={"User-Agent": "Mozilla/5.0"}),
        "metric": call("POST", "/reward", lambda: {"decision": tokens.pop(), "metric": "refund"}),
        "10 views": call(
            "POST",
            "/impression/batch",
            lambda: {"requests": [{"decision": tokens.pop()} for _ in range(10)]},
        ),
        "sign in": call(
            "POST",
            "/select",
            lambda: {
                **ask,
                "visitor": f"w{next(_serial)}",
                "previous_visitor": f"v{next(_serial)}",
            },
        ),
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
        "change": call("PATCH", home, lambda: {"reward_window": 10**6 + next(_serial)}),
        "put": call("PUT", home, lambda: whole | {"reward_window": 10**6 + next(_serial)}),
        "activity": call("GET", f"/activity?experiment={name}"),
        "export of what is new": partial(_download, target, f"{home}/decisions?since={since}"),
        "change an arm": call(
            "PATCH",
            f"{home}/arms/Ad 1",
            lambda: {"ends_at": f"{3000 + next(_serial) % 5000}-01-01T00:00:00Z"},
        ),
        "add an arm": call(
            "POST", f"{home}/arms", lambda: {"name": next(_serial), "state": "retired"}
        ),
    }
    if name == "long":
        del calls["slate of 3"]  # it is sticky
    for page in PAGES:
        calls[f"page {page or '/'}"] = partial(_visit, person, f"/dashboard{home}{page}")
    if name == "rich":
        calls["report by a feature"] = call("GET", f"{home}/report?by=device")
    conclude, reopen = (
        call("POST", f"{home}/conclude"),
        call("PATCH", home, lambda: {"state": "running"}),
    )
    calls["highdraw report"] = partial(_command, target, "report", name, "--url", target.server.url)
    calls["conclude and reopen"] = lambda: (conclude(), reopen())
    return calls


def _download(target: Target, path: str) -> None:
    with target.client.stream("GET", path) as response:
        response.read()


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
    for path in ("/experiments", "/activity", "/keys", "/healthz", "/readyz", "/openapi.json"):
        others[path] = partial(target.client.call, "GET", path)
    for path in (
        "/",
        "/dashboard/new",
        "/dashboard/keys",
        "/dashboard/activity",
        "/docs",
        "/highdraw.js",
    ):
        others[f"page {path}"] = partial(_visit, person, path)
    others["highdraw --help"] = partial(_command, target, "--help")
    log, url = str(bench.folder() / "log.csv"), target.server.url
    once: dict[str, Callable[[], Any]] = {
        "highdraw export, 500,000": partial(
            _command, target, "export", "rich", "-o", log, "--url", url
        ),
        "highdraw evaluate, of it": partial(_command, target, "evaluate", log, "--json"),
        "highdraw check": target.check,
    }
    if not bench.postgres:
        once["highdraw backup"] = partial(_command, target, "backup", str(bench.folder() / "copy"))
    once["delete, 10M log"] = partial(target.client.call, "DELETE", "/experiments/long")
    for call, work in (others | once).items():
        print(f"{call:<24}{_milliseconds(work, times=1 if call in once else 5):>13}", flush=True)
