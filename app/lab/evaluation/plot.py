"""An evaluation in one picture: each way's interval, beside what the log earned."""

from pathlib import Path

from matplotlib.ticker import PercentFormatter

from ..pictures import PALETTE, picture, short
from .show import MOST_ARMS
from .summary import Summary

GREEN, BLUE, GREY = PALETTE[0], PALETTE[1], PALETTE[3]


def plot(path: Path, summary: Summary) -> None:
    ways = summary.ways(MOST_ARMS)
    with picture(path, 9, 1.6 + 0.36 * len(ways)) as figure:
        axes = figure.subplots()
        for place, (label, finding) in enumerate(ways):
            if told := finding.told:
                colour = BLUE if label.startswith("Always") else GREEN
                reach = [[told.below], [told.above]]
                axes.errorbar(told.mean, place, xerr=reach, fmt="o", color=colour, capsize=4)
            else:
                across = axes.get_yaxis_transform()
                axes.text(0.01, place, "cannot tell", transform=across, va="center", color=GREY)
        if logged := summary.evaluation.logged.told:
            axes.axvline(logged.mean, color=GREY, linestyle="--", linewidth=1, zorder=0)
        axes.set_yticks(range(len(ways)), [short(label, 40) for label, _ in ways])
        axes.set(
            ylim=(len(ways) - 0.5, -0.5), xlabel="Reward per impression, with its 95% interval"
        )
        if summary.is_rate:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="x", color="#e8e8e8")
        figure.suptitle(f"What each way of choosing would have earned\n{summary.heading()}")
