"""Each arm's chance of being best, by adaptive quadrature over the best arm's value."""

import numpy as np

from ..arrays import Flags, Floats
from ..shapes import Shape

# A cell of the grid is halved while it holds more than this much of the best value's chance,
MOST_CHANCE = 0.1
# or this share of the chance below it, unless that is negligible,
MOST_GROWTH = 0.4
NEGLIGIBLE = 0.001
# or while it could be out by this share of the expected loss.
MOST_DOUBT = 0.04
MOST_HALVINGS = 64


def chances_of_best(shape: Shape) -> tuple[Floats, float]:
    """Each arm's chance of being best, and how far the best is expected to be above the first."""
    low, high = shape.span()
    floor = low.argmax()
    ends = [(low[0], high[0]), (low[floor], high[floor]), (high[floor], high.max())]
    axis = np.unique([np.linspace(*pair, 4) for pair in ends])
    logs = [_log_cdf(shape, axis)]
    log_best, log_first = logs[0].sum(axis=1), logs[0][:, 0]
    for _ in range(MOST_HALVINGS):
        order = axis.argsort()
        best, grid = np.exp(log_best[order]), axis[order]
        loss, unsure = _loss(shape.value(grid), np.exp(log_first[order]), best)
        middles = _middles(grid, _coarse(best) | unsure)
        if not middles.size:
            break
        logs.append(_log_cdf(shape, middles))
        axis = np.append(axis, middles)
        log_best = np.append(log_best, logs[-1].sum(axis=1))
        log_first = np.append(log_first, logs[-1][:, 0])
    return _share_out(np.concatenate(logs)[order]), loss


def _log_cdf(shape: Shape, axis: Floats) -> Floats:
    return np.log(np.maximum(shape.cdf(axis[:, None]), 1e-300))


def _coarse(best: Floats) -> Flags:
    return np.diff(best) > np.clip(MOST_GROWTH * best[1:], NEGLIGIBLE, MOST_CHANCE)


def _loss(values: Floats, first: Floats, best: Floats) -> tuple[float, Flags]:
    """The area between two distribution functions, and the cells that measure it too roughly."""
    gap, widths = first - best, np.diff(values)
    loss = float(widths @ (gap[1:] + gap[:-1]) / 2)
    negligible = 1e-5 * widths @ (first * (1 - first))[1:]
    return loss, widths * np.abs(np.diff(gap)) > MOST_DOUBT * loss + negligible


def _middles(grid: Floats, cells: Flags) -> Floats:
    """Halfway on a scale that is logarithmic far from 0, so that a vast cell shrinks quickly."""
    left, right = grid[:-1][cells], grid[1:][cells]
    unit = np.diff(grid).min()
    middles = unit * np.sinh((np.arcsinh(left / unit) + np.arcsinh(right / unit)) / 2)
    inside: Floats = middles[(left < middles) & (middles < right)]
    return inside


def _share_out(logs: Floats) -> Floats:
    """The best value's distribution function is the product of the arms', so its rise over a
    cell is owed to each arm in proportion to the rise of that arm's logarithm."""
    rises = np.maximum(np.diff(logs, axis=0), 0)
    cells = np.maximum(np.diff(np.exp(logs.sum(axis=1))), 0)
    chances: Floats = (cells / np.maximum(rises.sum(axis=1), 1e-300)) @ rises
    return chances / float(chances.sum())
