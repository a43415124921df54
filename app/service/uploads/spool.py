"""Holding an upload on disk, so that it is checked whole before any of it is applied."""

import marshal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from heapq import merge
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

from ...files import FileError, zipped
from ...settings import Settings
from ..schemas.errors import Problem, storage_problem, too_large
from ..schemas.fields import MIB

RUN, BLOCK = 10_000, 100

Numbered = tuple[int, tuple[Any, ...]]
Place = tuple[int, int]  # start and length


class RowBlock(NamedTuple):
    """Consecutive rows: the sender's number for each, and a list for each field."""

    numbers: list[int]
    columns: list[list[Any]]
    texts: Iterable[str] = ()  # a file's whole rows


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


class _Scratch:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def _write(self, value: Any) -> Place:
        start = self._file.seek(0, 2)
        return start, self._file.write(marshal.dumps(value))

    def _read(self, place: Place) -> Any:
        self._file.seek(place[0])
        return marshal.loads(self._file.read(place[1]))


class Spool(_Scratch):
    """Gives rows back in the order in which they came."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._parts: list[Place] = []

    def add(self, rows: RowBlock) -> None:
        self._parts.append(self._write(rows[:2]))

    def __iter__(self) -> Iterator[Numbered]:
        parts = map(self._read, self._parts)
        return chain.from_iterable(
            zip(numbers, zip(*columns, strict=True), strict=True) for numbers, columns in parts
        )


class Sorter(_Scratch):
    """A merge sort of tuples on disk, which holds one run, and then one block of each."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._run: list[Any] = []
        self._runs: list[list[Place]] = []
        self._last: Any = None

    def add(self, rows: Iterable[tuple[Any, ...]]) -> None:
        self._run += rows
        if len(self._run) >= RUN:
            run, self._run = sorted(self._run), []
            if not self._runs or run[0] < self._last:  # rows that come in order stay one run
                self._runs.append([])
            self._runs[-1] += [self._write(run[i : i + BLOCK]) for i in range(0, len(run), BLOCK)]
            self._last = run[-1]

    def __iter__(self) -> Iterator[Any]:
        runs = (chain.from_iterable(map(self._read, run)) for run in self._runs)
        rest = sorted(self._run)
        if len(self._runs) == 1 and (not rest or rest[0] > self._last):
            return chain(*runs, rest)
        return merge(*runs, rest)
