"""A simulation's outcomes as JSON, as a table and as a picture."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import EngFormatter

from .run import Regrets
from .scenarios import Scenario
from .visitors import Audience
lazy from ..replay.plot import COLOURS

BASELINE = "thompson"


class Comparison(NamedTuple):
    name: str
    scenario: Scenario | Audience
    outcomes: Mapping[str, Regrets]  # by policy


def summarise(comparisons: list[Comparison], seed: int) -> dict[str, Any]:
    scenarios: list[dict[str, Any]] = [
        {
            "name": name,
            "about": scenario.about,
            "steps": scenario.steps,
            "batch": scenario.batch,
            "runs": scenario.runs,
            "policies": {
                policy: _figures(outcome, outcomes.get(BASELINE))
                for policy, outcome in outcomes.items()
            },
        }
        for name, scenario, outcomes in comparisons
    ]
    ratios: dict[str, list[float]] = {}
    for entry in scenarios:
        for policy, figures in entry["policies"].items():
            if figures["ratio"] and policy != BASELINE:
                ratios.setdefault(policy, []).append(figures["ratio"])
    means = {policy: float(np.exp(np.log(found).mean())) for policy, found in ratios.items()}
    return {"seed": seed, "scenarios": scenarios, "geometric_mean_ratio": means}


def _figures(outcome: Regrets, baseline: Regrets | None) -> dict[str, float | None]:
    regrets = outcome.regrets
    usual = baseline.regrets.mean() if baseline else 0
    return {
        "regret": float(regrets.mean()),
        "standard_error": float(regrets.std(ddof=1) / np.sqrt(len(regrets))),
        "ratio": float(regrets.mean() / usual) if usual else None,
        "p95": float(np.percentile(regrets, 95)),
        "wrong_arm": float(outcome.wrong.mean()),
    }


def show(results: Mapping[str, Any]) -> None:
    console = Console(markup=False, highlight=False)
    for entry in results["scenarios"]:
        console.print(f"{entry['name']}: {entry['about']}", style="bold")
        console.print(f"{entry['runs']:,} runs of {entry['steps']:,} steps of {entry['batch']:,}")
        table = Table("Policy", box=None)
        for heading in ("Regret", "Std. error", "Ratio", "95th percentile", "Wrong arm"):
            table.add_column(heading, justify="right")
        for policy, row in entry["policies"].items():
            regret, error, p95 = (_number(row[key]) for key in ("regret", "standard_error", "p95"))
            ratio = "-" if row["ratio"] is None else f"{row['ratio']:.2f}"
            table.add_row(policy, regret, error, ratio, p95, f"{row['wrong_arm']:.1%}")
        console.print(table, "")
    if len(results["scenarios"]) > 1:
        for policy, mean in results["geometric_mean_ratio"].items():
            console.print(f"Geometric mean of the ratios of {policy}: {mean:.2f}")
    console.print(f"Regret is the reward lost to the best arm; the ratio is to that of {BASELINE}.")


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def plot(path: Path, comparisons: list[Comparison]) -> None:
    """Mean regret over time, in one panel for each scenario."""
    columns = min(len(comparisons), 2 if len(comparisons) == 4 else 4)
    rows = -(-len(comparisons) // columns)
    size = (max(4.2 * columns, 7), max(3.4 * rows, 4.5))
    figure = Figure(figsize=size, dpi=130, layout="constrained")
    for place, (name, scenario, outcomes) in enumerate(comparisons, start=1):
        axes = figure.add_subplot(rows, columns, place)
        decisions = np.arange(scenario.steps + 1) * scenario.batch
        for policy, outcome in outcomes.items():
            label, colour = f"{policy}: {_number(outcome.curve[-1])}", COLOURS.get(policy, "black")
            axes.plot(decisions, np.append(0, outcome.curve), label=label, color=colour)
        axes.set_title(f"{name}\n{scenario.about}", loc="left", fontsize=9)
        axes.set(xlabel="Decisions", ylabel="Mean regret", xlim=(0, decisions[-1]), ylim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper left")
    figure.savefig(path)
