"""The activity as callers, and the webhook, read it."""

from typing import Any, TypedDict

from ...clock import to_text
from ...store.queries.activity import StoredEntry, read_items
from ..runtime.service import Service
from ..schemas.specs import ActivityQuery


class ItemView(TypedDict):
    """`by` is the name of the key that did it, or null for Highdraw itself."""

    id: int
    at: str
    kind: str
    experiment: str | None
    by: str | None
    text: str
    before: Any
    after: Any


def item_view(item: StoredEntry) -> ItemView:
    kind, experiment, author, text, before, after = item.entry
    return {
        "id": item.id,
        "at": to_text(item.at),
        "kind": kind,
        "experiment": experiment,
        "by": author,
        "text": text,
        "before": before,
        "after": after,
    }


async def list_activity(
    service: Service, query: ActivityQuery
) -> tuple[list[ItemView], int | None]:
    """Newest first, and the `before` of the next page if there is one."""
    if query.experiment is not None:
        service.catalog.check_name(query.experiment)
    wanted = query.before, query.limit + 1, query.experiment, service.catalog.prefix or None
    items = await service.database.read(lambda session: read_items(session, *wanted))
    shown = items[: query.limit]
    return list(map(item_view, shown)), shown[-1].id if len(items) > len(shown) else None
