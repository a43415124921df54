"""Text cells, and the apostrophe that keeps them text in a spreadsheet."""

import re

from .errors import BadCell

_ROUNDED = r"\d(?:[.,]\d+)?[Ee]\+\d{2,3}"
ROUNDED_ID = re.compile(_ROUNDED)
_WIDENED = r"\d+[.,]0"  # What pandas makes of a column of whole numbers with a gap in it.
WIDENED_ID = re.compile(_WIDENED)
# Apostrophes already there are skipped, so that adding one more can always be undone.
NEEDS_GUARD = re.compile(rf"'*(?:[=+\-@\uff1d\uff0b\uff0d\uff20]|(?:{_ROUNDED}|{_WIDENED})\Z)")
FORCED_TEXT = re.compile(r'="([^"]*)"')  # How some exports protect leading zeros.


def guard(text: str) -> str:
    """`text` as a cell that is no formula, and that `unguard` turns back even after trimming."""
    if _is_padded(text):
        return f"'{text}'"
    return f"'{text}" if NEEDS_GUARD.match(text) else text


def unguard(cell: str) -> str:
    if cell.startswith("'"):
        if cell.endswith("'") and _is_padded(cell):
            return cell[1:-1]
        return cell[1:] if NEEDS_GUARD.match(cell) else cell
    forced = FORCED_TEXT.fullmatch(cell)
    return forced[1] if forced else cell


def _is_padded(text: str) -> bool:
    core = text.strip("'")
    return core != core.strip()


def read_texts(cells: list[str]) -> list[str | None]:
    # One search of the joined column spares nearly every file a look at each cell.
    joined = "".join(cells)
    if "\0" in joined:
        cell = next(cell for cell in cells if "\0" in cell)
        raise BadCell(cell, "holds a NUL character. Remove it, or export the file again.")
    if "'" in joined or '="' in joined:
        cells = list(map(unguard, cells))
    return [cell or None for cell in cells]


def read_ids(cells: list[str]) -> list[str | None]:
    joined = "".join(cells)
    if "+" in joined and (rounded := next(filter(ROUNDED_ID.fullmatch, cells), None)):
        raise BadCell(
            rounded,
            "is a long number that a spreadsheet has rounded, so its last digits are lost. "
            "Export it again, with the column formatted as text.",
        )
    if "\n" in joined:
        cell = next(cell for cell in cells if "\n" in cell)
        raise BadCell(cell, 'runs over several lines. Look for a stray quote (").')
    if ".0" in joined or ",0" in joined:
        cells = [cell[:-2] if WIDENED_ID.fullmatch(cell) else cell for cell in cells]
    return read_texts(cells)
