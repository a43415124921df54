"""Batches, uploads and exports, and how selects fare meanwhile."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from random import Random
from statistics import median
from time import perf_counter
from typing import Any
from uuid import uuid4

from .harness import Bench, Load, Target, show

BATCH = 1000


def _prepare(target: Target, name: str, rows: int) -> bytes:
    """A new experiment, and a file that rewards each of its decisions."""
    target.create(name)
    tokens = target.select([{"experiment": name}] * rows)
    return "".join(["decision,value\n", *(f"{token},1\n" for token in tokens)]).encode()


def _upload(target: Target, file: bytes) -> Load:
    parts = (file[start : start + 65_536] for start in range(0, len(file), 65_536))
    started = perf_counter()
    receipt = target.client.call(
        "POST", "/reward/batch", content=parts, headers={"Content-Type": "text/csv"}
    )
    if receipt["rejected"] or receipt["duplicate"]:
        raise SystemExit(f"The upload was not counted whole: {receipt}")
    return Load(receipt["counted"], perf_counter() - started)


def _export(target: Target, name: str) -> Load:
    started = perf_counter()
    with target.client.stream("GET", f"/experiments/{name}/decisions") as response:
        rows = sum(part.count(b"\n") for part in response.iter_bytes()) - 1
    return Load(rows, perf_counter() - started)


def _batch_selects(bench: Bench, target: Target) -> Load:
    body = {"requests": [{"experiment": "ads"}] * BATCH}
    load = bench.load(target, "/select/batch", [body], connections=2, each_adds=BATCH)
    return load._replace(answered=load.answered * BATCH)


def _upload_next(target: Target, files: list[bytes]) -> Load:
    return _upload(target, files.pop())


def batches(bench: Bench) -> None:
    cases = {"yardstick": bench.reference("yardstick")}
    for version, target in bench.versions().items():
        target.create("ads")
        target.warm("ads")
        files = [_prepare(target, f"upload-{i}", 200_000) for i in range(bench.rounds)]
        cases[f"batch selects{version}"] = partial(_batch_selects, bench, target)
        cases[f"uploaded rows{version}"] = partial(_upload_next, target, files)
    results = bench.alternate(dict(sorted(cases.items())))
    results.show_against_release()
    for case in ("batch selects", "uploaded rows"):
        results.show(case, "yardstick")


def files(bench: Bench) -> None:
    target = bench.highdraw()
    target.create("ads")
    target.warm("ads")
    small, large, beside = (
        _prepare(target, *each) for each in (("s", 200_000), ("l", 2_000_000), ("b", 2_000_000))
    )
    jobs = {
        "upload": [partial(_upload, target, file) for file in (small, large, beside)],
        "export": [partial(_export, target, name) for name in "slb"],
    }
    for job, (on_small, on_large, under_load) in jobs.items():
        short = on_small()
        target.reset_peak()
        at_rest, long = target.memory(), on_large()
        detail = ", ".join(f"{run.seconds:.1f} s for {run.answered:,}" for run in (short, long))
        show(f"{job}: time for ten times the rows", f"{long.seconds / short.seconds:.1f}", detail)
        show(f"{job}: memory added", f"{max(0, target.memory('VmHWM') - at_rest):.0f} MB")
        show(
            f"{job}: select's p99 meanwhile, at worst",
            f"{_worst_p99(bench, target, under_load):.0f} ms",
        )


def _worst_p99(bench: Bench, target: Target, job: Callable[[], Load]) -> float:
    with ThreadPoolExecutor() as pool:
        running, p99s = pool.submit(job), []
        while not running.done():
            p99s.append(bench.selects(target)().p99)
        running.result()
    return max(p99s) * 1e3


def _heavy_requests(target: Target, shape: str, name: str) -> list[dict[str, Any]]:
    """A new experiment, and the most requests that a batch may have, in about 15 MB."""
    if shape == "exclude":
        arms = [str(i).ljust(145, "-") for i in range(10)]
        target.client.call("POST", "/experiments", json={"name": name, "arms": arms})
        return [{"experiment": name, "exclude": arms[:i] + arms[i + 1 :]} for i in range(10)] * 1000
    target.create(name, features={f"f{i}": "category" for i in range(8)})
    contexts = ({f"f{i}": str(n % (3 + i)) * 170 for i in range(8)} for n in range(10_000))
    return [{"experiment": name, "visitor": f"v{n}", "context": c} for n, c in enumerate(contexts)]


def _send_thrice(target: Target, body: bytes) -> Load:
    started = perf_counter()
    for _ in range(3):
        with target.client.stream("POST", "/select/batch", content=body) as response:
            response.read()
    return Load(3, perf_counter() - started)


def heavy(bench: Bench) -> None:
    target = bench.highdraw()
    target.create("ads")
    target.warm("ads")
    for shape in ("exclude", "context"):
        p99s = []
        for i in range(bench.rounds):
            body = json.dumps({"requests": _heavy_requests(target, shape, f"{shape}-{i}")}).encode()
            p99s.append(_worst_p99(bench, target, partial(_send_thrice, target, body)))
        spread = f"from {min(p99s):.0f} to {max(p99s):.0f}"
        show(f"15 MB of {shape}: select's p99, at worst", f"{median(p99s):.0f} ms", spread)


def _shuffled_orders(
    target: Target, name: str, rows: int, make_id: Callable[[int], object]
) -> bytes:
    """A new experiment, and a file with an order from each of its visitors."""
    target.create(name, reward={"kind": "revenue", "cap": 1000}, sticky=True)
    visitors = [f"customer{i}@example.com" for i in range(rows)]
    target.select([{"experiment": name, "visitor": visitor} for visitor in visitors])
    rng, now = Random(1), datetime.now(UTC).isoformat()
    lines = [
        f"{name},{visitor},{make_id(i)},{rng.uniform(5, 200):.2f},{now}\n"
        for i, visitor in enumerate(visitors)
    ]
    rng.shuffle(lines)
    return "".join(["experiment,visitor,id,value,at\n", *lines]).encode()


def orders(bench: Bench) -> None:
    target = bench.highdraw()
    makers: dict[str, Callable[[int], object]] = {"numbered": str, "random": lambda _: uuid4()}
    for ids, make_id in makers.items():
        plain = _upload(target, _prepare(target, f"plain-{ids}", 200_000))
        short, long = (
            _upload(target, _shuffled_orders(target, f"{ids}-{rows}", rows, make_id))
            for rows in (20_000, 200_000)
        )
        rates = f"{long.rate:,.0f} against {plain.rate:,.0f} a second"
        show(f"orders with {ids} ids / decision,value", f"{long.rate / plain.rate:.2f}", rates)
        show("time for ten times the rows", f"{long.seconds / short.seconds:.1f}")
