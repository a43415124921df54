"""Reading and writing experiments, arms and keys."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import func, select

from ..contexts import Layout
from ..engine.session import Session
from ..engine.statements import insert
from ..engine.transaction import Transaction
from ..rows import ARM_COLUMNS, Arm, ExperimentRow, to_json_text
from ..tables import arms, counters, experiments, keys

_SAVE_ARMS = insert(arms, [*ARM_COLUMNS, "revision"], replace=[*ARM_COLUMNS[3:], "revision"])
_EXPERIMENTS = select(*experiments.c[*ExperimentRow._fields])


def find_experiment(session: Session, name: str) -> ExperimentRow | None:
    row = session.execute(_EXPERIMENTS.filter_by(name=name)).first()
    return ExperimentRow.decode(*row) if row else None


def list_experiments(session: Session) -> list[ExperimentRow]:
    query = _EXPERIMENTS.where(experiments.c.name.is_not(None)).order_by(experiments.c.name)
    return [ExperimentRow.decode(*row) for row in session.execute(query)]


def add_experiment(
    transaction: Transaction, id: int, name: str, settings: dict[str, Any], layouts: list[Layout]
) -> None:
    row = {
        "id": id,
        "name": name,
        "settings": to_json_text(settings),
        "layouts": to_json_text(layouts),
    }
    stamps = {"created_at": transaction.now, "revision": transaction.stamp_edit()}
    transaction.execute(experiments.insert(), row | stamps)


def save_settings(
    transaction: Transaction, experiment: int, settings: dict[str, Any], layouts: list[Layout]
) -> None:
    _change(transaction, experiment, settings=to_json_text(settings), layouts=to_json_text(layouts))


def leave_tombstone(transaction: Transaction, experiment: int) -> None:
    _change(transaction, experiment, name=None, settings="{}", layouts=None)


def _change(transaction: Transaction, experiment: int, **values: str | None) -> None:
    change = experiments.update().filter_by(id=experiment)
    transaction.execute(change.values(**values, revision=transaction.stamp_edit()))


def save_arms(transaction: Transaction, changed: Sequence[Arm]) -> None:
    revision = transaction.stamp_edit()
    transaction.write(_SAVE_ARMS, [(*arm.encode(), revision) for arm in changed])


def find_arm(session: Session, experiment: int, name: str) -> Arm | None:
    query = select(*arms.c[*ARM_COLUMNS]).filter_by(experiment=experiment, name=name)
    row = session.execute(query).first()
    return Arm.decode(*row) if row else None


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
