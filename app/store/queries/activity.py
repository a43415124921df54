"""The record of what happened, and the outbox of the items that the webhook is to hear of."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from pydantic_core import from_json
from sqlalchemy import func, select

from ..engine.session import Session
from ..engine.statements import insert, update
from ..engine.transaction import Transaction
from ..rows import to_json_text
from ..tables import activity, outbox

SLICE = 2000


class Entry(NamedTuple):
    kind: str
    subject: str | None  # the experiment's name
    author: str | None
    text: str
    before: Any = None
    after: Any = None


class StoredEntry(NamedTuple):
    id: int
    at: int
    entry: Entry

    @classmethod
    def decode(cls, id: int, at: int, *entry: Any) -> Self:
        before, after = (text and from_json(text) for text in entry[-2:])
        return cls(id, at, Entry(*entry)._replace(before=before, after=after))


_COLUMNS = ["id", "at", *Entry._fields]
_ITEMS = select(*activity.c[*_COLUMNS])
_REWRITE = update(activity, ["text", "after"])
_ADD, _POST = insert(activity, _COLUMNS), insert(outbox, outbox.c.keys())


def add_entries(transaction: Transaction, entries: Sequence[Entry]) -> range:
    """Returns their ids, which follow the clock so that pruning does not free any."""
    last = transaction.execute(select(func.max(activity.c.id))).scalar() or 0
    first = max(last + 1, transaction.now)
    ids, rows = range(first, first + len(entries)), []
    for id, (*texts, before, after) in zip(ids, entries, strict=True):
        values = (None if value is None else to_json_text(value) for value in (before, after))
        rows.append((id, transaction.now, *texts, *values))
    transaction.write(_ADD, rows)
    return ids


def rewrite_entry(transaction: Transaction, id: int, entry: Entry) -> None:
    transaction.write(_REWRITE, [(id, entry.text, to_json_text(entry.after))])


def read_items(
    session: Session, before: int, limit: int, subject: str | None, prefix: str | None
) -> list[StoredEntry]:
    """Newest first, from those with ids below `before`."""
    query = _ITEMS.where(activity.c.id < before).order_by(activity.c.id.desc()).limit(limit)
    if subject is not None:
        query = query.where(activity.c.subject == subject)
    elif prefix is not None:  # LIKE would ignore the case on SQLite
        query = query.where(func.substr(activity.c.subject, 1, len(prefix)) == prefix)
    return [StoredEntry.decode(*row) for row in session.execute(query)]


def has_items_before(session: Session, time: int) -> bool:
    return session.execute(_prunable(time).limit(1)).first() is not None


def prune_items(transaction: Transaction, time: int) -> None:
    transaction.execute(activity.delete().where(activity.c.id.in_(_prunable(time).limit(SLICE))))


def _prunable(time: int) -> Any:
    return select(activity.c.id).where(
        activity.c.id < time, activity.c.id.not_in(select(outbox.c.id))
    )


def post(transaction: Transaction, ids: Sequence[int]) -> None:
    transaction.write(_POST, [(id, 0, transaction.now) for id in ids])


def next_due(session: Session, now: int) -> tuple[int, int] | None:
    """The id of the item that has been due for longest, and how often it has been tried."""
    query = select(outbox.c.id, outbox.c.attempts).where(outbox.c.due_at <= now)
    return session.execute(query.order_by(outbox.c.due_at, outbox.c.id).limit(1)).first()


def claim_next(transaction: Transaction, span: int) -> tuple[StoredEntry, int] | None:
    """The `next_due` item and its attempts. For `span`, no other worker will send it."""
    if (due := next_due(transaction, transaction.now)) is None:
        return None
    id, attempts = due
    postpone(transaction, id, attempts + 1, span)
    return StoredEntry.decode(*transaction.execute(_ITEMS.filter_by(id=id)).one()), attempts + 1


def postpone(transaction: Transaction, id: int, attempts: int, span: int) -> None:
    change = outbox.update().filter_by(id=id)
    transaction.execute(change.values(attempts=attempts, due_at=transaction.now + span))


def stop_sending(transaction: Transaction, id: int) -> None:
    transaction.execute(outbox.delete().filter_by(id=id))
