"""Holding an upload on disk, so that it is checked whole before any of it is applied."""

import gzip
import marshal
import zlib
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

from ..settings import Settings
from .problems import Problem, storage_problem

MIB = 1 << 20
GZIP = b"\x1f\x8b"


class Rows(NamedTuple):
    """Consecutive rows: the sender's number for each, and a list for each field."""

    numbers: list[int]
    columns: list[list[Any]]


@contextmanager
def scratch_file(settings: Settings) -> Iterator[IO[bytes]]:
    """It has no name, so not even a crash leaves it behind. A full disk becomes a 503."""
    folder = str(settings.data_dir) if settings.data_dir.is_dir() else None
    file = SpooledTemporaryFile(MIB, dir=folder)  # noqa: SIM115
    try:
        yield file
    except OSError as error:
        raise storage_problem(OSError(error.strerror)) from None
    finally:
        with suppress(OSError):  # closing tries once more to write what did not fit
            file.close()


def too_large(limit: int) -> Problem:
    detail = f"body: must be at most {limit // MIB} MiB here, once unzipped. Send it in parts."
    return Problem("too_large", detail)


def unzipped(file: IO[bytes], spare: IO[bytes], limit: int) -> IO[bytes]:
    """`file` from its start or, if it is gzipped, `spare` with its contents."""
    if file.seek(0, 2) > limit:
        raise too_large(limit)
    file.seek(0)
    zipped = file.read(2) == GZIP
    file.seek(0)
    if not zipped:
        return file
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as contents:
            while block := contents.read(MIB):
                if spare.tell() + len(block) > limit:
                    raise too_large(limit)
                spare.write(block)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Problem("invalid_file", "The gzip is damaged or cut short. Zip it again.") from None
    spare.seek(0)
    return spare


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._sizes: list[int] = []
        self.numbers = array("I")

    def add(self, rows: Rows) -> None:
        self.numbers.extend(rows.numbers)
        self._sizes.append(self._file.write(marshal.dumps(rows.columns)))

    def __iter__(self) -> Iterator[list[list[Any]]]:
        self._file.seek(0)
        for size in self._sizes:
            yield marshal.loads(self._file.read(size))
