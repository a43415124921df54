"""Holding an upload on disk, so that it is checked whole before any of it is applied."""

import marshal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from heapq import merge
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

from ...files import FileError, zipped
from ...settings import Settings
from ..runtime.yielding import yield_to_others
from ..schemas.errors import Problem, storage_problem, too_large
from ..schemas.fields import MIB

RUN, BLOCK = 10_000, 100

Numbered = tuple[int, tuple[Any, ...]]
Place = tuple[int, int]


class RowBlock(NamedTuple):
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


def unzipped(file: IO[bytes], spare: IO[bytes], limit: int) -> IO[bytes]:
    """`file` or its unzipped contents in `spare`, from the start. Refused if past `limit`."""
    try:
        body = zipped.unzipped(file, spare, limit)
    except FileError as error:
        raise Problem("invalid_file", str(error)) from None
    if body.seek(0, 2) > limit:
        raise too_large(limit, unzipped=True)
    body.seek(0)
    return body


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._end = file, 0
        self._parts: list[Place] = []

    def add(self, rows: RowBlock) -> None:
        self._parts.append(self._write(tuple(rows)))

    def in_order(self) -> Iterator[Numbered]:
        parts = map(self._read, self._parts)
        return chain.from_iterable(
            zip(numbers, zip(*columns, strict=True), strict=True) for numbers, columns in parts
        )

    async def by_first_field(self) -> Iterator[Numbered]:
        """A stable merge sort on disk, which holds one run, and then one block of each."""
        rows, runs = self.in_order(), []
        while run := sorted(islice(rows, RUN), key=_first_field):
            await yield_to_others()
            runs.append([self._write(run[i : i + BLOCK]) for i in range(0, len(run), BLOCK)])
            await yield_to_others()
        return merge(*(chain.from_iterable(map(self._read, run)) for run in runs), key=_first_field)

    def _write(self, value: Any) -> Place:
        start = self._file.seek(self._end)
        self._end += self._file.write(marshal.dumps(value))
        return start, self._end

    def _read(self, place: Place) -> Any:
        start = self._file.seek(place[0])
        return marshal.loads(self._file.read(place[1] - start))


def _first_field(row: Numbered) -> Any:
    return row[1][0]
