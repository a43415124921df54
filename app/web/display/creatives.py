"""What an arm shows to visitors, as the dashboard shows it."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...store.rows import Arm

CONTENT = ("text", "image", "alt")  # the payload that highdraw.js shows
WORDED = ("text", "headline", "title", "subject", "alt")  # where a payload may keep its words
LONGEST_WORDS = 240


def words(arm: Arm) -> str:
    """The creative's words on one line, unless the arm's name is already those."""
    parts = _parts(arm.payload)
    text = next(filter(None, (_as_text(parts.get(field)) for field in WORDED)), "")
    text = " ".join(text[: 2 * LONGEST_WORDS].split())
    if text == arm.name:
        return ""
    return text if len(text) <= LONGEST_WORDS else f"{text[:LONGEST_WORDS]}…"


def options(arms: Iterable[Arm]) -> dict[str, str]:
    """For a menu, by position."""
    return {str(a.position): ": ".join(filter(None, [a.name, words(a)]))[:100] for a in arms}


def searchable(arm: Arm) -> str:
    texts = (_as_text(value)[:1000] for value in _parts(arm.payload).values())
    return " ".join([arm.name, *(t for t in texts if not t.startswith("http")), *arm.tags.values()])


class Preview(NamedTuple):
    """What highdraw.js would show of a payload, and the JSON of any other payload."""

    text: str
    image: str
    alt: str
    image_host: str | None  # None if the image's address is not a full web address
    custom: str

    @classmethod
    def of(cls, payload: Any) -> Preview:
        parts = _parts(payload)
        text, image, alt = (_as_text(parts.get(field)) for field in CONTENT)
        host = re.match(r"https?://(?:[^/\\?#]*@)?([^/\\?#\s]+)", image, re.IGNORECASE)
        all_shown = payload is None or ((text or image) and parts.keys() <= set(CONTENT))
        custom = "" if all_shown else json.dumps(payload, ensure_ascii=False, indent=2)
        return cls(text, image, alt, host[1] if host else None, custom)


def _as_text(value: Any) -> str:
    return str(value) if type(value) in (str, int, float) else ""


def _parts(payload: Any) -> dict[str, Any]:
    return payload if isinstance(payload, dict) else {"text": payload}
