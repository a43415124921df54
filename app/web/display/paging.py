"""Searching a long list by name, and showing a page of it."""

from collections.abc import Iterable, Mapping
from typing import Generic, Protocol, TypeVar
from urllib.parse import urlencode

PAGE_SIZE = 25


class Named(Protocol):
    name: str


T = TypeVar("T", bound=Named)


def whole_number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


class Paged(Generic[T]):
    """Follows the query's `q` and `page`. A page past the end is the last one."""

    def __init__(self, items: Iterable[T], query: Mapping[str, str]) -> None:
        self.search = query.get("q", "").strip()
        wanted = self.search.casefold()
        found = [item for item in items if wanted in item.name.casefold()]
        self.total = len(found)
        self.pages = max(1, -(-self.total // PAGE_SIZE))
        self.number = min(whole_number(query.get("page", "")) or 1, self.pages)
        self.skipped = (self.number - 1) * PAGE_SIZE
        self.items = found[self.skipped : self.skipped + PAGE_SIZE]

    def link(self, number: int) -> str:
        return "?" + urlencode({"q": self.search, "page": number})
