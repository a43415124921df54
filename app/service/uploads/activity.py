"""A file's item in the activity of each experiment that it touches."""

from collections import Counter
from collections.abc import Iterable

from ...store.engine.transaction import Transaction
from ...store.queries.activity import add_entries, rewrite_entry
from ..activity.entries import file_uploaded
from ..rewards.record import Status
from ..schemas.errors import Problem

Items = dict[str, tuple[int, Counter[str]]]  # each experiment's item, and its outcomes so far


def note_slice(
    transaction: Transaction,
    items: Items,
    author: str | None,
    rows: str,
    outcomes: Iterable[tuple[str, Status | Problem]],
) -> Items:
    """`items` is left as it is, since the transaction may yet be rolled back and run again."""
    added: dict[str, Counter[str]] = {}
    for (experiment, outcome), count in Counter(outcomes).items():
        if not isinstance(outcome, Problem):
            added.setdefault(experiment, Counter())[outcome] = count
    changed = {}
    for experiment, counts in added.items():
        id, earlier = items.get(experiment, (0, Counter()))
        entry = file_uploaded(author, experiment, rows, counts := counts + earlier)
        if id:
            rewrite_entry(transaction, id, entry)
        changed[experiment] = id or add_entries(transaction, [entry])[0], counts
    return items | changed
