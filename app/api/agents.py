"""Telling people from programs by their User-Agent."""

import re
from functools import lru_cache

from crawleruseragents import is_crawler

AGENT_BYTES = 400
BROWSER = re.compile(r"^Mozilla/5\.0.*(WebKit|Gecko|Trident)|^Opera/|^UCWEB/", re.IGNORECASE)
# The list of crawlers has patterns that also match these parts of a real browser's agent: a
# phone's model and build, and the names of apps that have both a crawler and a browser.
HARMLESS = re.compile(
    r"Android [\d.]+;( ?\w\w([-_]\w\w)?;)?[^;()]*|\[FB[^\]]*\]|Instagram .*"
    r"|MetaIAB Facebook|Viber|WhatsApp|SogouM\w+|SogouSearch|Sonic/|Valve/Steam|Fluid/"
)
MAIL_SCANNER = re.compile(r"ms-?office|barracuda|proofpoint|mimecast", re.IGNORECASE)


@lru_cache(20_000)
def is_bot(agent: bytes) -> bool:
    text = agent.decode("latin-1")
    return bool(is_crawler(HARMLESS.sub("", text) if BROWSER.search(text) else text))


def is_scanner(agent: bytes) -> bool:
    """People follow links in browsers, so whatever else follows one is checking it."""
    text = agent.decode("latin-1")
    return not BROWSER.search(text) or bool(MAIL_SCANNER.search(text))
