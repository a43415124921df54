"""From bytes to rows of cells, each with its line number, in bounded memory."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO

import chardet

from .errors import FileError

# Left to choose among all code pages, a detector takes a lone accent for another alphabet.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
BLOCK = 1 << 16
ROW_START = re.compile(rb"\n(?=\w)")
LONGEST_ROW = 1_000_000
SAVE_AGAIN = 'Save the file as "CSV UTF-8".'
OPEN_QUOTE = 'a quote (") opens a cell and is not properly closed. Close it, or remove it.'
TOO_LONG = (
    f"the row is longer than {LONGEST_ROW:,} characters, or a cell than "
    f'{csv.field_size_limit():,}. Look for a quote (") that is never closed.'
)

# The line on which a row starts, its cells, and its text as it stands in the file.
Record = tuple[int, list[str], str]


def _blocks(source: IO[bytes]) -> Iterator[bytes]:
    source.seek(0)
    while block := source.read(BLOCK):
        yield block


def encoding_of(source: IO[bytes]) -> str:
    # The only accent may come on the last of a million lines, so the sample is taken there.
    source.seek(0)
    start = source.read(BLOCK)
    sample = next((block for block in _blocks(source) if not block.isascii()), start)
    found = chardet.detect(sample + source.read(4), include_encodings=ENCODINGS, compat_names=False)
    if found["encoding"] is None:
        raise FileError(
            f"This is not a text file. {SAVE_AGAIN} The highdraw commands also read .xlsx."
        )
    return found["encoding"]


def least_rows(source: IO[bytes], encoding: str, limit: int) -> int:
    """A quick count that is never too high, so that a file far past `limit` need not be parsed."""
    rows, last = 1, b""
    # Counting line ends is far quicker than the search, and clears nearly every file.
    ends = sum(block.count(b"\n") for block in _blocks(source))
    if not encoding.startswith("utf-16") and ends > limit + 1:
        for block in _blocks(source):
            if b'"' in block or rows > limit + BLOCK:  # After a quote, a line may not be a row.
                break
            rows += len(ROW_START.findall(last + block))
            last = block[-1:]
    return rows


def read_lines(source: IO[bytes], encoding: str) -> Iterator[str]:
    """The file's lines from its start, with their endings."""
    count, unfinished = 0, ""
    try:
        for text in codecs.iterdecode(_blocks(source), encoding):
            *lines, unfinished = io.StringIO(unfinished + text, newline="").readlines()
            yield from lines
            count += len(lines)
            if len(unfinished) > LONGEST_ROW:
                raise FileError(TOO_LONG, count + 1)
    except UnicodeDecodeError as error:
        line = count + unfinished.count("\n") + error.object[: error.start].count(b"\n") + 1
        problem = f"this is not {encoding} text, as the rest of the file is. {SAVE_AGAIN}"
        raise FileError(problem, line) from None
    if unfinished:
        yield unfinished


def read_records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    held: list[str] = []
    line = 1

    def holding() -> Iterator[str]:
        size = 0
        for text in lines:
            if held:
                size = len(text) + (size if len(held) > 1 else len(held[0]))
                if size > LONGEST_ROW:
                    raise FileError(TOO_LONG, line)
            held.append(text)
            yield text
        if held:
            raise FileError(OPEN_QUOTE, line)

    try:
        for cells in csv.reader(holding(), delimiter=separator, skipinitialspace=True):
            if len(held) > 1:
                _check_quotes(held, separator, line)
            yield line, cells, "".join(held)
            line += len(held)
            held.clear()
    except csv.Error:
        raise FileError(TOO_LONG, line) from None


def _check_quotes(lines: list[str], separator: str, line: int) -> None:
    """Lenient quoting forgives padding, but would let a stray quote swallow the next rows."""
    unpadded = (text.replace(" ", "") for text in lines)
    try:
        next(csv.reader(unpadded, delimiter=separator, strict=True))
    except csv.Error:
        raise FileError(OPEN_QUOTE, line) from None
