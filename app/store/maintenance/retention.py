"""Pruning old decisions into per-arm totals, so that the counters still add up."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import Table, select

from ...bandit.model import Kind
from ..engine.session import Session
from ..engine.statements import insert
from ..engine.transaction import Transaction
from ..tables import archived, decisions, events
from ..totals import Totals
from .deletion import SLICE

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


def prune(transaction: Transaction, parts: list[Pruning]) -> list[int | None]:
    return [_prune_slice(transaction, *part) for part in parts]


def _prune_slice(
    transaction: Transaction, experiment: int, kind: Kind, after: int, before: int
) -> int | None:
    """Archive decisions past the id `after` that were last used before this time.

    Returns the id to go on from, or None on reaching decisions that are too young.
    """
    own = decisions.c.experiment == experiment
    query = select(decisions).where(own, decisions.c.id > after).order_by(decisions.c.id)
    rows = transaction.execute(query.limit(SLICE)).all()
    old = [row for row in rows if (row.renewed_at or row.at) < before]
    totals = read_totals(transaction, archived, experiment)
    for row in old:
        totals[row.arm].impressions += row.seen
        totals[row.arm].add_rewards(kind, row.value, 1)
    ids = [row.id for row in old]
    transaction.execute(decisions.delete().where(own, decisions.c.id.in_(ids)))
    # Senders' own ids stay, or one sent again could credit its visitor's next decision.
    theirs = events.c.experiment == experiment, events.c.decision.in_(ids)
    transaction.execute(events.delete().where(*theirs, ~events.c.key.startswith("#")))
    transaction.write(
        _SAVE_ARCHIVED,
        [
            (experiment, arm, t.impressions, t.hits, t.sums and str(t.sums))
            for arm, t in totals.items()
        ],
    )
    return rows[-1].id if len(rows) == SLICE and any(row.at < before for row in rows) else None
