"""The data behind an experiment's charts, which the browser draws."""

from itertools import pairwise
from typing import Any

import numpy as np

from ...bandit.arrays import HITS, IMPRESSIONS, TOTAL, Floats
from ...clock import SECOND
from .creatives import words
from .figures import counted
from .readout import Readout

COLOURS = 6  # as many as stay distinct to colour-blind readers; other arms are pooled in grey
BY_RANK = 4  # the remaining colours go to the arms that had the most traffic
MOST_STEPS = 30
SHORTEST_STEP = 5 * SECOND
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


def chart_data(
    readout: Readout, colours: dict[int, int], gaps: list[tuple[int, int]]
) -> dict[str, Any]:
    charted = list(colours)
    series: list[dict[str, Any]] = [
        {"name": readout.arms[i].name, "words": words(readout.arms[i]), "colour": colour}
        for i, colour in colours.items()
    ]
    x, heights = _curves(readout, charted)
    for each, i, xs, ys in zip(series, charted, x, heights, strict=True):
        if readout.tried[i]:
            each["belief"] = {"x": _listed(xs), "y": _listed(ys.round(3))}
    if others := int(np.count_nonzero(readout.counts.impressions)) - len(charted):
        series.append({"name": counted(others, "other arm"), "words": "", "colour": "others"})
    edges, cells = _steps(readout, charted)
    spans, steps = _without_gaps(edges, gaps)
    trials = readout.measure.kind.trials(cells[..., IMPRESSIONS], cells[..., HITS])
    with np.errstate(divide="ignore", invalid="ignore"):
        lines = {
            "share": (cells[..., IMPRESSIONS] / cells[..., IMPRESSIONS].sum(1)[:, None]).round(4),
            "recent": cells[..., TOTAL] / trials,
            "running": cells[..., TOTAL].cumsum(0) / trials.cumsum(0),
        }
    for column, each in enumerate(series):
        each |= {name: _listed(values[steps, column]) for name, values in lines.items()}
    return {"format": readout.measure.format, "spans": spans, "series": series}


def _curves(readout: Readout, arms: list[int]) -> tuple[Floats, Floats]:
    """Heights are evened out, or a well-known arm's spike would flatten all the others."""
    x, density = readout.summary.curves(arms, CURVE_POINTS)
    peaks = np.fmax(density.max(axis=1, keepdims=True), 1e-300)
    return x, density / peaks * np.fmax((peaks / peaks.max()) ** 0.4, 0.1)


def _steps(readout: Readout, arms: list[int]) -> tuple[list[int], Floats]:
    """Periods pooled into even steps of time: the times at which each step starts and the last
    one ends, and their cells, with a last column for all other arms."""
    periods = readout.periods
    used = periods.cells[..., IMPRESSIONS].any(axis=1)
    if not used.any():
        return [], np.zeros((0, len(arms) + 1, 3))
    cells, starts = periods.cells[used], periods.starts[used]
    ends = np.maximum.accumulate(periods.ends[used])
    places = readout.tracked.places(np.array(arms, np.int64))  # -1 if long retired
    own = cells[:, places] * (places >= 0)[:, None]
    others = np.delete(cells, places[places >= 0], axis=1).sum(axis=1, keepdims=True)
    step = (ends - starts[0]) // _step_length(starts[0], ends[-1])
    firsts = np.unique(step, return_index=True)[1]
    edges = np.append(starts[firsts], ends[-1])
    return edges.tolist(), np.add.reduceat(np.hstack([own, others]), firsts)


def _step_length(start: int, end: int) -> int:
    return max((end - start) // MOST_STEPS + 1, SHORTEST_STEP)


def _without_gaps(
    edges: list[int], gaps: list[tuple[int, int]]
) -> tuple[list[tuple[int, int]], list[int]]:
    """The spans of time that had traffic, in milliseconds, and the step that each is part of.

    A span before a gap or at the end is wide enough to be seen, even if it took no time.
    """
    least = _step_length(edges[0], edges[-1]) if edges else 0
    spans, steps = [], []
    for step, (start, end) in enumerate(pairwise(edges)):
        for silent_from, silent_until in gaps:
            if start <= silent_from < end:
                spans.append((start, max(silent_from, start + least)))
                steps.append(step)
                start = silent_until
        is_last = step == len(edges) - 2
        if is_last or start < end:
            spans.append((start, max(end, start + least) if is_last else end))
            steps.append(step)
    return [(start // 1000, end // 1000) for start, end in spans], steps


def _listed(values: Floats) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]
