"""Writing logs, and running `highdraw evaluate` on them."""

import json

import numpy as np
from click.testing import CliRunner

from highdraw.cli import main
from highdraw.files import format_rows

ARMS = np.array(["red", "green", "blue"])
# By (device, arm). Green is the best single arm, at 0.3; the best for each device earns 0.4.
RATES = np.array([[0.4, 0.3, 0.1], [0.1, 0.3, 0.4]])


def invent(rows=3000, explore=0.6, seed=0):
    """Columns of a log whose policy chooses red on phones, and green elsewhere."""
    rng = np.random.default_rng(seed)
    device = np.arange(rows) % 2
    arm = np.where(rng.random(rows) < explore, rng.integers(3, size=rows), device)
    return {
        "arm": ARMS[arm],
        "value": 1 * (rng.random(rows) < RATES[device, arm]),
        "probability": (arm == device) * (1 - explore) + explore / 3,
        "context.device": np.array(["phone", "desktop"])[device],
    }


def write(folder, columns, rows=slice(None)):
    path = folder / "log.csv"
    cells = (np.asarray(column)[rows].tolist() for column in columns.values())
    path.write_text(format_rows([list(columns), *zip(*cells, strict=True)]), newline="")
    return path


def run(path, *options):
    return CliRunner().invoke(
        main, ["evaluate", *map(str, (path, *options))], catch_exceptions=False
    )


def results(path, *options):
    outcome = run(path, "--json", *options)
    assert outcome.exit_code == 0, outcome.output
    return json.loads(outcome.stdout, parse_constant=_refuse)


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def holds(estimate, truth):
    return estimate["interval"][0] <= truth <= estimate["interval"][1]
