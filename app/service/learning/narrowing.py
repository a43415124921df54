"""Sorting a sample's rows by the arms that their requests ruled out, or may have.

The log does not say whether a request would have ruled out an arm that was not live. Before the
arm that takes only easy requests was added, the hard ones look just like them.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import compress, starmap
from operator import and_, or_

import numpy as np

from ...bandit.arrays import Ints
from ...bandit.context.sample import CandidateSet
from ...store.engine.session import Session
from ...store.queries.lineups import find_lineup
from ...store.queries.samples import Page
from ..experiments.targeting import matters

BUSIEST_ARMS = 64  # only for these does the fit ask whether a request allowed them
LATELY = 0.03  # the newest share of a sample

# By lineup, a bit for each arm that some requests rule out, but that was not live.
# It is empty if too few requests are narrowed to matter.
Doubts = dict[int | None, int]


def read_doubts(experiment: int, pages: list[Page], session: Session) -> Doubts:
    narrowed = sum(page.weight @ np.fromiter(map(bool, page.barred), bool) for page in pages)
    if not matters(narrowed, sum(page.weight.sum() for page in pages)):
        return {}
    ruled_out = reduce(or_, (bits for page in pages for bits in page.barred))
    lineups = {id for page in pages for id in set(page.lineup)}
    return {id: ruled_out & ~find_lineup(session, experiment, id or 0) for id in lineups}


def comparable(pages: list[Page], doubts: Doubts) -> list[Page]:
    """Leaves out version 0.1.0's rows, which have no lineup, nor the arms that were ruled out."""
    return _keeping(pages, lambda _, id: id is not None) if None in doubts else pages


def absent_arms(pages: list[Page], doubts: Doubts) -> list[int]:
    """Those that some requests ruled out, and that have not been live lately.

    They could be compared only in the past, and would keep all other arms there with them.
    """
    if not doubts:
        return []
    at, lineups = np.concatenate([p.at for p in pages]), (id for _, id in _rows(pages))
    latest = set(compress(lineups, at >= np.quantile(at, 1 - LATELY, method="lower")))
    bits = reduce(and_, (doubts[id] for id in latest))
    return [arm for arm in range(bits.bit_length()) if bits >> arm & 1]


def unnarrowed(pages: list[Page], doubts: Doubts, absent: list[int], sticky: bool) -> list[Page]:
    """Keeps the rows whose request surely allowed every arm, save `absent` ones that had gone."""
    present = ~sum(1 << arm for arm in absent)
    doubts = {id: bits & present for id, bits in doubts.items()}
    cut_short = sticky and doubts  # any visitor may have been moved since
    return _keeping(pages, lambda barred, id: not (cut_short or barred or doubts.get(id)))


def candidate_sets(
    pages: list[Page], doubts: Doubts, rows_by_arm: Ints
) -> tuple[Ints, dict[int, CandidateSet]]:
    """An arm that is in doubt counts as ruled out, but in a set apart from where it surely was."""
    busiest = np.argsort(-rows_by_arm, kind="stable")[:BUSIEST_ARMS].tolist()
    mask, ids = sum(1 << arm for arm in busiest), {(0, 0): 0}
    doubts = {id: bits & mask for id, bits in doubts.items()}
    keys = ((barred & mask, doubts.get(id, 0)) for barred, id in _rows(pages))
    candidates = [ids.setdefault(key, len(ids)) for key in keys]
    sets = {
        id: CandidateSet([arm for arm in busiest if bits >> arm & 1], excluded=True)
        for bits, id in ((barred | in_doubt, id) for (barred, in_doubt), id in ids.items())
    }
    return np.array(candidates), sets


def _keeping(pages: list[Page], keeps: Callable[[int, int | None], bool]) -> list[Page]:
    return [p._replace(weight=p.weight * list(starmap(keeps, _rows([p])))) for p in pages]


def _rows(pages: list[Page]) -> Iterator[tuple[int, int | None]]:
    return (row for page in pages for row in zip(page.barred, page.lineup, strict=True))
