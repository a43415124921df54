"""The results of a replay as tables for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..terminal import Terminal, printable
from .scores import LABELS, most_shown

MOST_ARMS = 20


def show(results: Mapping[str, Any]) -> None:
    terminal = Terminal()
    seeds, played = results["seeds"], results["scoreboard"][1:]
    labels = [LABELS[row["policy"]] for row in played]

    terminal.say(describe(results))
    several, first = len(seeds) > 1, f"seed {seeds[0]}"
    terminal.table(
        f"Scoreboard, {f'mean of {len(seeds)} seeds' if several else first}",
        ["Policy", "Clicks", "Click rate", "Regret", "% of perfect"],
        map(_score_row, results["scoreboard"]),
    )
    if several:
        terminal.table("Clicks by seed", ["Seed", *labels], _seed_rows(seeds, played))
    columns = most_shown(results, MOST_ARMS)
    cut = f" (the {MOST_ARMS} most shown)" if len(columns) < len(results["arms"]) else ""
    terminal.table(
        f"Showings per ad{cut}, {first}",
        ["Ad", "Rate in table", *labels],
        (_showings_row(results, column) for column in columns),
    )
    terminal.table(
        f"The winner's final belief, {first}",
        ["Policy", "Winner", "Belief", "Mean", "SD"],
        map(_belief_row, played),
    )


def describe(results: Mapping[str, Any]) -> str:
    text = f"{results['rounds']:,} rounds of {len(results['arms']):,} ads"
    if results["simulated"]:
        text += ", simulated from the ten Ads rates because no file was given"
    if results["batch"] > 1:
        text += f"; rewards arrive every {results['batch']:,} rounds"
    return f"{text}. The best ad is {printable(results['best_arm'])}."


def _score_row(row: Mapping[str, Any]) -> list[str]:
    percent = row["percent_of_perfect"]
    return [
        LABELS[row["policy"]],
        f"{round(row['clicks']):,}",
        f"{row['click_rate']:.2%}",
        f"{round(row['regret']):,}",
        "-" if percent is None else f"{percent:.1f}",
    ]


def _seed_rows(seeds: Sequence[int], played: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    rows = [
        [str(seed), *(f"{row['runs'][position]['clicks']:,}" for row in played)]
        for position, seed in enumerate(seeds)
    ]
    return [*rows, ["Mean", *(f"{round(row['clicks']):,}" for row in played)]]


def _showings_row(results: Mapping[str, Any], column: int) -> list[str]:
    return [
        results["arms"][column],
        f"{results['column_sums'][column] / results['rounds']:.2%}",
        *(f"{row['runs'][0]['showings'][column]:,}" for row in results["scoreboard"][1:]),
    ]


def _belief_row(row: Mapping[str, Any]) -> list[str]:
    winner = row["runs"][0]["winner"]
    return [
        LABELS[row["policy"]],
        winner["arm"],
        f"Beta({winner['alpha']:.0f}, {winner['beta']:.0f})",
        f"{winner['mean']:.4f}",
        f"{winner['sd']:.4f}",
    ]
