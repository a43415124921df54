"""Terms that move all arms alike, so that arms are compared only on like traffic: the period, and
the set of candidates, which says something about the visitor."""

from itertools import chain

import numpy as np

from ...arrays import Ints
from ..encoding import learn_encoding
from ..sample import Sample
from .regression import Control
from .shrinkage import SPREADS

# Where periods end, as shares of the sample's span. The last are short: their rewards are pending.
PERIOD_ENDS = np.append(np.arange(1, 20) / 20, [0.975, 0.9875])
PERIOD_PRIOR = np.log([0.4, 0.15, 0.15, 0.15, 0.08, 0.04, 0.02, 0.01])
MOST_SETS = 12
MOST_BARRED_ARMS = 24
# A candidate set's effect is taken to be large, so that only like requests can speak for an arm.
SET_PRIOR = np.where(SPREADS == 2, 0, -np.inf)


def period_term(position: Ints) -> Control:
    elapsed = position - position.min(initial=np.iinfo(np.int64).max)
    cells = np.searchsorted(PERIOD_ENDS * elapsed.max(initial=0), elapsed)
    return Control(cells, len(PERIOD_ENDS) + 1, PERIOD_PRIOR)


def audience_terms(sample: Sample, arms: int) -> list[Control]:
    divisions = *_by_candidates(sample, arms), *sample.divisions
    return [Control(c, int(c.max()) + 1, SET_PRIOR) for c in divisions if (c != c[:1]).any()]


def _by_candidates(sample: Sample, arms: int) -> list[Ints]:
    """One for the commonest sets. Since each set may be rare, also one for each arm that is often
    barred and often not."""
    if sample.candidates is None or not sample.candidates.any():
        return []
    encoding = learn_encoding(sample.candidates, MOST_SETS)
    columns = [encoding.codes(sample.candidates), *_barred(sample, sample.candidates, arms)]
    # Two columns that divide the rows alike would count the same doubt twice.
    distinct = {(column == column[0]).tobytes(): column for column in reversed(columns)}
    return list(distinct.values())


def _barred(sample: Sample, candidates: Ints, arms: int) -> list[Ints]:
    """For the arms that divide the rows most evenly, 1 in each row that could not get the arm."""
    ids, row_set, rows = np.unique(candidates, return_inverse=True, return_counts=True)
    sets = [sample.candidate_sets.get(key, ((), True)) for key in ids.tolist()]
    excluded = np.array([flag for _, flag in sets])
    # In parts, since there may be a set for each row, and other threads wait for each call.
    parts = [sets[first : first + 1000] for first in range(0, len(sets), 1000)]
    named = np.concatenate([np.fromiter(chain(*(s[0] for s in p)), np.int32) for p in parts])
    owner = np.repeat(np.arange(len(sets), dtype=np.int32), [len(listed) for listed, _ in sets])
    signed = np.where(excluded, rows, -rows)
    barred = rows[~excluded].sum() + np.bincount(named, signed[owner], arms)
    balance = np.minimum(barred, len(candidates) - barred)
    columns = []
    for arm in np.argsort(-balance, kind="stable")[:MOST_BARRED_ARMS]:
        if balance[arm]:
            lists_arm = np.bincount(owner[named == arm], minlength=len(sets)) > 0
            columns.append((lists_arm == excluded)[row_set].astype(np.int64))
    return columns
