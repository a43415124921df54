"""The texts of categories' values, which contexts hold only as hashes."""

from collections.abc import Collection, Iterable

from sqlalchemy import select

from ..engine.session import Session
from ..engine.statements import delete, insert, matching
from ..engine.transaction import Transaction
from ..tables import labels

MOST_LABELS = 100_000  # of one experiment, besides those that its model tells apart
SLICE = 2000

Label = tuple[int, int, str]  # experiment, hash and text

_SAVE = insert(labels, labels.c.keys(), replace=["used_at"])
_TEXTS = matching(list(labels.primary_key), list(labels.c["hash", "text"]))
_DELETE = delete(list(labels.primary_key))


def save_labels(transaction: Transaction, used: Iterable[Label]) -> None:
    distinct = {(experiment, hash): text for experiment, hash, text in used}
    transaction.write(_SAVE, [(*key, text, transaction.now) for key, text in distinct.items()])


def find_labels(session: Session, experiment: int, hashes: Iterable[int]) -> dict[int, str]:
    return dict(session.fetch(_TEXTS, [(experiment, hash) for hash in hashes]))


def last_dispensable_use(session: Session, experiment: int, before: int) -> int | None:
    """The time up to which labels may go, for being older than `before` or too many.

    None if there are no such labels.
    """
    times = select(labels.c.used_at).filter_by(experiment=experiment)
    times = times.order_by(labels.c.used_at.desc()).limit(1)
    queries = times.where(labels.c.used_at < before), times.offset(MOST_LABELS)
    return max(
        (time for query in queries for time in session.execute(query).scalars()), default=None
    )


def prune_labels(
    transaction: Transaction, experiment: int, after: int, used_until: int, keep: Collection[int]
) -> int | None:
    """A slice of those with hashes past `after`. Returns the hash to go on from, if any."""
    ahead = select(*labels.c["hash", "used_at"]).filter_by(experiment=experiment)
    ahead = ahead.where(labels.c.hash > after).order_by(labels.c.hash).limit(SLICE)
    rows = transaction.execute(ahead).all()
    unused = [hash for hash, used_at in rows if used_at <= used_until and hash not in keep]
    transaction.write(_DELETE, [(experiment, hash) for hash in unused])
    return rows[-1].hash if len(rows) == SLICE else None
