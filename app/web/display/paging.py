"""Searching a long list, and showing a page of it."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar
from urllib.parse import urlencode

PAGE_SIZE = 25
LONGEST_SEARCH = 200
JOINER = r"[-_'\u00ad\u2010-\u2015\u2019]"  # hyphens, dashes and apostrophes
ACCENT = re.compile(r"[\u0300-\u036f]")
# Their accents are part of the letter.
STROKED = str.maketrans("\u00f8\u0142\u0111\u0131", "oldi")

T = TypeVar("T")


def whole_number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _folded(text: str) -> str:
    return ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(STROKED)


def _holds(text: str, words: Iterable[str]) -> bool:
    joined = re.sub(JOINER, "", _folded(text))
    return all(word in joined for word in words)


class Paged(Generic[T]):
    """Follows the query's `q` and `page`. A page past the end is the last one.

    An item is found if its `text` holds every word, whatever their order, accents and hyphens.
    """

    def __init__(
        self, items: Iterable[T], query: Mapping[str, str], text: Callable[[T], str]
    ) -> None:
        self.search = query.get("q", "").strip()[:LONGEST_SEARCH]
        words = re.sub(JOINER, " ", _folded(self.search)).split()
        self._found = [item for item in items if not words or _holds(text(item), words)]
        self.total = len(self._found)
        self.pages = max(1, -(-self.total // PAGE_SIZE))
        self.number = min(whole_number(query.get("page", "")) or 1, self.pages)
        self.skipped = (self.number - 1) * PAGE_SIZE
        self.items = self._found[self.skipped : self.skipped + PAGE_SIZE]

    def hold(self, keys: list[str], key: Callable[[T], int]) -> None:
        """Puts the items with these keys first, since someone is pointing at one of them."""
        if keys:
            by_key = {str(key(item)): item for item in self._found}
            wanted = dict.fromkeys([*keys, *(str(key(item)) for item in self.items)])
            self.items = [by_key[each] for each in wanted if each in by_key][: len(self.items)]

    def link(self, number: int) -> str:
        return "?" + urlencode({"q": self.search, "page": number})
