"""Pruning old decisions into per-arm totals, so that the counters still add up."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import Table, select

from ...bandit.context.sample import MOST_ROWS
from ...bandit.model import Kind
from ..engine.session import Session
from ..engine.statements import delete, insert, update
from ..engine.transaction import Transaction
from ..queries.decisions import earned, find_decisions, find_events, find_returns
from ..tables import archived, decisions, events, retained
from ..totals import Totals
from .deletion import SLICE

_DELETE_DECISIONS, _DELETE_EVENTS = (delete(list(t.primary_key)) for t in (decisions, events))
_SET_RETAINED = update(retained, ["value"])
_SAVE_ARCHIVED = insert(archived, archived.c.keys(), replace=["impressions", "hits", "sums"])


def read_totals(session: Session, table: Table, experiment: int) -> dict[int, Totals]:
    """By arm, from `counters` or `archived`."""
    totals: dict[int, Totals] = defaultdict(Totals)
    for row in session.execute(select(table).filter_by(experiment=experiment)):
        totals[row.arm] = Totals.decode(row.impressions, row.hits, row.sums)
    return totals


def has_decision_before(session: Session, experiment: int, before: int) -> bool:
    first = select(decisions.c.at).filter_by(experiment=experiment).order_by(decisions.c.id)
    return any(at < before for at in session.execute(first.limit(1)).scalars())


class Pruning(NamedTuple):
    experiment: int
    kind: Kind
    after: int
    before: int
    retains: bool  # whether the contextual model needs what is pruned


def prune(transaction: Transaction, parts: list[Pruning]) -> list[int | None]:
    return [_prune_slice(transaction, *part) for part in parts]


def _prune_slice(
    transaction: Transaction, experiment: int, kind: Kind, after: int, before: int, retains: bool
) -> int | None:
    """Archive decisions past the id `after` that were last used before this time.

    Returns the id to go on from, or None on reaching decisions that are too young.
    """
    own = decisions.c.experiment == experiment
    query = select(decisions.c.id, decisions.c.at).where(own, decisions.c.id > after)
    rows = transaction.execute(query.order_by(decisions.c.id).limit(SLICE)).all()
    found = find_decisions(transaction, [(experiment, row.id) for row in rows])
    firsts = {ref: decision for ref, decision in found.items() if decision.first is None}
    returns, totals = (
        find_returns(transaction, firsts),
        read_totals(transaction, archived, experiment),
    )
    ids: list[int] = []
    outcomes = []
    for ref, first in firsts.items():
        together = [first, *returns[ref]]  # a sticky visitor's decisions go all at once, or stay
        if max(decision.last_served for decision in together) < before:
            totals[first.arm].impressions += first.seen
            totals[first.arm].add_hits(kind, counted := earned(kind, together), 1)
            outcomes += [(*ref, counted)] * first.seen
            ids += (decision.id for decision in together)
    if retains:
        _retain(transaction, experiment, outcomes)
    transaction.write(_DELETE_DECISIONS, [(experiment, id) for id in ids])
    # Senders' own ids stay, or one sent again could credit its visitor's next decision.
    theirs = find_events(transaction, of_decisions=[(experiment, id) for id in ids])
    transaction.write(_DELETE_EVENTS, [(experiment, key) for _, key in theirs if key[0] != "#"])
    transaction.write(
        _SAVE_ARCHIVED,
        [
            (experiment, arm, t.impressions, t.hits, t.sums and str(t.sums))
            for arm, t in totals.items()
        ],
    )
    return rows[-1].id if len(rows) == SLICE and any(row.at < before for row in rows) else None


def _retain(
    transaction: Transaction, experiment: int, outcomes: list[tuple[int, int, float | None]]
) -> None:
    """Keeps the newest few, without their visitors."""
    names, ids = retained.c.keys(), [id for _, id, _ in outcomes]
    rows = select(*decisions.c[*names]).where(
        decisions.c.experiment == experiment, decisions.c.id.in_(ids)
    )
    transaction.execute(retained.insert().from_select(names, rows))
    transaction.write(_SET_RETAINED, outcomes)
    own = retained.c.experiment == experiment
    too_old = select(retained.c.id).where(own).order_by(retained.c.id.desc()).offset(MOST_ROWS)
    transaction.execute(
        retained.delete().where(own, retained.c.id <= too_old.limit(1).scalar_subquery())
    )
