"""Searching a long list, and showing a page of it."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from urllib.parse import urlencode

PAGE_SIZE = 25
LONGEST_SEARCH = 200
JOINER = r"[-_'\u00ad\u2010-\u2015\u2019]"  # hyphens, dashes and apostrophes
ACCENT = re.compile(r"[\u0300-\u036f]")
# Their accents are part of the letter.
STROKED = str.maketrans("\u00f8\u0142\u0111\u0131", "oldi")


def whole_number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _folded(text: str) -> str:
    return ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(STROKED)


def _wanted(query: Mapping[str, str]) -> str:
    return query.get("q", "").strip()[:LONGEST_SEARCH]


def search[T](items: list[T], query: Mapping[str, str], text: Callable[[T], str]) -> list[T]:
    """Those whose `text` holds every word of `q`, whatever their order, accents and hyphens."""
    words = re.sub(JOINER, " ", _folded(_wanted(query))).split()

    def matches(item: T) -> bool:
        joined = re.sub(JOINER, "", _folded(text(item)))
        return all(word in joined for word in words)

    return list(filter(matches, items)) if words else items


class Paged[T]:
    """Follows the query's `page`. A page past the end is the last one."""

    def __init__(self, found: list[T], query: Mapping[str, str]) -> None:
        self._found, self.search = found, _wanted(query)
        self.state = query.get("state", "")  # the list's filter, which its links keep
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
        query = {"state": self.state, "q": self.search, "page": number}
        return "?" + urlencode({name: value for name, value in query.items() if value})
