"""A new experiment's arms, from a list of names or from cells pasted out of a spreadsheet."""

import io
import re
from itertools import islice
from typing import Any, NamedTuple

from ...files import FileError
from ...files.header import HEAD_LINES, fold
from ...files.records import read_records
from ...limits import MOST_ARMS
from ...quoting import quoted
from ...service.schemas.errors import invalid
from ...service.schemas.fields import LONGEST_TEXT
from .entries import check_image, content

# The fields, in the order that they have without headings.
HEADINGS = {
    "name": ("name", "names", "arm", "arms", "ad", "ads", "ad name", "variant"),
    "url": ("link", "url", "final url", "landing page", "destination"),
    "text": ("text", "headline", "headlines", "title", "copy"),
    "image": ("image", "image address", "image url", "picture"),
}
FIELDS = {fold(heading): field for field, headings in HEADINGS.items() for heading in headings}
LIKELY_NAMES = {"link", "text", "title", "copy", "image", "picture"}  # alone, these head nothing
# A whole cell in quotes, or else one that merely starts with a quote.
QUOTED_CELL = re.compile(r'(?<![^\t\n]) *(?:"((?:[^"]|"")*+)" *(?![^\t\n])|"[^\t\n]*)')


class Pasted(NamedTuple):
    arms: list[dict[str, Any]]
    is_table: bool  # it was more than a name on each line
    headings_line: int | None
    unread: list[str]  # headings that stand for no field


def read_arms(text: str) -> Pasted:
    try:
        rows = _rows(text)
    except FileError as error:
        raise invalid(f"arms: {error}") from None
    widest = next((i for i, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), 0)
    line, columns, unread = None, {field: at for at, field in enumerate(HEADINGS)}, []
    if len(rows) > 1 and _are_headings(rows[widest][1]):
        (line, cells), rows, columns = rows[widest], rows[widest + 1 :], {}
        for at, heading in enumerate(cells):
            if fold(heading) in FIELDS:
                columns.setdefault(FIELDS[fold(heading)], at)
        unread = [cell for at, cell in enumerate(cells) if cell and at not in columns.values()]
    if not 0 < len(rows) <= MOST_ARMS:
        raise invalid(f"arms: list 1 to {MOST_ARMS:,} arms, one on each line.")
    arms = []
    for index, (_, cells) in enumerate(rows):
        if line is None:
            _check_order(cells, index)
        arms.append(_arm({f: cells[at] for f, at in columns.items() if at < len(cells)}, index))
    is_table = line is not None or any(len(cells) > 1 or "\n" in cells[0] for _, cells in rows)
    return Pasted(arms, is_table, line, unread)


def _rows(text: str) -> list[tuple[int, list[str]]]:
    """Each row that is not empty, with its line. Commas part cells only under headings."""
    first = text.lstrip().partition("\n")[0]
    marks = (m for m in ",;" if sum(fold(c.strip('"')) in FIELDS for c in first.split(m, 50)) > 1)
    separator = "\t" if "\t" in text else next(marks, "\t")
    if separator == "\t":
        text = QUOTED_CELL.sub(_keep_own_quotes, text)
    records = read_records(io.StringIO(text, newline=""), separator)
    rows = ((line, [cell.strip() for cell in cells]) for line, cells, _ in records)
    return list(islice((row for row in rows if any(row[1])), MOST_ARMS + HEAD_LINES))


def _keep_own_quotes(cell: re.Match[str]) -> str:
    """A spreadsheet adds quotes only around a line break, a tab or, in some, a quote."""
    if cell[1] and re.search(r'[\n\t"]', cell[1]):
        return cell[0]
    return '"{}"'.format(cell[0].replace('"', '""'))


def _are_headings(cells: list[str]) -> bool:
    known = FIELDS.keys() & map(fold, cells)
    return bool(len(known) > 1 or known - LIKELY_NAMES) and not any("://" in c for c in cells)


def _check_order(cells: list[str], index: int) -> None:
    cure = "Add a first row of headings, such as Name, Link, Text and Image."
    if any(cells[len(HEADINGS) :]):
        raise invalid(f"arms[{index}]: has more columns than name, link, text and image. {cure}")
    if len(cells) > 1 and cells[1] and "://" not in cells[1]:
        link = f"must be a full http or https address, not {quoted(cells[1])}"
        raise invalid(f"arms[{index}].url: {link}. Are the columns in another order? {cure}")


def _arm(cells: dict[str, str], index: int) -> dict[str, Any]:
    """With no name, an arm is called by its text."""
    name, url, text, image = (cells.get(field, "") for field in HEADINGS)
    check_image(image, f"arms[{index}].")
    return {
        "name": " ".join((name or text[:LONGEST_TEXT]).split()),
        "url": url or None,
        "payload": content({"text": text, "image": image}),
    }
