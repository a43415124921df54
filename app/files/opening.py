"""Opening a file on the user's own machine, where it may also be a workbook, gzipped or a pipe."""

import gzip
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from .columns import CellType, Column
from .errors import FileError
from .options import Options
from .table import Table
from .workbook import is_workbook, write_sheet


@contextmanager
def open_table(
    path: Path, columns: Sequence[Column] | CellType, options: Options | None = None
) -> Iterator[Table]:
    with _open(path, options or Options(), one_line_rows=False) as (source, from_sheet):
        yield Table(source, columns, options, from_sheet=from_sheet)


@contextmanager
def open_as_csv(path: Path, options: Options | None = None) -> Iterator[IO[bytes]]:
    """The file as seekable CSV to send on. A sheet's row numbers become its line numbers."""
    with _open(path, options or Options(), one_line_rows=True) as (source, _):
        source.seek(0)
        yield source


@contextmanager
def _open(path: Path, options: Options, *, one_line_rows: bool) -> Iterator[tuple[IO[bytes], bool]]:
    with ExitStack() as stack:
        source: IO[bytes]
        try:
            source = stack.enter_context(path.open("rb"))
            if path.suffix.lower() == ".gz" or not source.seekable():
                copy = stack.enter_context(tempfile.TemporaryFile())
                unpacked = gzip.GzipFile(fileobj=source) if source.seekable() else source
                shutil.copyfileobj(unpacked, copy)
                source = copy
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise FileError(f"Cannot read {path}: {reason}.") from None
        if from_sheet := is_workbook(source):
            book, source = source, stack.enter_context(tempfile.TemporaryFile())
            write_sheet(book, source, options, one_line_rows=one_line_rows)
        yield source, from_sheet
