"""A sticky experiment's periods without the visits that a stopped arm's visitors could not make."""

from dataclasses import replace

import numpy as np

from ...bandit.analysis.finality import LateCells
from ...bandit.merging import PARTS_AT_ONCE, corrections_from_parts
from ...bandit.periods import Evidence
from ...bandit.subset import Subset
from ...store.engine.session import Session
from ...store.queries.periods import read_parts


def read_matched(
    experiment: int, arms: Subset, evidence: Evidence, unmatched: LateCells, session: Session
) -> Evidence:
    """A merged period's corrections rest on those visits too, so they are worked out anew."""
    model, counts, periods = evidence._replace(periods=unmatched.undo(evidence.periods))
    corrections = periods.corrections.copy()
    holders = np.unique(unmatched.holders(periods.starts))
    for i in holders[corrections[holders].any(axis=(1, 2))]:
        span = int(periods.starts[i]), int(periods.ends[i])
        parts = read_parts(session, experiment, span, arms, PARTS_AT_ONCE, unmatched)
        corrections[i] = corrections_from_parts(model, counts, periods.cells[i], parts)
    return Evidence(model, counts, replace(periods, corrections=corrections))
