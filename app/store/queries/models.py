"""Each experiment's contextual model, which one worker fits and the others load."""

from struct import Struct
from typing import NamedTuple

from sqlalchemy import select

from ...bandit.context.model import ContextModel
from ...bandit.context.serialise import FORMAT, from_bytes, to_bytes
from ..engine.session import Session
from ..engine.transaction import Transaction
from ..tables import experiments, models

_SEEN = Struct("<3d")


class Seen(NamedTuple):
    """An experiment's totals over all arms."""

    impressions: float
    hits: float
    total: float


class StoredModel(NamedTuple):
    model: ContextModel
    seen: Seen  # when it was fitted
    revision: int = 0


def encode_model(model: ContextModel, seen: Seen) -> bytes:
    return _SEEN.pack(*seen) + to_bytes(model)


def read_model(session: Session, experiment: int) -> StoredModel | None:
    query = select(models.c.data, models.c.revision).filter_by(experiment=experiment, format=FORMAT)
    row = session.execute(query.where(models.c.data.is_not(None))).first()
    if row is None:
        return None
    seen = Seen(*_SEEN.unpack_from(row.data))
    return StoredModel(from_bytes(row.data[_SEEN.size :]), seen, row.revision)


def claim_model(transaction: Transaction, experiment: int, revision: int, span: int) -> bool:
    """Whether the caller may fit the model that follows `revision`. For `span`, no other may."""
    key, until = {"experiment": experiment, "format": FORMAT}, transaction.now + span
    row = transaction.execute(
        select(*models.c["revision", "claimed_until"]).filter_by(**key)
    ).first()
    if row is None:
        exists = select(experiments.c.name).filter_by(id=experiment)
        if transaction.execute(exists).scalar() is None:
            return False
        transaction.execute(models.insert(), key | {"revision": 0, "claimed_until": until})
        return True
    # A claim that ends later than a new one would is from a clock that has since gone back.
    if row.revision > revision or transaction.now < row.claimed_until <= until:
        return False
    transaction.execute(models.update().filter_by(**key).values(claimed_until=until))
    return True


def save_model(transaction: Transaction, experiment: int, data: bytes) -> int:
    """Returns its revision."""
    revision = transaction.stamp_edit()
    change = models.update().filter_by(experiment=experiment, format=FORMAT)
    transaction.execute(change.values(data=data, revision=revision, claimed_until=0))
    return revision
