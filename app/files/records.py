"""From bytes to rows of cells, each with its line number, in bounded memory."""

import csv
import io
import re
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import dropwhile
from typing import IO

from chardet import UniversalDetector

from .errors import FileError

# Left to choose among all code pages, a detector takes a lone accent for another alphabet.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
BLOCK = 1 << 15
ROW_START = re.compile(rb"\n(?=\w)")
LONGEST_ROW = 1_000_000
SAVE_AGAIN = 'Save the file as "CSV UTF-8", or set the option encoding to the one that it has.'
ASSUMED = (
    "The file is not UTF-8, and was read as windows-1252. If its letters look wrong, set the "
    "option encoding to the one that it has."
)
NAME_IT = (
    'Save the file as "CSV UTF-8", or set the option encoding: to windows-1252 if its letters look '
    "right here, or else to its own, such as windows-1251 or shift_jis."
)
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
    detector = UniversalDetector(
        include_encodings=ENCODINGS, max_bytes=2 * BLOCK, compat_names=False
    )
    # It holds all that it is fed in memory, and a million lines of ASCII would tell it nothing.
    for block in dropwhile(lambda block: block.isascii() and 0 not in block, _blocks(source)):
        detector.feed(block)
        if detector.done:
            break
    if (encoding := detector.close()["encoding"]) is None:
        raise FileError(f"This is not a text file. {SAVE_AGAIN}")
    return encoding


def least_rows(source: IO[bytes], encoding: str, limit: int) -> int:
    """A quick count that is never too high, so that a file far past `limit` need not be parsed."""
    rows, last = 1, b""
    # Counting line ends is far quicker than the search, and clears nearly every file.
    ends = sum(block.count(b"\n") for block in _blocks(source))
    if ends > limit + 1 and b"\n".decode(encoding, "replace") == "\n":
        for block in _blocks(source):
            if b'"' in block or rows > limit + BLOCK:  # After a quote, a line may not be a row.
                break
            rows += len(ROW_START.findall(last + block))
            last = block[-1:]
    return rows


def read_lines(source: IO[bytes], encoding: str) -> Generator[str]:
    """The file's lines from its start, with their endings."""
    source.seek(0)
    text, count = io.TextIOWrapper(source, encoding, newline=""), 0
    try:
        for count, line in enumerate(iter(partial(text.readline, LONGEST_ROW + 1), ""), 1):
            if len(line) > LONGEST_ROW:
                raise FileError(TOO_LONG, count)
            yield line if count > 1 else line.removeprefix("\ufeff")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            count += error.object[: error.start].count(b"\n")
        raise FileError(f"this is not {encoding} text. {SAVE_AGAIN}", count + 1) from None
    finally:
        if not source.closed:
            text.detach()  # or it would close the source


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
