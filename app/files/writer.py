"""CSV that a spreadsheet opens without running anything, and that reads back the same."""

import csv
import io
from collections.abc import Iterable

from .text import guard

Value = str | int | float | bool | None


def format_rows(rows: Iterable[Iterable[Value]], separator: str = ",") -> str:
    """The rows as CSV, each ending in CRLF. Pass numbers as numbers: the text "-1" is guarded."""
    return join_cells((map(format_cell, row) for row in rows), separator)


def join_cells(rows: Iterable[Iterable[str]], separator: str = ",") -> str:
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(rows)
    return out.getvalue()


def format_cell(value: Value) -> str:
    if isinstance(value, str):
        return guard(value)
    if value is None:
        return ""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    text = str(value).removesuffix(".0")
    # Three decimals would look like a group of thousands.
    return text + "0" if text[-4:-3] == "." else text
