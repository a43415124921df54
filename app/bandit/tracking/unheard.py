"""The periods in which a metric went silent on all arms, since its own tracking was broken.

They are only kept from a `min` guardrail, which is little loss, so it takes far less proof than
the alarm for the reward does.
"""

import numpy as np

from ..arrays import HITS, IMPRESSIONS, Flags, Floats, ratio
from ..estimation.pending import LEAST_EXPECTED
from .silences import FILLED

FAINT = 0.1  # of the usual rate
SIGN_OF_LIFE = 3  # hits


def unheard_periods(earlier: Floats, cells: Floats, only_sure: bool = False) -> Flags:
    """Of `cells`, by (period, arm, field). `earlier` is the sum of the cells before them."""
    unheard, heard, first = np.zeros(len(cells), dtype=bool), earlier.copy(), 0
    for i in range(len(cells) + 1):
        hits, shown = heard[:, HITS], heard[:, IMPRESSIONS]
        rates = ratio(hits + 1, shown + ratio(shown.sum(), hits.sum())) * hits.any()
        is_last = i == len(cells)
        if not is_last and cells[i, :, HITS].sum() <= FAINT * cells[i, :, IMPRESSIONS] @ rates:
            continue
        run = cells[first:i].sum(axis=0)
        expected = run[:, IMPRESSIONS] * rates
        if first < i and not _others_earned(run[:, HITS], expected):
            if expected.sum() > LEAST_EXPECTED or not hits.any():
                unheard[max(first - 1, 0) : i + 1] = True  # its neighbours hold its edges
                first = i
            unheard[first:] |= is_last and not only_sure  # which may be the start of one
        heard += cells[first : i + 1].sum(axis=0)
        first = i + 1
    return unheard


def _others_earned(hits: Floats, expected: Floats) -> bool:
    """If so, the arm that lacks the most is silent alone, and that counts against it."""
    others = np.arange(len(hits)) != expected.argmax()
    return bool(hits @ others >= max(SIGN_OF_LIFE, FILLED * expected @ others))
