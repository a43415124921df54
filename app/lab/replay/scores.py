"""The results of a replay as plain data: what `--json` prints, and the tables show."""

from collections.abc import Mapping, Sequence
from math import sqrt
from statistics import mean
from typing import Any

import numpy as np

from ...bandit.policies import POLICIES
from .play import Run
from .table import ClickTable

LABELS = {"clairvoyant": "Clairvoyant"} | {name: policy.title for name, policy in POLICIES.items()}


def score(
    table: ClickTable, runs: Mapping[str, Sequence[Run]], seeds: Sequence[int], batch: int
) -> dict[str, Any]:
    perfect = int(table.cells[:, table.best].sum())

    def totals(clicks: float) -> dict[str, float | None]:
        return {
            "clicks": round(clicks, 2),
            "click_rate": round(clicks / table.rounds, 6),
            "regret": round(perfect - clicks, 2),
            "percent_of_perfect": round(100 * clicks / perfect, 2) if perfect else None,
        }

    scoreboard: list[dict[str, Any]] = [{"policy": "clairvoyant", **totals(perfect), "runs": []}]
    for policy, its_runs in runs.items():
        details = [_detail(table, *pair) for pair in zip(seeds, its_runs, strict=True)]
        clicks = mean(detail["clicks"] for detail in details)
        scoreboard.append({"policy": policy, **totals(clicks), "runs": details})
    return {
        "rounds": table.rounds,
        "simulated": table.simulated,
        "batch": batch,
        "seeds": list(seeds),
        "arms": table.arms,
        "column_sums": table.cells.sum(axis=0).tolist(),
        "best_arm": table.arms[table.best],
        "scoreboard": scoreboard,
    }


def _detail(table: ClickTable, seed: int, run: Run) -> dict[str, Any]:
    showings = np.bincount(run.shown, minlength=len(table.arms))
    means = np.array([alpha / (alpha + beta) for alpha, beta in run.beliefs])
    # An arm that was never shown still has its prior's mean of a half.
    winner = int(np.where(showings > 0, means, -1).argmax())
    alpha, beta = run.beliefs[winner]
    return {
        "seed": seed,
        "clicks": int(run.clicked.sum()),
        "showings": showings.tolist(),
        "winner": {
            "arm": table.arms[winner],
            "alpha": alpha,
            "beta": beta,
            "mean": round(alpha / (alpha + beta), 6),
            "sd": round(beta_sd(alpha, beta), 6),
        },
    }


def beta_sd(alpha: float, beta: float) -> float:
    return sqrt(alpha * beta / (alpha + beta + 1)) / (alpha + beta)


def most_shown(results: Mapping[str, Any], limit: int) -> list[int]:
    """The columns worth a place in a table or a chart, in the file's order. The best is one."""
    showings = np.sum([row["runs"][0]["showings"] for row in results["scoreboard"][1:]], axis=0)
    showings[results["arms"].index(results["best_arm"])] = showings.max() + 1
    return sorted(np.argsort(-showings, kind="stable")[:limit].tolist())
