"""Holding a file's cells to the limits that JSON's fields have."""

from collections.abc import Callable
from typing import Any

from ...files import Chunk, FileError, Moment, Table
from ...files.errors import MissingColumn
from ...quoting import quoted
from ..schemas.fields import LARGEST, LONGEST_TEXT, checked_amount, checked_text, plain_id


def require(table: Table, reason: str, *names: str) -> None:
    try:
        table.require(*names)
    except MissingColumn as error:
        raise FileError(f"{error} {reason}") from None


def texts(table: Table, chunk: Chunk, name: str, default: str | None = None) -> list[Any]:
    if name not in table.found:
        return [default] * len(chunk)
    if max(map(len, filter(None, chunk[name])), default=0) > LONGEST_TEXT:
        each(table, chunk, name, checked_text, chunk[name])
    return chunk[name] if default is None else [text or default for text in chunk[name]]


def ids(table: Table, chunk: Chunk) -> list[Any]:
    found = texts(table, chunk, "id")
    is_plain = ".0" not in "".join(filter(None, found))
    return found if is_plain else each(table, chunk, "id", plain_id, found)


def amounts(table: Table, chunk: Chunk, name: str) -> list[Any]:
    if max(map(abs, filter(None, chunk[name])), default=0) > LARGEST:
        each(table, chunk, name, checked_amount, chunk[name])
    return chunk[name]


def times(table: Table, chunk: Chunk, default: Moment | None) -> tuple[list[Any], list[Any]]:
    if "at" not in table.found:
        at, day = default or (None, 0)
        return [at] * len(chunk), [day] * len(chunk)
    moments = chunk["at"]
    return [m and m[0] for m in moments], [m[1] if m else 0 for m in moments]


def each(
    table: Table, chunk: Chunk, name: str, check: Callable[[Any], Any], cells: list[Any]
) -> list[Any]:
    checked = []
    try:
        for cell in cells:
            checked.append(None if cell is None else check(cell))
    except ValueError as error:
        problem = f"the cell under {quoted(table.found[name])} {error}."
        raise FileError(problem, chunk.lines[len(checked)]) from None
    return checked
