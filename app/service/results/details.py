"""What explains a report to a reader: how much the cap left out, and when there was no traffic."""

from functools import partial

import numpy as np

from ...bandit.arrays import IMPRESSIONS
from ...bandit.kinds.amounts import AmountKind
from ...bandit.periods import LONGEST_PERIOD, Periods
from ...clock import DAY, SECOND
from ...store.queries.details import read_excess, read_parts_around
from ..experiments.state import Experiment
from ..runtime.service import Service

LONGEST_LOG = 1_000_000  # impressions; reading more would take too long for a page
GAPS_IN_A_LIFE = 15  # a silence counts once it is this part of the experiment's life


async def above_the_cap(service: Service, experiment: Experiment) -> dict[int, float] | None:
    """By arm, or None if the log is too long to tell, or may have been pruned of it."""
    kind, counts = experiment.kind, experiment.counts
    largest = (counts.mean + np.sqrt(counts.scatter)).max()  # that any one hit can be
    if not isinstance(kind, AmountKind) or largest < 0.999 * kind.cap:
        return {}
    if counts.impressions.sum() > LONGEST_LOG:
        return None
    found = await service.database.read(lambda s: read_excess(s, experiment.id, kind.cap))
    return None if service.settings.retention_days and not found else found


async def gaps(service: Service, experiment: int, periods: Periods) -> list[tuple[int, int]]:
    """The long stretches with no traffic, in order. The day between daily reports is none."""
    used = periods.cells[..., IMPRESSIONS].any(axis=1)
    starts, ends = periods.starts[used].tolist(), periods.ends[used].tolist()
    if not starts:
        return []
    least = max((ends[-1] - starts[0]) // GAPS_IN_A_LIFE, 60 * SECOND)
    found = set(zip(ends, starts[1:], strict=False))
    within = [t for a, b in zip(starts, ends, strict=True) for t in range(a + least, b, least)]
    if within:  # a merged period can span one
        read = partial(read_parts_around, experiment=experiment, times=within)
        found |= {
            (before + LONGEST_PERIOD, after)
            for before, after in await service.database.read(read)
            if any(a <= before and after <= b for a, b in zip(starts, ends, strict=True))
        }
    return sorted((a, b) for a, b in found if b - a > least and abs(b - a - DAY) > DAY // 12)
