"""Removing rows a slice at a time: those of deleted experiments, and old decisions."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import select, tuple_

from . import tables
from .session import Session
from .statements import insert
from .tables import archived, arms, decisions, events, experiments
from .totals import Rule, Sums, Totals
from .transaction import Transaction

SLICE = 2000
_SAVE_ARCHIVED = insert(archived, archived.c.keys(), replace=["impressions", "hits", "sums"])

# The arms go last: while any is left, a server that starts knows that there is work to finish.
_OWNED = [table for table in tables.metadata.tables.values() if "experiment" in table.c]
_OWNED.sort(key=lambda table: table is arms)


def unfinished_deletions(session: Session) -> list[int]:
    has_arms = select(arms).where(arms.c.experiment == experiments.c.id).exists()
    query = select(experiments.c.id).where(experiments.c.name.is_(None), has_arms)
    return list(session.execute(query).scalars())


def purge_slice(transaction: Transaction, experiment: int) -> bool:
    """Whether rows may be left."""
    for table in _OWNED:
        key = list(table.primary_key)[1:]
        own = table.c.experiment == experiment
        past = select(*key).where(own).order_by(*key).offset(SLICE).limit(1)
        end = transaction.execute(past).first()
        if end is not None:
            bound = tuple_(*end, types=[column.type for column in key])
            transaction.execute(table.delete().where(own, tuple_(*key) < bound))
            return True
        transaction.execute(table.delete().where(own))
    return False


class Pruning(NamedTuple):
    experiment: int
    rule: Rule
    after: int
    before: int


def prune(transaction: Transaction, parts: list[Pruning]) -> list[int | None]:
    return [_prune_slice(transaction, *part) for part in parts]


def _prune_slice(
    transaction: Transaction, experiment: int, rule: Rule, after: int, before: int
) -> int | None:
    """Archive decisions past the id `after` that were last used before this time.

    Returns the id to go on from, or None on reaching decisions that are too young.
    """
    own = decisions.c.experiment == experiment
    query = select(decisions).where(own, decisions.c.id > after).order_by(decisions.c.id)
    rows = transaction.execute(query.limit(SLICE)).all()
    old = [row for row in rows if (row.renewed_at or row.at) < before]
    totals: dict[int, Totals] = defaultdict(Totals)
    mine = archived.c.experiment == experiment, archived.c.arm.in_({row.arm for row in old})
    for _, arm, impressions, hits, sums in transaction.execute(select(archived).where(*mine)):
        totals[arm] = Totals(impressions, hits, Sums.parse(sums) if sums else None)
    for row in old:
        totals[row.arm].add(rule, row.value, int(row.seen))
    ids = [row.id for row in old]
    transaction.execute(decisions.delete().where(own, decisions.c.id.in_(ids)))
    transaction.execute(
        events.delete().where(events.c.experiment == experiment, events.c.decision.in_(ids))
    )
    transaction.write(
        _SAVE_ARCHIVED,
        [
            (experiment, arm, t.impressions, t.hits, t.sums and str(t.sums))
            for arm, t in totals.items()
        ],
    )
    return rows[-1].id if len(rows) == SLICE and any(row.at < before for row in rows) else None
