"""The data behind an experiment's charts, which the browser draws."""

from typing import Any

import numpy as np

from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL, Floats
from .figures import counted
from .readout import Readout

COLOURS = 6  # as many as stay distinct to colour-blind readers; other arms are pooled in grey
BY_RANK = 4  # the remaining colours go to the arms that had the most traffic
MOST_STEPS = 30
CURVE_POINTS = 80


def colours(readout: Readout) -> dict[int, int]:
    """The charted arms' positions, best first, each with its colour's number."""
    impressions = readout.counts.impressions
    shown = [arm.position for arm in readout.ranked if impressions[arm.position]]
    busiest = sorted(shown[BY_RANK:], key=lambda i: -impressions[i])
    chosen = {*shown[:BY_RANK], *busiest[: COLOURS - BY_RANK]}
    # A colour follows from the arm's position where it can, so that it outlasts changes of rank.
    free, given = list(range(COLOURS)), {}
    for i in sorted(chosen):
        if i % COLOURS in free:
            given[i] = free.pop(free.index(i % COLOURS))
    given |= zip(sorted(chosen - given.keys()), free, strict=False)
    return {i: given[i] for i in shown if i in chosen}


def chart_data(readout: Readout, colours: dict[int, int]) -> dict[str, Any]:
    charted = list(colours)
    series: list[dict[str, Any]] = [
        {"name": readout.arms[i].name, "colour": colour} for i, colour in colours.items()
    ]
    x, heights = _curves(readout, charted)
    for each, i, xs, ys in zip(series, charted, x, heights, strict=True):
        if readout.tried[i]:
            each["belief"] = {"x": _listed(xs), "y": _listed(ys.round(3))}
    if others := int(np.count_nonzero(readout.counts.impressions)) - len(charted):
        series.append({"name": counted(others, "other arm"), "colour": "others"})
    times, cells = _steps(readout, charted)
    trials = readout.measure.kind.trials(cells[..., IMPRESSIONS], cells[..., HITS])
    with np.errstate(divide="ignore", invalid="ignore"):
        lines = {
            "share": (cells[..., IMPRESSIONS] / cells[..., IMPRESSIONS].sum(1)[:, None]).round(4),
            "recent": cells[..., TOTAL] / trials,
            "running": cells[..., TOTAL].cumsum(0) / trials.cumsum(0),
        }
    for column, each in enumerate(series):
        each |= {name: _listed(values[:, column]) for name, values in lines.items()}
    return {"format": readout.measure.format, "times": times, "series": series}


def _curves(readout: Readout, arms: list[int]) -> tuple[Floats, Floats]:
    """Heights are evened out, or a well-known arm's spike would flatten all the others."""
    x, density = readout.summary.curves(arms, CURVE_POINTS)
    peaks = np.fmax(density.max(axis=1, keepdims=True), 1e-300)
    return x, density / peaks * np.fmax((peaks / peaks.max()) ** 0.4, 0.1)


def _steps(readout: Readout, arms: list[int]) -> tuple[list[int], Floats]:
    """Periods pooled into even steps of time: the milliseconds at which the first step starts
    and each one ends, and their cells, with a last column for all other arms."""
    periods = readout.periods
    used = periods.cells[..., IMPRESSIONS].any(axis=1)
    if not used.any():
        return [], np.zeros((0, len(arms) + 1, 3))
    cells, start = periods.cells[used], periods.starts[used][0]
    ends = np.maximum.accumulate(periods.ends[used])
    others = np.delete(cells, arms, axis=1).sum(axis=1, keepdims=True)
    step = ((ends - start) / (ends[-1] - start + 1) * MOST_STEPS).astype(int)
    firsts = np.unique(step, return_index=True)[1]
    times = np.append(start, np.maximum.reduceat(ends, firsts)) // 1000
    return times.tolist(), np.add.reduceat(np.hstack([cells[:, arms], others]), firsts)


def _listed(values: Floats) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]
