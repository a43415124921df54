"""Opening a file on the user's own machine, where it may also be a workbook, gzipped or a pipe."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from .columns import CellType, Column
from .errors import FileError
from .options import Options
from .table import Table
from .workbook import is_workbook, write_sheet
from .zipped import unzipped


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
            if not source.seekable():
                pipe, source = source, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, source)
            # Spooled, so that a plain file needs no temporary folder.
            source = unzipped(source, stack.enter_context(tempfile.SpooledTemporaryFile(1)))
        except FileError as error:
            raise FileError(f"Cannot read {path}. {error}") from None
        except OSError as error:
            raise FileError(f"Cannot read {path}: {error.strerror or error}.") from None
        if from_sheet := is_workbook(source):
            book, source = source, stack.enter_context(tempfile.TemporaryFile())
            write_sheet(book, source, options, one_line_rows=one_line_rows)
        yield source, from_sheet
