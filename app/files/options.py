"""What the sender says about a file, where the file itself cannot."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from zoneinfo import ZoneInfo

from ..quoting import quoted
from .errors import BadCell, FileError
from .times import Moment, Times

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
    where: str | None = None
    at: str | None = None
    lenient: bool = False  # `columns` may have been meant for another file: skip what does not fit

    def __post_init__(self) -> None:
        self.headings()
        self.zone()
        self.mark()
        self.codec()
        self.filters()
        self.moment()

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

    def filters(self) -> dict[str, set[str]]:
        """For each heading in `where`, the values that let a row through, without their case."""
        filters: dict[str, set[str]] = {}
        for pair in re.split(r",(?=[^,:]+:)", self.where) if self.where else ():
            heading, colon, value = (part.strip() for part in pair.partition(":"))
            if not (heading and colon):
                raise FileError(
                    f"The option where cannot use {quoted(pair)}. Give a heading and the value "
                    "to keep, as in event:click."
                )
            filters.setdefault(heading.casefold(), set()).add(value.casefold())
        return filters

    def moment(self) -> Moment | None:
        try:
            return Times(self.zone(), self.day_first)([(self.at or "").strip()])[0]
        except BadCell as bad:
            raise FileError(f"The option at, {quoted(bad.cell)}, {bad.problem}") from None

    def zone(self) -> tzinfo | None:
        try:
            return ZoneInfo(self.timezone) if self.timezone else None
        except KeyError, ValueError, OSError:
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
