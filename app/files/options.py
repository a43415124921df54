"""What the sender says about a file, where the file itself cannot."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from zoneinfo import ZoneInfo

from ..quoting import quoted
from .errors import FileError

MARKS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}
# No file is saved in these, and some of them can spell what is not a character.
ESCAPES = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7"}


@dataclass(frozen=True)
class Options:
    """The options as the user typed them; a bad one raises FileError. None means unsaid."""

    columns: str | None = None
    timezone: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        self.headings()
        self.zone()
        self.mark()
        self.codec()

    def headings(self) -> dict[str, str]:
        """The file's heading for each column named in `columns`."""
        headings: dict[str, str] = {}
        # A comma starts a pair only before "name:", so that a heading may hold commas.
        for pair in re.split(r",(?=\s*[\w.-]+\s*:)", self.columns) if self.columns else ():
            name, _, heading = (part.strip() for part in pair.partition(":"))
            if not heading or name.lower() in headings:
                raise FileError(
                    f"The option columns cannot use {quoted(pair)}. Give each column once, "
                    "with its heading in the file: visitor:E-mail,id:Order."
                )
            headings[name.lower()] = heading
        return headings

    def zone(self) -> tzinfo | None:
        try:
            return ZoneInfo(self.timezone) if self.timezone else None
        except (KeyError, ValueError, OSError):
            raise FileError(
                f"The option timezone cannot be {quoted(self.timezone or '')}. "
                "Give an IANA name, such as Europe/Berlin or UTC."
            ) from None

    def mark(self) -> str | None:
        """The decimal mark."""
        if self.decimal and self.decimal.lower() not in MARKS:
            raise FileError(
                f"The option decimal cannot be {quoted(self.decimal)}. "
                "Give '.' (or point) for 1,234.50, or ',' (or comma) for 1.234,50."
            )
        return MARKS[self.decimal.lower()] if self.decimal else None

    def codec(self) -> str | None:
        """Python's name for the encoding."""
        if not self.encoding:
            return None
        with suppress(LookupError, ValueError):
            "a".encode(self.encoding)  # refuses codecs that are not for text, such as hex
            if (name := codecs.lookup(self.encoding).name) not in ESCAPES:
                return name
        raise FileError(
            f"The option encoding cannot be {quoted(self.encoding)}. "
            "Give a name such as utf-8, windows-1250 or shift_jis."
        )
