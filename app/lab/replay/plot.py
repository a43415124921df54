"""A replay in one picture: what was shown, what it cost, and what was learned."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from math import lgamma
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from ...bandit.policies import POLICIES
from ..pictures import PALETTE, picture, short
from .play import Run
from .scores import LABELS, beta_sd, most_shown
from .show import describe
from .table import ClickTable

COLOURS = dict(zip(POLICIES, cycle(PALETTE), strict=False))
MOST_ARMS = 10
MOST_POINTS = 2000
LABEL_WIDTH = 12

Runs = Mapping[str, Sequence[Run]]


def plot(path: Path, table: ClickTable, runs: Runs, results: Mapping[str, Any]) -> None:
    with picture(path, 12, 8) as figure:
        figure.suptitle(describe({**results, "best_arm": short(results["best_arm"])}), wrap=True)
        panels = figure.subplot_mosaic("SS;RB", gridspec_kw={"hspace": 0.06, "wspace": 0.04})
        columns = most_shown(results, MOST_ARMS)
        _selections(panels["S"], results, columns)
        _regret(panels["R"], table, runs)
        policy = "thompson" if "thompson" in runs else next(iter(runs))
        _beliefs(panels["B"], table, runs[policy][0], columns)
        _title(panels["B"], f"Final beliefs of {LABELS[policy]}, seed {results['seeds'][0]}")


def _title(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", fontweight="bold")


def _count_axis(axes: Axes, label: str) -> None:
    axes.set_ylabel(label)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(axis="y", color="#e8e8e8")


def _selections(axes: Axes, results: Mapping[str, Any], columns: list[int]) -> None:
    played = results["scoreboard"][1:]
    width, places = 0.8 / len(played), np.arange(len(columns))
    for position, row in enumerate(played):
        heights = [row["runs"][0]["showings"][column] for column in columns]
        centres = places - 0.4 + width * (position + 0.5)
        policy = row["policy"]
        bars = axes.bar(centres, heights, width, color=COLOURS[policy], label=LABELS[policy])
        axes.bar_label(bars, fmt="{:,.0f}", fontsize=7, padding=2, rotation=90 * (len(played) > 2))
    rates = np.array(results["column_sums"]) / results["rounds"]
    names = [textwrap.fill(short(results["arms"][column]), LABEL_WIDTH) for column in columns]
    labels = [f"{name}\n{rates[column]:.1%}" for name, column in zip(names, columns, strict=True)]
    axes.set_xticks(places, labels, fontsize=9)
    axes.set_xlabel("Ad, and its click rate in the table")
    axes.margins(x=0.01, y=0.15)
    axes.legend(ncols=len(played), loc="lower right", bbox_to_anchor=(1, 0.98))
    _count_axis(axes, "Showings")
    cut = f" of the {len(columns)} most shown ads" if len(columns) < len(rates) else ""
    _title(axes, f"Selections{cut}, seed {results['seeds'][0]}")


def _regret(axes: Axes, table: ClickTable, runs: Runs) -> None:
    perfect = table.cells[:, table.best].cumsum()
    rounds = np.unique(np.linspace(0, table.rounds, MOST_POINTS).astype(int))
    for policy, its_runs in runs.items():
        curves = np.array(
            [np.append(0, perfect - run.clicked.cumsum())[rounds] for run in its_runs]
        )
        mean, colour = curves.mean(axis=0), COLOURS[policy]
        axes.plot(rounds, mean, color=colour, label=f"{LABELS[policy]}: {round(mean[-1]):,}")
        axes.fill_between(rounds, curves.min(0), curves.max(0), color=colour, alpha=0.2, lw=0)
    axes.set(xlabel="Round", xlim=(0, table.rounds))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.legend(loc="upper left")
    _count_axis(axes, "Clicks lost to the clairvoyant")
    seeds = len(next(iter(runs.values())))
    _title(axes, "Regret" + (f", mean and range of {seeds} seeds" if seeds > 1 else ""))


def _beliefs(axes: Axes, table: ClickTable, run: Run, columns: list[int]) -> None:
    lines, right = [], 0.0
    for column in columns:
        alpha, beta = run.beliefs[column]
        mean, sd = alpha / (alpha + beta), beta_sd(alpha, beta)
        rates = np.linspace(max(mean - 7 * sd, 1e-9), min(mean + 7 * sd, 1 - 1e-9), 400)
        scale = lgamma(alpha + beta) - lgamma(alpha) - lgamma(beta)
        density = np.exp(scale + (alpha - 1) * np.log(rates) + (beta - 1) * np.log1p(-rates))
        (line,) = axes.plot(rates, density, lw=2.2 if column == table.best else 1.2)
        axes.fill_between(rates, density, color=line.get_color(), alpha=0.12, lw=0)
        lines.append(line)
        right = max(right, mean + 3.5 * sd)
    axes.set(xlabel="Click rate", ylabel="Density", xlim=(0, min(right * 1.05, 1)), ylim=(0, None))
    axes.xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:g}%")
    names = [short(table.arms[column]) for column in columns]
    axes.legend(lines, names, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
