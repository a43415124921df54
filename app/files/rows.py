"""Which of the rows under a header are data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..quoting import quoted
from .columns import CONTEXT, Column
from .errors import FileError, listed
from .header import Header, headed
from .numbers import DASHES
from .records import Record

LINES_LISTED = 100
# Led by a newline, so that one quick search covers a whole column.
TOTALS = re.compile(
    r"\n(?:(?:grand |sub-? ?)?total[es]?|sum(?:me)?|gesamt(?:summe|ergebnis)?|totaal|average)"
    r" ?(?:[:(][^\n]*)?(?=\n)",
    re.IGNORECASE,
)


def says_total(*cells: str) -> bool:
    return bool(TOTALS.search("\n".join(["", *cells, ""])))


@dataclass
class Skipped:
    """Rows that hold no data of their own: how many, and the lines of the first."""

    count: int = 0
    lines: list[int] = field(default_factory=list)

    def add(self, line: int) -> None:
        self.count += 1
        if len(self.lines) < LINES_LISTED or line < self.lines[-1]:
            self.lines = sorted([*self.lines, line])[:LINES_LISTED]


class RowFilter:
    """Leaves out empty rows, repeated headers, totals, footers and what `where` does not choose."""

    def __init__(
        self,
        header: Header,
        columns: Mapping[int, Column],
        where: Mapping[str, set[str]],
        skipped: Skipped,
    ) -> None:
        self._header, self._headings, self._columns = header, header.names(), columns
        self._where = [(self._position(heading), values) for heading, values in where.items()]
        self._times = [at for at, column in columns.items() if column.cell_type == "time"]
        self._after_gap = False
        self._skipped, self.unchosen = skipped, 0

    def _position(self, heading: str) -> int:
        if len(found := headed(self._header, [heading])) != 1:
            raise FileError(
                f"The option where needs one column headed {quoted(heading)}; the headings are "
                f"{listed(self._headings)}."
            )
        return found[0]

    def __call__(self, batch: list[Record]) -> list[Record]:
        chosen = data = batch if self._is_plain(batch) else list(filter(self._is_data, batch))
        for at, values in self._where:
            cells = cells_at(chosen, at)
            chosen = [r for r, cell in zip(chosen, cells, strict=True) if cell.casefold() in values]
        self.unchosen += len(data) - len(chosen)
        return chosen

    def _is_plain(self, batch: list[Record]) -> bool:
        """Only a batch with an odd row is checked row by row."""
        rows = [cells for _, cells, _ in batch]
        if self._after_gap or set(map(len, rows)) != {len(self._headings)}:
            return False
        firsts, times = cells_at(batch, 0), (cells_at(batch, at) for at in self._times)
        return (
            all(firsts)
            and self._header.cells not in rows
            and not any(says_total(*cells) for cells in (firsts, *times))
        )

    def _is_data(self, record: Record) -> bool:
        line, raw, text = record
        width = len(self._headings)
        cells = [cell.strip() for cell in raw] + [""] * (width - len(raw))
        filled = [at for at, cell in enumerate(cells) if cell]
        if not filled or raw == self._header.cells:  # Joined files repeat their header.
            self._after_gap = not filled
            return False
        self._after_gap = self._after_gap and len(filled) == 1 and self._is_note(cells, filled[0])
        if self._after_gap or self._is_total(cells, filled[0]):
            self._skipped.add(line)
            return False
        if extra := "".join(cells[width:]):
            raise FileError(
                f"{quoted(extra)} lies beyond the header's {width} column(s). Put quotes around "
                f"any cell that holds {quoted(self._header.separator)}, or give the column a "
                "heading.",
                line,
            )
        if not text.endswith(("\n", "\r")) and len(raw) <= max(self._columns):
            raise FileError(
                f"the file ends after {len(raw)} of this row's {width} cells. If it was cut "
                "short, export it again; if this is a note, delete it.",
                line,
            )
        return True

    def _is_note(self, cells: list[str], at: int) -> bool:
        """Whether a cell that stands alone is no row. An id may be one, as in a list of clicks."""
        is_id = at in self._columns and self._columns[at].cell_type == "id"
        return len(self._headings) > 1 and (" " in cells[at] or not is_id)

    def _is_total(self, cells: list[str], first: int) -> bool:
        """In a row that is complete, "Total" may be only the name of an arm or a campaign."""
        if not says_total(cells[first]):
            return any(says_total(cells[at]) for at in self._times)
        is_text = first not in self._columns or self._columns[first].cell_type == "text"
        complete = all(
            cells[at] not in DASHES
            for at, column in self._columns.items()
            if column.cell_type in ("text", "id", "time") and not column.name.startswith(CONTEXT)
        )
        return not (is_text and complete and any(self._headings[first : first + 1]))


def cells_at(records: list[Record], at: int) -> list[str]:
    return [row[at].strip() if at < len(row) else "" for _, row, _ in records]
