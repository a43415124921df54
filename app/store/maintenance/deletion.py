"""Removing the rows of deleted experiments, a slice at a time."""

from sqlalchemy import select, tuple_

from .. import tables
from ..engine.session import Session
from ..engine.transaction import REMEMBERED, Transaction
from ..tables import arms, experiments

SLICE = 2000

# The arms go last: while any is left, a server that starts knows that there is work to finish.
_OWNED = [table for table in tables.metadata.tables.values() if "experiment" in table.c]
_OWNED.sort(key=lambda table: table is arms)
_IS_TOMBSTONE = experiments.c.name.is_(None)
_HAS_ARMS = select(arms).where(arms.c.experiment == experiments.c.id).exists()


def unfinished_deletions(session: Session) -> list[int]:
    query = select(experiments.c.id).where(_IS_TOMBSTONE, _HAS_ARMS)
    return list(session.execute(query).scalars())


def purge_slice(transaction: Transaction, experiment: int) -> bool:
    """Whether rows may be left. The last slice also clears away old tombstones."""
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
    old = experiments.c.revision < transaction.revision - REMEMBERED
    transaction.execute(experiments.delete().where(_IS_TOMBSTONE, old, ~_HAS_ARMS))
    return False
