"""Single calls: select and reward, with few and many arms, with a key and without."""

import random
import sqlite3
from contextlib import closing
from itertools import product
from statistics import median
from time import perf_counter
from uuid import uuid4

from .harness import BROWSER, Bench, Load, show

SELECTS = {"select": "auto", "select, thompson": "thompson"}


def core(bench: Bench) -> None:
    cases = {"yardstick": bench.reference("yardstick"), "baseline": bench.reference("baseline")}
    versions = bench.versions().items()
    for (version, target), (case, policy) in product(versions, SELECTS.items()):
        target.create(policy, policy=policy)
        target.warm(policy)
        cases[case + version] = bench.selects(target, policy)
    cases |= {f"reward{version}": bench.rewards(target, "auto") for version, target in versions}
    results = bench.alternate(dict(sorted(cases.items())))
    results.show_against_release()
    for case in ("select", "select, thompson", "reward"):
        results.show(case, "yardstick")
    results.show("select", "baseline")
    p99 = (f"{results.of(case, 'p99') * 1e3:.1f} ms" for case in ("select", "yardstick"))
    ratio = results.ratio("select", "yardstick", "p99")
    show("p99 of select / yardstick's", f"{ratio:.2f}", " against ".join(p99))


def beside(bench: Bench) -> None:
    """What metrics, a guardrail and a holdout cost."""
    target = bench.highdraw()
    target.create("ads")
    target.create("measured", metrics={"open": {}, "refund": {"max": 1}})
    target.create("held", holdout={"share": 0.1})
    for name in ("ads", "measured", "held"):
        target.warm(name)
    selects = {
        "select": "ads",
        "select, with metrics": "measured",
        "select, with a holdout": "held",
    }
    rewards = {
        "reward": bench.rewards(target),
        "reward, for a metric": bench.rewards(target, "measured", metric="refund"),
        "reward, with a holdout": bench.rewards(target, "held"),
    }
    results = bench.alternate(
        {c: bench.selects(target, name) for c, name in selects.items()} | rewards
    )
    for case in results.rounds[0]:
        if "," in case:
            results.show(case, case.partition(",")[0])


def lone(bench: Bench) -> None:
    target = bench.highdraw()
    target.create("ads")
    target.warm("ads")
    results = bench.alternate(
        {
            "select": bench.selects(target, connections=1),
            "yardstick": bench.reference("yardstick", connections=1),
            "commit": lambda: _bare_commits(bench),
        }
    )
    select, yardstick, commit = (results.of(c, "median") * 1e6 for c in results.rounds[0])
    detail = f"{select:.0f} against {yardstick:.0f} µs; a bare one-row commit takes {commit:.0f} µs"
    show(
        "lone select, beyond the yardstick, in commits",
        f"{(select - yardstick) / commit:.2f}",
        detail,
    )


def _bare_commits(bench: Bench) -> Load:
    """What the disk asks for a durable commit, with no Highdraw in it."""
    times = []
    with closing(sqlite3.connect(bench.folder() / "bare.db", isolation_level=None)) as connection:
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t(x)"
        )
        for _ in range(3000):
            started = perf_counter()
            connection.execute("INSERT INTO t VALUES (1)")
            times.append(perf_counter() - started)
    return Load(len(times), sum(times), median(times))


def arms(bench: Bench) -> None:
    target = bench.highdraw()
    cases = {"yardstick": bench.reference("yardstick")}
    for size in (1000, 10_000):
        for policy in ("auto", "thompson"):
            target.create(name := f"{policy}-{size}", size, policy=policy)
            target.warm(name)
            cases[f"select, {size:,} arms, {policy}"] = bench.selects(target, name)
    results = bench.alternate(cases)
    for case in list(cases)[1:]:
        results.show(case, "yardstick")


def browsers(bench: Bench) -> None:
    # The limit is raised, not lifted, so that each request still pays for its bookkeeping.
    target = bench.highdraw(HIGHDRAW_DECISIONS_PER_MINUTE="100000000")
    target.create("ads", origins=["https://shop.example"])
    target.create("sticky", sticky=True)
    target.warm("ads")
    known = [{"experiment": "sticky", "visitor": str(uuid4())} for _ in range(1_000_000)]
    target.select(known)
    many = 30_000 * bench.seconds
    page = {
        "Origin": "https://shop.example",
        "User-Agent": BROWSER,
        "X-Forwarded-For": "203.0.113.9",
    }

    def newcomers() -> Load:
        bodies = ({"experiment": "sticky", "visitor": str(uuid4())} for _ in range(many))
        return bench.load(target, "/select", bodies)

    results = bench.alternate(
        {
            "keyless select": bench.selects(target, headers=page),
            "keyed select": bench.selects(target),
            "sticky select, new visitor": newcomers,
            "sticky select, returning": lambda: bench.load(
                target, "/select", random.sample(known, min(many, len(known))), each_adds=0
            ),
        }
    )
    for case in ("keyless select", "sticky select, new visitor", "sticky select, returning"):
        results.show(case, "keyed select")
