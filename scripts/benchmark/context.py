"""The contextual model by itself: its regret, what it costs, and how honest its errors are."""

import argparse
import os
import threading
import time
import timeit
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from highdraw.bandit.arrays import Floats
from highdraw.bandit.context.families import LOGISTIC
from highdraw.bandit.context.fitting.fit import fit
from highdraw.bandit.context.sample import Sample, choose_rows
from highdraw.bandit.context.sampler import ContextSampler
from highdraw.bandit.context.serialise import from_bytes, to_bytes
from highdraw.bandit.context.summary import Predictions
from highdraw.lab.simulation.personalise import play, simulate
from highdraw.lab.simulation.visitors import DATA_SETS, INVENTED, draw_world, labelled

# Decisions, arms and features.
SIZES = [
    (10_000, 10, 8),
    (1_000_000, 10, 8),
    (10_000_000, 10, 8),
    (1_000_000, 10, 64),
    (1_000_000, 1000, 8),
    (1_000_000, 1000, 64),
    (1_000_000, 10_000, 8),
    (1_000_000, 10_000, 64),
]


def regret(given: argparse.Namespace) -> None:
    for name in given.scenarios or [*INVENTED, *(DATA_SETS if given.data else ())]:
        scenario = labelled(name, given.data) if name in DATA_SETS else INVENTED[name]
        ours, plain = (
            simulate(replace(scenario, runs=given.runs), policy, given.seed).regrets
            for policy in ("auto", "no-context")
        )
        ratio = ours.mean() / plain.mean()
        error = (ours - ratio * plain).std(ddof=1) / np.sqrt(given.runs) / plain.mean()
        print(
            f"{name:18} with context {ours.mean():7,.0f}  without {plain.mean():7,.0f}",
            f" ratio {ratio:.2f} ± {error:.2f}",
            flush=True,
        )


def long_log(rng: np.random.Generator, decisions: int, arms: int, features: int) -> Sample:
    """The sample of a log at 5%, in which eight features each tell something of who clicks what."""
    rewarded = rng.random(decisions) < 0.05
    rows, weight = choose_rows(rewarded)
    arm, columns = rng.integers(arms, size=len(rows)), {}
    for index in range(features):
        values = (3, 24, 12, 100)[index % 4]
        column = rng.integers(values, size=len(rows))
        telling = rewarded[rows] & (rng.random(len(rows)) < 0.3 * (index < 8))
        column = 1 + np.where(telling, arm % 10 * (index + 1) % values, column)
        columns[f"f{index}"] = column + rng.random(len(rows)) if values == 24 else column
    return Sample(arm, rewarded[rows].astype(float), weight, rows, columns)


def longest_wait(done: threading.Event) -> float:
    """How long a thread that wakes every millisecond was kept waiting."""
    longest, last = 0.0, time.perf_counter()
    while not done.wait(0.001):
        now = time.perf_counter()
        longest, last = max(longest, now - last), now
    return longest


def cost(given: argparse.Namespace) -> None:
    rng = np.random.default_rng(given.seed)
    for decisions, arms, features in SIZES:
        sample = long_log(rng, decisions, arms, features)
        tags = [{"group": str(arm % 10)} if arms > 10 else {} for arm in range(arms)]
        with ThreadPoolExecutor(1) as pool:
            waiting, start = (
                pool.submit(longest_wait, done := threading.Event()),
                time.thread_time(),
            )
            try:
                data = to_bytes(fit(sample, LOGISTIC, tags))
            finally:
                done.set()
        fitted = time.thread_time()
        model = from_bytes(data)
        sampler = ContextSampler(model, list(sample.features), tags)
        loaded = time.thread_time()
        Predictions(model, tags).gains()
        summed = time.thread_time()
        tracemalloc.start()
        fit(sample, LOGISTIC, tags)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        context = tuple(column[0].item() for column in sample.features.values())
        draw = partial(sampler.draw, rng, slice(None), context)
        print(
            f"{decisions:>10,} decisions {arms:>6,} arms {features:2} features:",
            f"fit {fitted - start:.2f} s, {peak / 1e6:.0f} MB,",
            f"wait {waiting.result() * 1e3:.0f} ms;",
            f"{len(model.tables)} tables, {len(data) / 1e3:,.0f} kB,",
            f"load {(loaded - fitted) * 1e3:.0f} ms; gains {summed - loaded:.2f} s;",
            f"draw {min(timeit.repeat(draw, number=200, repeat=20)) / 200 * 1e6:.1f} µs",
            flush=True,
        )


def errors(given: argparse.Namespace) -> None:
    """Arms suit different visitors but are equal over all of them. Looks 10 times in each run."""
    for name in given.scenarios or ["segments", "crossed", "useless"]:
        misses: list[Floats] = []
        leads = np.zeros(given.runs)
        for run in range(given.runs):
            world = draw_world(INVENTED[name], given.seed, run)
            means = np.minimum(world.means * world.means.mean() / world.means.mean(axis=0), 1)
            log = play(replace(world, means=means), np.random.default_rng([given.seed, run, 1]))
            for log.decisions in np.geomspace(1000, len(means), 10).astype(int).tolist():
                mean, sd = Predictions(fit(log.sample(), LOGISTIC, world.tags), world.tags).arms()
                misses.append((mean - means.mean(axis=0)) / sd)
                gaps = (mean.max() - mean) / np.hypot(sd[mean.argmax()], sd)
                leads[run] = max(leads[run], np.sort(gaps)[1])
        print(
            f"{name:10} within 1.96 sd: {(np.abs(misses) < 1.96).mean():.1%};",
            f"runs in which one arm ever led all by 2 sd: {(leads > 2).sum()} of {given.runs};",
            f"longest lead {leads.max():.1f} sd",
            flush=True,
        )


def main() -> None:
    parts = {part.__name__: part for part in (regret, cost, errors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--runs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, default=os.environ.get("HIGHDRAW_TEST_DATA"))
    given = parser.parse_args()
    parts[given.part](given)


if __name__ == "__main__":
    main()
