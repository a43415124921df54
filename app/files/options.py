"""What the sender says about a file, where the file itself cannot."""

import re
from dataclasses import dataclass
from datetime import tzinfo
from zoneinfo import ZoneInfo

from ..quoting import quoted
from .errors import FileError

MARKS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}


@dataclass(frozen=True)
class Options:
    """The options as the user typed them; a bad one raises FileError. None means unsaid."""

    columns: str | None = None
    timezone: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        self.headings()
        self.zone()
        self.mark()

    def headings(self) -> dict[str, str]:
        """The file's heading for each column named in `columns`."""
        headings: dict[str, str] = {}
        # A comma starts a pair only before "name:", so that a heading may hold commas.
        for pair in re.split(r",(?=\s*\w+\s*:)", self.columns) if self.columns else ():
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
