"""Large databases, and memory."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import perf_counter, sleep

from .harness import Bench, Target, show


def _restart(target: Target, label: str) -> None:
    target.server.stop()
    started = perf_counter()
    target.server.start()
    show(f"start, {label}", f"{perf_counter() - started:.1f} s")
    sleep(1)
    show(f"memory at rest, {label}", f"{target.memory():.0f} MB")


def _against_empty(bench: Bench, full: Target, label: str) -> None:
    empty = bench.highdraw()
    empty.create("ads")
    empty.warm("ads")
    results = bench.alternate(
        {
            f"select, {label}": bench.selects(full),
            "select, empty": bench.selects(empty),
            f"reward, {label}": bench.rewards(full),
            "reward, empty": bench.rewards(empty),
        }
    )
    for call in ("select", "reward"):
        results.show(f"{call}, {label}", f"{call}, empty")


def experiments(bench: Bench) -> None:
    target = bench.highdraw()
    names = ["ads", *(f"other-{i}" for i in range(9999))]
    for name in names:
        target.create(name)
    _restart(target, "10,000 experiments")
    target.warm("ads")
    _against_empty(bench, target, "10,000 experiments")
    spread = [{"experiment": name} for name in random.sample(names, len(names))]
    target.select(spread)
    results = bench.alternate(
        {
            "select, spread over 10,000": lambda: bench.load(target, "/select", spread),
            "select, all on one": bench.selects(target),
        }
    )
    results.show(*results.rounds[0])
    target.click(target.select(spread * 5))
    target.server.stop()
    target.server.start()
    _watching(target, "10,000 to look at")


def concluded(bench: Bench) -> None:
    """A newsroom's archive: each story had traffic, and then reached its end."""
    target, names = bench.highdraw(), [f"story-{i}" for i in range(20_000)]

    def create(name: str) -> None:
        target.create(name, 5, origins=["https://news.example"])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create, names))
        tokens = target.select([{"experiment": name} for name in names for _ in range(20)])
        target.click(tokens[::7])
        list(
            pool.map(
                partial(target.client.call, "POST"), (f"/experiments/{n}/conclude" for n in names)
            )
        )
    _restart(target, "20,000 concluded")
    spread = [{"experiment": name} for name in random.sample(names, len(names))]
    for label, bodies in (("one concluded", spread[:1]), ("all 20,000", spread)):
        load = bench.load(target, "/select", bodies, each_adds=0)
        show(f"select, {label}", f"{load.rate:,.0f}", f"a second; then {target.memory():.0f} MB")


def _watching(target: Target, label: str) -> None:
    sleep(5)
    before = target.cpu_seconds()
    sleep(20)
    show(f"share of a core at rest, {label}", f"{(target.cpu_seconds() - before) / 20:.3f}")


def decisions(bench: Bench) -> None:
    target = bench.highdraw()
    target.create("ads")
    _restart(target, "one experiment")
    target.warm("ads")
    levels = []
    for _ in range(10):
        for _ in range(100):
            target.select([{"experiment": "ads"}] * 10_000)
        levels.append(target.memory())
    detail = f"{levels[0]:.0f}, {levels[4]:.0f} and {levels[9]:.0f} MB after 1, 5 and 10 million"
    show("memory's growth over unrewarded selects", f"{levels[9] - levels[0]:.0f} MB", detail)
    _restart(target, "10 million decisions")
    size = (target.server.data_dir / "highdraw.db").stat().st_size
    show("bytes per decision", f"{size / target.stored('impressions'):.0f}")
    _against_empty(bench, target, "10 million decisions")
