"""Reading and writing experiments, arms and keys."""

from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import Any

from sqlalchemy import func, select

from ..engine.session import Session
from ..engine.statements import insert, matching
from ..engine.transaction import Transaction
from ..rows import ARM_COLUMNS, Arm, ExperimentRow, KeyRow
from ..tables import IS_LIVE, arms, counters, experiments, keys

_SAVE_ARMS = insert(arms, [*ARM_COLUMNS, "revision"], replace=[*ARM_COLUMNS[2:], "revision"])
_ARMS_NAMED = matching([arms.c.experiment, arms.c.name], list(arms.c[*ARM_COLUMNS]))
_EXPERIMENTS = select(*experiments.c[*ExperimentRow._fields])


def find_experiment(session: Session, name: str) -> ExperimentRow | None:
    row = session.execute(_EXPERIMENTS.filter_by(name=name)).first()
    return ExperimentRow.decode(*row) if row else None


def read_settings(session: Session, experiment: int) -> dict[str, Any]:
    return ExperimentRow.decode(
        *session.execute(_EXPERIMENTS.filter_by(id=experiment)).one()
    ).settings


def list_experiments(session: Session) -> list[ExperimentRow]:
    query = _EXPERIMENTS.where(experiments.c.name.is_not(None)).order_by(experiments.c.name)
    return [ExperimentRow.decode(*row) for row in session.execute(query)]


def add_experiment(transaction: Transaction, row: ExperimentRow) -> None:
    transaction.execute(experiments.insert(), row.encode() | {"revision": transaction.stamp_edit()})


def save_experiment(transaction: Transaction, row: ExperimentRow) -> None:
    _change(transaction, row.id, **row.encode())


def leave_tombstone(transaction: Transaction, experiment: int) -> None:
    _change(transaction, experiment, name=None, settings="{}", layouts=None, status=None)


def _change(transaction: Transaction, experiment: int, **values: Any) -> None:
    change = experiments.update().filter_by(id=experiment)
    transaction.execute(change.values(**values, revision=transaction.stamp_edit()))


def save_arms(transaction: Transaction, changed: Sequence[Arm]) -> None:
    revision = transaction.stamp_edit()
    transaction.write(_SAVE_ARMS, [(*arm.encode(), revision) for arm in changed])


def find_arms(session: Session, experiment: int, names: Iterable[str]) -> dict[str, Arm]:
    rows = session.fetch(_ARMS_NAMED, [(experiment, name) for name in names if "\0" not in name])
    return {arm.name: arm for arm in starmap(Arm.decode, rows)}


def active_arms(session: Session, experiment: int) -> list[Arm]:
    query = select(*arms.c[*ARM_COLUMNS]).filter_by(experiment=experiment, state="active")
    return list(starmap(Arm.decode, session.execute(query)))


def count_arms(session: Session, experiment: int) -> tuple[int, int]:
    """How many there are, and how many of them are live."""
    own = arms.c.experiment == experiment
    last = select(func.max(arms.c.position)).where(own).correlate(None).scalar_subquery()
    total, live = session.execute(
        select(last + 1, func.count()).select_from(arms).where(own, IS_LIVE)
    ).one()
    return total or 0, live


def has_impressions(session: Session, experiment: int, arm: int) -> bool:
    query = select(counters.c.impressions).filter_by(experiment=experiment, arm=arm)
    return bool(session.execute(query).scalar())


def add_key(transaction: Transaction, key: KeyRow) -> None:
    transaction.execute(keys.insert(), key._asdict() | {"revision": transaction.stamp_edit()})


def revoke_key(transaction: Transaction, id: str) -> KeyRow | None:
    """The key as it was, unless there is none to revoke."""
    found = transaction.execute(select(*keys.c[*KeyRow._fields]).filter_by(id=id, revoked=False))
    if (row := found.first()) is None:
        return None
    change = keys.update().filter_by(id=id)
    transaction.execute(change.values(revoked=True, revision=transaction.stamp_edit()))
    return KeyRow(*row)
