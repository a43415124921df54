"""Finding the separator, the header under any title, and the wanted columns in it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..quoting import quoted
from .columns import Column
from .errors import FileError, MissingColumn, listed
from .numbers import is_figure, is_flag, is_number
from .records import LONGEST_ROW, Record, read_records
from .times import is_time

SEPARATORS = ",;\t|"
HEAD_LINES = 100
MOST_COLUMNS = 16_384
DECLARED_SEPARATOR = re.compile(r'"?sep=([^\w\s"]|\t)"?[,;\s]*', re.IGNORECASE)
UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?")  # What pandas calls an index it has read back.

NO_COLUMN = "-"  # In the option columns.
ROW_LABELS = {"#", "id", "index", "row", "round", "user", "userid", "visitor", "date", "time"}


@dataclass(frozen=True)
class Header:
    separator: str
    line: int
    cells: list[str]
    text: str
    below: Sequence[Record] = ()  # the first few rows

    def names(self) -> list[str]:
        """The headings, up to the last that is not empty."""
        names = ["" if UNNAMED.fullmatch(cell) else cell.strip() for cell in self.cells]
        while names and not names[-1]:
            names.pop()
        return names

    @cached_property
    def folded(self) -> list[str]:
        return list(map(fold, self.names()))


def fold(heading: str) -> str:
    """A heading without its case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", heading).casefold())


def find_header(lines: Iterable[str], wanted: Iterable[str]) -> Header:
    """The row that holds most of the `wanted` headings or, if none does, that heads the numbers."""
    readings = _read_head(lines)
    folded = set(map(fold, wanted))

    def score(candidate: tuple[str, Record]) -> tuple[int, int, int]:
        _, (line, cells, _) = candidate
        return len(folded.intersection(map(fold, cells[:MOST_COLUMNS]))), -line, len(cells)

    best = max(((mark, row) for mark, rows in readings.items() for row in rows), key=score)
    if score(best)[0]:
        separator, record = best
        _refuse_data_above(record, readings[separator])
    else:
        separator = _likely_separator(readings)
        record = _row_above_numbers(readings[separator])
    if len(record[1]) > MOST_COLUMNS:
        raise FileError(f"there are over {MOST_COLUMNS:,} columns. Delete some.", record[0])
    return Header(separator, *record, [row for row in readings[separator] if row[0] > record[0]])


def _read_head(lines: Iterable[str]) -> dict[str, list[Record]]:
    """The first rows that are not empty, as each possible separator would split them."""
    head, size = [], 0
    for text in lines:
        head.append(text)
        size += len(text)
        if len(head) == HEAD_LINES or size > LONGEST_ROW:
            break
    declared = DECLARED_SEPARATOR.fullmatch(head[0]) if head else None
    if declared:
        head[0] = "\n"
    readings: dict[str, list[Record]] = {}
    failure = FileError(f"The file is empty, or has no header in its first {HEAD_LINES} lines.")
    for separator in declared[1] if declared else SEPARATORS:
        try:
            for record in read_records(head, separator):
                if _filled(record):
                    readings.setdefault(separator, []).append(record)
        except FileError as error:  # Perhaps only the wrong separator, or the end of the head.
            failure = error
    if not readings:
        raise failure
    return readings


def _filled(record: Record) -> list[str]:
    return [cell for cell in map(str.strip, record[1][:MOST_COLUMNS]) if cell]


def _likely_separator(readings: Mapping[str, list[Record]]) -> str:
    # Commas come last, because they may be decimal marks.
    for separator in sorted(readings, key=lambda separator: separator == ","):
        rows = readings[separator]
        if 2 * sum(len(cells) > 1 for _, cells, _ in rows) > len(rows):
            return separator
    return next(iter(readings))


def _row_above_numbers(rows: list[Record]) -> Record:
    """The fullest row before the numbers start; with only a title there, the first of them."""
    for position, row in enumerate(rows):
        cells = _filled(row)
        if len(cells) > 1 and 2 * sum(map(is_number, cells)) >= len(cells):
            above = [earlier for earlier in rows[:position] if len(_filled(earlier)) > 1]
            return max(above, key=lambda record: len(_filled(record)), default=row)
    return max(rows, key=lambda record: len(_filled(record)))


def _refuse_data_above(header: Record, rows: list[Record]) -> None:
    """Sorting a sheet can sink its header among the rows, and those above are not a title."""

    def shape(record: Record) -> list[bool]:
        return [any(map(str.isdigit, cell)) for cell in _filled(record)]

    position = rows.index(header)
    if 0 < position < len(rows) - 1:
        above, below = rows[position - 1], rows[position + 1]
        if len(shape(above)) > 1 and any(shape(above)) and shape(above) == shape(below):
            problem = f"this looks like data, but the header is on line {header[0]}."
            raise FileError(f"{problem} Move the header to the top.", above[0])


def every_column(header: Header) -> dict[str, int]:
    """The position of each named column, by its heading, but for a first that labels the rows."""
    named = {position: name for position, name in enumerate(header.names()) if name}
    if len(named) > 1 and fold(named.get(0, "")) in ROW_LABELS:
        del named[0]
    if sum(map(is_flag, named.values())) > 2 or all(map(is_flag, named.values())):
        problem = "the file starts with values. Add a header row that names each column."
        raise FileError(problem, header.line)
    for name, count in Counter(named.values()).items():
        if count > 1:
            raise FileError(f"{count} columns are headed {quoted(name)}. Rename one.", header.line)
    return {name: position for position, name in named.items()}


def locate(header: Header, columns: Sequence[Column], chosen: Mapping[str, str]) -> dict[str, int]:
    """The position of each column that the file has. `chosen` holds the user's own headings."""
    known = [column.name for column in columns]
    if unknown := [name for name in chosen if name not in map(str.lower, known)]:
        raise FileError(f"The option columns names {listed(unknown)}. It can set {listed(known)}.")
    found = {column.name: position_of(header, column, chosen) for column in columns}
    positions = {name: at for name, at in found.items() if at is not None}
    if not positions:
        raise missing_column(header, known)
    return positions


def position_of(header: Header, column: Column, chosen: Mapping[str, str]) -> int | None:
    heading, names = chosen.get(column.name.lower()), header.names()
    if heading:
        found = [] if heading == NO_COLUMN else headed(header, [heading])
    else:
        guesses = (
            [at for at in headed(header, each, chosen.values()) if _fits(header, column, at)]
            for each in (column.synonyms, column.rarer)
        )
        found = headed(header, [column.name], chosen.values()) or next(filter(None, guesses), [])
    if len(found) > 1:
        found = [at for at in found if names[at] == heading] or found
    if len(found) > 1:
        raise FileError(
            f"{listed([names[at] for at in found])} could each be {column.name}. "
            f"Choose one with columns={column.name}:HEADING.",
            header.line,
        )
    if not found and (column.required or heading not in (None, NO_COLUMN)):
        raise missing_column(header, [column.name], heading)
    return found[0] if found else None


def headed(header: Header, headings: Iterable[str], but: Iterable[str] = ()) -> list[int]:
    wanted = set(map(fold, headings)) - set(map(fold, but))
    return [at for at, name in enumerate(header.folded) if name in wanted]


def _fits(header: Header, column: Column, at: int) -> bool:
    """A guess is dropped if none of its first cells is of the right sort, as with weekdays."""
    is_right = {"time": is_time, "number": is_figure}.get(column.cell_type)
    cells = [cell for _, row, _ in header.below if at < len(row) and (cell := row[at].strip())]
    return is_right is None or not cells or any(map(is_right, cells))


def missing_column(header: Header, names: Sequence[str], heading: str | None = None) -> FileError:
    return MissingColumn(
        f"no column is headed {' or '.join(map(quoted, [heading] if heading else names))}; the "
        f"headings are {listed(header.names())}. Rename one, or point to it with "
        f"columns={names[0]}:HEADING.",
        header.line,
    )
