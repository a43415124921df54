"""The texts of categories' values, which contexts hold only as hashes."""

from collections.abc import Iterable

from sqlalchemy import select

from ..engine.session import Session
from ..engine.statements import insert, matching, update
from ..engine.transaction import Transaction
from ..tables import labels

Label = tuple[int, int, str]  # experiment, hash and text

_SAVE = insert(labels, labels.c.keys(), replace=["used_at"])
_TEXTS = matching(list(labels.primary_key), list(labels.c["hash", "text"]))
_MARK = update(labels, ["common"])


def save_labels(transaction: Transaction, used: Iterable[Label]) -> None:
    distinct = {(experiment, hash): text for experiment, hash, text in used}
    transaction.write(_SAVE, [(*key, text, transaction.now, 0) for key, text in distinct.items()])


def find_labels(session: Session, experiment: int, hashes: Iterable[int]) -> dict[int, str]:
    return dict(session.fetch(_TEXTS, [(experiment, hash) for hash in hashes]))


def mark_common(session: Session, experiment: int, hashes: Iterable[int]) -> None:
    session.write(_MARK, [(experiment, hash, 1) for hash in hashes])


def prune_labels(transaction: Transaction, experiment: int, after: int, before: int) -> int | None:
    """Of a slice with hashes past `after`, the rare ones that were last used before this time.

    Returns the hash to go on from, or None at the end.
    """
    own = labels.c.experiment == experiment, labels.c.hash > after
    ahead = select(labels.c.hash).where(*own).order_by(labels.c.hash).offset(5000).limit(1)
    last: int | None = transaction.execute(ahead).scalar()
    old = labels.c.hash <= (last or 2**32), labels.c.used_at < before, ~labels.c.common
    transaction.execute(labels.delete().where(*own, *old))
    return last
