"""Writing experiments, arms and keys."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import func, select

from ..engine.session import Session
from ..engine.statements import insert
from ..engine.transaction import Transaction
from ..tables import arms, counters, experiments, keys

_SAVE_ARMS = insert(arms, arms.c.keys(), replace=arms.c.keys()[3:])


def find_experiment(session: Session, name: str) -> Sequence[Any] | None:
    """Its id and its settings."""
    query = select(experiments.c.id, experiments.c.settings).filter_by(name=name)
    return session.execute(query).first()


def add_experiment(transaction: Transaction, id: int, name: str, settings: str) -> None:
    row = {"id": id, "name": name, "settings": settings, "created_at": transaction.now}
    transaction.execute(experiments.insert(), row | {"revision": transaction.stamp_edit()})


def change_experiment(transaction: Transaction, experiment: int, **values: str | None) -> None:
    change = experiments.update().filter_by(id=experiment)
    transaction.execute(change.values(**values, revision=transaction.stamp_edit()))


def save_arms(transaction: Transaction, experiment: int, rows: Sequence[Sequence[Any]]) -> None:
    """Each row holds the table's columns from `position` to `ends_at`."""
    revision = transaction.stamp_edit()
    transaction.write(_SAVE_ARMS, [(experiment, *row, revision) for row in rows])


def find_arm(session: Session, experiment: int, name: str) -> Sequence[Any] | None:
    query = select(*list(arms.c)[1:-1]).filter_by(experiment=experiment, name=name)
    return session.execute(query).first()


def count_arms(session: Session, experiment: int) -> tuple[int, int]:
    """How many there are, and how many of them are live."""
    query = select(func.count(), func.count().filter(arms.c.state != "retired"))
    total, live = session.execute(query.where(arms.c.experiment == experiment)).one()
    return total, live


def has_impressions(session: Session, experiment: int, arm: int) -> bool:
    query = select(counters.c.impressions).filter_by(experiment=experiment, arm=arm)
    return bool(session.execute(query).scalar())


def add_key(transaction: Transaction, id: str, name: str, role: str, digest: bytes) -> None:
    row = {"id": id, "name": name, "role": role, "digest": digest, "created_at": transaction.now}
    transaction.execute(
        keys.insert().values(**row, revoked=False, revision=transaction.stamp_edit())
    )


def revoke_key(transaction: Transaction, id: str) -> bool:
    change = keys.update().filter_by(id=id, revoked=False)
    revoked = change.values(revoked=True, revision=transaction.stamp_edit())
    return transaction.execute(revoked).rowcount > 0
