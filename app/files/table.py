"""A file's rows, in chunks of typed columns."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import IO, Any

from ..quoting import quoted
from .columns import CONTEXT, CellType, Column
from .errors import BadCell, FileError, MissingColumn
from .header import NO_COLUMN, Header, every_column, find_header, headed, locate, missing_column
from .numbers import Counts, Numbers, is_figure, is_flag
from .options import Options
from .records import ASSUMED, NAME_IT, Record, encoding_of, least_rows, read_lines, read_records
from .rows import RowFilter, Skipped, cells_at
from .text import read_ids, read_texts, unguard
from .times import Times
from .writer import Value, format_rows

CHUNK_ROWS = 2000
CHUNK_CHARACTERS = 1_000_000
LINES_PER_ROW = 5  # Empty lines are no rows, but a flood of them must still meet the limit.
# Numbers under these headings name a part of the traffic, and measure nothing.
NAMING = re.compile(r"(?i:(?<![a-z])(?:id|hour)(?![a-z]))|[a-z]I[Dd]\b")

Reader = Callable[[list[str]], list[Any]]
OnHeader = Callable[[Header, Sequence[Column], Mapping[str, str]], None]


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
    `on_header` is told of the header even if the columns then cannot be found in it.
    """

    def __init__(
        self,
        source: IO[bytes],
        columns: Sequence[Column] | CellType,
        options: Options | None = None,
        *,
        max_rows: int | None = None,
        from_sheet: bool = False,
        on_header: OnHeader | None = None,
    ) -> None:
        self._source, self._max_rows, self.from_sheet = source, max_rows, from_sheet
        self._options = options or Options()
        self.encoding = self._options.codec() or encoding_of(source)
        # Any other code page passes for this one.
        self.encoding_is_assumed = self.encoding == "cp1252" and not self._options.encoding
        self._reads_all = isinstance(columns, str)
        self.chosen = self._options.headings()
        if isinstance(columns, str):
            self.header = self._find_header(())
            self._positions = {unguard(name): at for name, at in every_column(self.header).items()}
            columns = [Column(name, columns, required=True) for name in self._positions]
        else:
            wanted = [name for c in columns for name in (c.name, *c.synonyms, *c.rarer)]
            self.header = self._find_header([*wanted, *self.chosen.values()])
            self._positions = self._locate(columns, on_header)
        self._columns = [column for column in columns if column.name in self._positions]
        if max_rows is not None:
            self._check_limit(least_rows(source, self.encoding, max_rows) - self.header.line, 0)
        self.separator = self.header.separator
        self.headings = self.header.names()
        # The heading under which each column was found.
        self.found = {name: self.headings[at] for name, at in self._positions.items()}
        read = set(self._positions.values())
        self.unread = {at: name for at, name in enumerate(self.headings) if name and at not in read}
        # The headings that were guessed for a column, but hold something else.
        self.misfits = {
            column.name: self.headings[at]
            for column in columns
            if column.name not in self.found and column.name.lower() not in self.chosen
            for at in headed(self.header, column.synonyms, self.chosen.values())
        }
        self.skipped, self.unchosen = Skipped(), 0  # so far; `where` leaves out the unchosen

    def _locate(self, columns: Sequence[Column], on_header: OnHeader | None) -> dict[str, int]:
        if self._options.lenient:
            self.chosen = {
                name: heading
                for name, heading in self.chosen.items()
                if any(name == column.name.lower() for column in columns)
                and (heading == NO_COLUMN or headed(self.header, [heading]))
            }
        if on_header:
            on_header(self.header, columns, self.chosen)
        try:
            return locate(self.header, columns, self.chosen)
        except MissingColumn as error:
            error.args = (f"{error}{self._if_garbled(self.header.text)}",)
            raise

    def _if_garbled(self, text: str) -> str:
        return f" {ASSUMED}" if self.encoding_is_assumed and not text.isascii() else ""

    def _find_header(self, wanted: Iterable[str]) -> Header:
        with closing(read_lines(self._source, self.encoding)) as lines:
            return find_header(lines, wanted)

    def require(self, *names: str) -> None:
        """Refuse a file that has none of these columns."""
        if self.found.keys().isdisjoint(names):
            misfit = next((self.misfits[name] for name in names if name in self.misfits), None)
            why = (
                f" The cells under {quoted(misfit)} are not dates like 2026-03-31."
                if misfit
                else ""
            )
            why += self._if_garbled(self.header.text)
            raise MissingColumn(f"{missing_column(self.header, names)}{why}")

    def extended_header(self, headings: Iterable[str]) -> str:
        """The header as it stands in the file, with more headings after it."""
        return self._extended((0, self.header.cells, self.header.text), headings)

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
        counts = Counts(self._options.mark(), self.separator)
        readers = {c.name: _reader(c.cell_type, self._options, counts) for c in self._columns}
        by_position = {self._positions[column.name]: column for column in self._columns}
        rows, count = RowFilter(self.header, by_position, self._options.filters(), self.skipped), 0
        for batch in self._batches():
            records, self.unchosen = rows(batch), rows.unchosen
            count += len(records)
            self._check_limit(count + self.unchosen, batch[-1][0])
            if self._reads_all:
                self._refuse_unnamed_values(records)
            # A server, which sets a limit, must get its turn even amid millions of empty lines.
            if records or self._max_rows:
                values = {c.name: self._read(c, readers[c.name], records) for c in self._columns}
                yield Chunk([line for line, _, _ in records], values, records)

    def _batches(self) -> Iterator[list[Record]]:
        records = read_records(read_lines(self._source, self.encoding), self.separator)
        numbered = enumerate(records, 1)
        next(row for row, record in numbered if record[0] == self.header.line)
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
                raise FileError(problem, self.header.line)

    def _read(self, column: Column, reader: Reader, records: list[Record]) -> list[Any]:
        at = self._positions[column.name]
        cells = cells_at(records, at)
        if column.required and not all(cells):
            raise self.empty_cell(column.name, records[cells.index("")][0])
        if column.stored and self.encoding_is_assumed and not "".join(cells).isascii():
            cell = next(cell for cell in cells if not cell.isascii())
            problem = f"may be garbled, since the file is not UTF-8. {NAME_IT}"
        else:
            try:
                return reader(cells)
            except BadCell as bad:
                cell, problem = bad.cell, bad.problem + self._if_garbled(bad.cell)
        problem = f"{quoted(cell)} under {quoted(self.headings[at])} {problem}"
        raise FileError(problem, records[cells.index(cell)][0])

    def empty_cell(self, name: str, line: int) -> FileError:
        cure = "Fill it in or, if the row is no data, delete it."
        return FileError(f"the cell under {quoted(self.found[name])} is empty. {cure}", line)

    def unread_texts(self, chunk: Chunk) -> list[tuple[str, ...]]:
        """Each row's other cells, without their case, and with any figure left empty."""
        columns = []
        for at, heading in self.unread.items():
            cells, naming = cells_at(chunk.records, at), NAMING.search(heading)
            texts = {c: c.casefold() if naming or not is_figure(c) else "" for c in set(cells)}
            columns.append(map(texts.__getitem__, cells))
        return list(zip(*columns, strict=True)) or [()] * len(chunk)


def contexts_of(table: Table, chunk: Chunk) -> list[dict[str, Any] | None]:
    """Each row's cells under the `context_columns` that the file has."""
    names = [name for name in table.found if name.startswith(CONTEXT)]
    if not names:
        return [None] * len(chunk)
    features = [name.removeprefix(CONTEXT) for name in names]
    rows = zip(*(chunk[name] for name in names), strict=True)
    return [dict(zip(features, row, strict=True)) for row in rows]


def _reader(cell_type: CellType, options: Options, counts: Counts) -> Reader:
    numbers = Numbers(options.mark())
    readers: dict[CellType, Reader] = {
        "text": read_texts,
        "id": read_ids,
        "number": numbers.numbers,
        "count": counts.whole,
        "credit": counts.fractional,
        "flag": numbers.flags,
        "time": Times(options.zone(), options.day_first),
    }
    return readers[cell_type]
