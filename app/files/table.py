"""A file's rows, in chunks of typed columns."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import IO, Any

from ..quoting import quoted
from .columns import CONTEXT, CellType, Column
from .errors import BadCell, FileError
from .header import Header, every_column, find_header, locate, missing_column
from .numbers import Numbers, is_flag
from .options import Options
from .records import Record, encoding_of, least_rows, read_lines, read_records
from .text import read_ids, read_texts, unguard
from .times import Times
from .writer import Value, format_rows

CHUNK_ROWS = 2000
CHUNK_CHARACTERS = 1_000_000
LINES_PER_ROW = 5  # Empty lines are no rows, but a flood of them must still meet the limit.
# Led by a newline, so that one quick search covers a whole column.
TOTALS = re.compile(
    r"\n(?:(?:grand |sub-? ?)?total[es]?|sum(?:me)?|gesamt(?:summe|ergebnis)?|totaal|average)"
    r" ?(?:[:(][^\n]*)?(?=\n)",
    re.IGNORECASE,
)

Reader = Callable[[list[str]], list[Any]]


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. `chunk[name]` has a value for each, or None for each if it is absent."""

    lines: list[int]
    values: dict[str, list[Any]]
    records: list[Record]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> list[Any]:
        return self.values.get(name) or [None] * len(self.lines)


class Table:
    """A CSV file in a seekable `source`, which is left open. Iterate over it for its chunks.

    `columns` is the columns to look for, or one cell type, to read every named column as that type.
    Any fault raises FileError: at once if it is in the header, or else when its chunk is reached.
    """

    def __init__(
        self,
        source: IO[bytes],
        columns: Sequence[Column] | CellType,
        options: Options | None = None,
        *,
        max_rows: int | None = None,
        from_sheet: bool = False,
    ) -> None:
        self._source, self._max_rows, self.from_sheet = source, max_rows, from_sheet
        self._options = options or Options()
        self.encoding = self._options.codec() or encoding_of(source)
        self._reads_all = isinstance(columns, str)
        if isinstance(columns, str):
            self._header = self._find_header(())
            self._positions = {unguard(name): at for name, at in every_column(self._header).items()}
            columns = [Column(name, columns, required=True) for name in self._positions]
        else:
            chosen = self._options.headings()
            wanted = [name for column in columns for name in (column.name, *column.synonyms)]
            self._header = self._find_header([*wanted, *chosen.values()])
            self._positions = locate(self._header, columns, chosen)
        self._columns = [column for column in columns if column.name in self._positions]
        if max_rows is not None:
            self._check_limit(least_rows(source, self.encoding, max_rows) - self._header.line, 0)
        self.separator = self._header.separator
        self.headings = self._header.names()
        # The heading under which each column was found.
        self.found = {name: self.headings[at] for name, at in self._positions.items()}

    def _find_header(self, wanted: Iterable[str]) -> Header:
        with closing(read_lines(self._source, self.encoding)) as lines:
            return find_header(lines, wanted)

    def require(self, *names: str) -> None:
        """Refuse a file that has none of these columns."""
        if self.found.keys().isdisjoint(names):
            raise missing_column(self._header, names)

    def extended_header(self, headings: Iterable[str]) -> str:
        """The header as it stands in the file, with more headings after it."""
        return self._extended((0, self._header.cells, self._header.text), headings)

    def extended_rows(self, chunk: Chunk, added: Iterable[Iterable[Value]]) -> str:
        """The chunk's rows as they stand in the file, each with more cells after it."""
        return "".join(self._extended(*pair) for pair in zip(chunk.records, added, strict=True))

    def _extended(self, record: Record, added: Iterable[Value]) -> str:
        _, cells, text = record
        spare = len(cells) - len(self.headings)
        kept = text.rstrip("\r\n").rsplit(self.separator, max(spare, 0))[0]
        return (
            kept + self.separator * max(-spare, 0) + format_rows([[None, *added]], self.separator)
        )

    def __iter__(self) -> Iterator[Chunk]:
        readers = {
            column.name: _reader(column.cell_type, self._options) for column in self._columns
        }
        count = 0
        for batch in self._batches():
            records = self._data_rows(batch)
            count += len(records)
            self._check_limit(count, batch[-1][0])
            if self._reads_all:
                self._refuse_unnamed_values(records)
            # A server, which sets a limit, must get its turn even amid millions of empty lines.
            if records or self._max_rows:
                values = {c.name: self._read(c, readers[c.name], records) for c in self._columns}
                yield Chunk([line for line, _, _ in records], values, records)

    def _batches(self) -> Iterator[list[Record]]:
        records = read_records(read_lines(self._source, self.encoding), self.separator)
        numbered = enumerate(records, 1)
        next(row for row, record in numbered if record[0] == self._header.line)
        if self.from_sheet:  # A sheet numbers its rows, however many lines their cells hold.
            records = ((row, cells, text) for row, (_, cells, text) in numbered)
        batch, size = [], 0
        for record in records:
            batch.append(record)
            size += len(record[2])
            if size > CHUNK_CHARACTERS or len(batch) == CHUNK_ROWS:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _check_limit(self, rows: int, line: int) -> None:
        limit = self._max_rows
        if limit is not None and (rows > limit or line > LINES_PER_ROW * limit + CHUNK_ROWS):
            problem = f"The file has more than {limit:,} rows. Split it, and send each part."
            raise FileError(problem, too_large=True)

    def _refuse_unnamed_values(self, records: list[Record]) -> None:
        """An index counts past 1. Zeros and ones are values whose heading was left out."""
        for at in (at for at, heading in enumerate(self.headings) if not heading):
            cells = [row[at].strip() for _, row, _ in records if at < len(row)]
            if len(cells) > 2 and all(map(is_flag, cells)):
                problem = f"column {at + 1} has values but no heading. Name it, or delete it."
                raise FileError(problem, self._header.line)

    def _data_rows(self, batch: list[Record]) -> list[Record]:
        """The batch without its empty rows. Only a batch with an odd row is checked row by row."""
        rows = [cells for _, cells, _ in batch]
        if set(map(len, rows)) == {len(self.headings)} and self._header.cells not in rows:
            firsts = [cells[0].strip() for cells in rows]
            if all(firsts) and not TOTALS.search("\n".join(["", *firsts, ""])):
                return batch
        return list(filter(self._is_data, batch))

    def _is_data(self, record: Record) -> bool:
        line, cells, text = record
        first = next(filter(None, map(str.strip, cells)), None)
        if first is None or cells == self._header.cells:  # Joined files repeat their header.
            return False
        width = len(self.headings)
        if extra := "".join(cells[width:]).strip():
            raise FileError(
                f"{quoted(extra)} lies beyond the header's {width} column(s). Put quotes around "
                f"any cell that holds {quoted(self.separator)}, or give the column a heading.",
                line,
            )
        if TOTALS.match(f"\n{first}\n") and not self._is_name(first, cells):
            raise FileError(f"{quoted(first)} starts a row of totals. Delete that row.", line)
        if not text.endswith(("\n", "\r")) and len(cells) <= max(self._positions.values()):
            raise FileError(
                f"the file ends after {len(cells)} of this row's {width} cells. If it was cut "
                "short, export it again; if this is a note, delete it.",
                line,
            )
        return True

    def _is_name(self, label: str, cells: list[str]) -> bool:
        """Whether "Total" is only the name of an arm or a campaign, in a row that is complete."""
        stripped = [cell.strip() for cell in cells]
        position = stripped.index(label)
        cell_types = {self._positions[column.name]: column.cell_type for column in self._columns}
        complete = all(at < len(cells) and stripped[at].strip("- ") for at in cell_types)
        return (
            complete
            and bool(self.headings[position])
            and cell_types.get(position, "text") == "text"
        )

    def _read(self, column: Column, reader: Reader, records: list[Record]) -> list[Any]:
        at = self._positions[column.name]
        cells = [row[at].strip() if at < len(row) else "" for _, row, _ in records]
        where = f"under {quoted(self.headings[at])}"
        if column.required and not all(cells):
            problem = f"the cell {where} is empty. Fill it in or, if the row is no data, delete it."
            raise FileError(problem, records[cells.index("")][0])
        try:
            return reader(cells)
        except BadCell as bad:
            line = records[cells.index(bad.cell)][0]
            raise FileError(f"{quoted(bad.cell)} {where} {bad.problem}", line) from None


def contexts_of(table: Table, chunk: Chunk) -> list[dict[str, Any] | None]:
    """Each row's cells under the `context_columns` that the file has."""
    names = [name for name in table.found if name.startswith(CONTEXT)]
    if not names:
        return [None] * len(chunk)
    features = [name.removeprefix(CONTEXT) for name in names]
    rows = zip(*(chunk[name] for name in names), strict=True)
    return [dict(zip(features, row, strict=True)) for row in rows]


def _reader(cell_type: CellType, options: Options) -> Reader:
    numbers = Numbers(options.mark())
    readers: dict[CellType, Reader] = {
        "text": read_texts,
        "id": read_ids,
        "number": numbers.numbers,
        "count": numbers.counts,
        "flag": numbers.flags,
        "time": Times(options.zone(), options.day_first),
    }
    return readers[cell_type]
