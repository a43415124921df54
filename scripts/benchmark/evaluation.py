"""`highdraw evaluate`: how long it takes, and how often its intervals hold the truth."""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from time import perf_counter

import numpy as np

from highdraw.files import format_rows
from highdraw.lab.evaluation.ways import evaluate as evaluate_log
from highdraw.lab.simulation.visitors import Invented, by_value

from .harness import Bench, show
from .logs import CASES, judged

BLOCK = 50_000
ROWS, RUNS_PER_ROUND = 10_000, 40


def _write(file: Path, rows: int) -> None:
    """Like an export of ten arms and eight features, two of which are numbers."""
    rng = np.random.default_rng(0)
    audience = Invented("", by_value(0.4, "device"), arms=10, decisions=rows, noise_features=1)
    world = audience.world(rng)
    explored, place = rng.random(rows) < 0.2, np.arange(rows)
    arm = np.where(explored, rng.integers(10, size=rows), 0)
    value = world.rewards(place, arm)
    columns = {
        "decision": np.char.mod("%032x", place),
        "arm": np.char.mod("Ad %d", arm),
        "decided_at": np.datetime_as_string(place.astype("datetime64[s]"), "us", "UTC"),
        "seen": np.ones(rows, dtype=int),
        "value": np.where(value > 0, "1", ""),
        "visitor_hash": np.char.mod("v%016x", rng.integers(rows, size=rows)),
        "probability": np.where(arm == 0, 0.82, 0.02),
    }
    for name, column in list(world.visitors.items())[:8]:
        is_number = column.dtype.kind == "f"
        columns[f"context.{name}"] = column if is_number else np.char.mod(f"{name} %d", column)
    with file.open("w", newline="") as out:
        out.write(format_rows([list(columns)]))
        for first in range(0, rows, BLOCK):
            block = (column[first : first + BLOCK].tolist() for column in columns.values())
            out.write(format_rows(zip(*block, strict=True)))


def evaluate(bench: Bench) -> None:
    for rows in (100_000, 1_000_000):
        file = bench.folder() / "log.csv"
        _write(file, rows)
        started, before = perf_counter(), os.times()
        command = [sys.executable, "-m", "highdraw", "evaluate", str(file)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, busy = perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])
        show(f"evaluate, {rows:,} rows", f"{seconds:.1f} s", f"{busy:.1f} s of CPU")


def coverage(bench: Bench) -> None:
    runs = RUNS_PER_ROUND * bench.rounds
    for number, (name, case) in enumerate(CASES.items()):
        held, claims = defaultdict(list), 0
        for run in range(runs):
            log, means = case.draw(number * 10_000 + run, ROWS)
            evaluation = evaluate_log(log)
            claims += evaluation.personalising_pays
            for sort, holds in judged(evaluation, means):
                held[sort].append(holds)
        figures = []
        for sort, answers in held.items():
            given = [answer for answer in answers if answer is not None]
            figures.append(f"{sort} {sum(given) / max(len(given), 1):.1%} of {len(given)}")
        show(f"coverage, {name}", ", ".join(figures), f"personalising pays in {claims} of {runs}")
