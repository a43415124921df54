"""Reading JSON that is too large to parse at one go.

What parsing costs, in time and in memory, goes by a body's marks: its brackets, commas and colons
outside strings. They can be counted far faster than the values can be made.
"""

import asyncio
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import Problem, invalid
from .validation import Spec

Body = bytes | bytearray

BYTES_PER_MARK = 16  # a body that is parsed whole may have one mark to so many bytes of its limit
ROW_MARKS = 100_000  # in a piece of a list, and so in any one row
BATCH_MARKS = 2_000_000  # in a list whose rows are all kept
SLICE_BYTES = 64 << 10

OPENING = re.compile(rb'\s*+\{\s*+"\w++"\s*+:\s*+\[')
NESTED = re.compile(rb"\s*+[\[{]")
_IS_MARK = np.isin(np.arange(256), list(b"[]{},:"))
_STEP = np.isin(np.arange(256), list(b"[{")).astype(np.int64) - np.isin(np.arange(256), list(b"]}"))
_BLANK = bytes(code if code == ord("\n") else ord(" ") for code in range(256))


async def read_whole[AnySpec: Spec](spec: type[AnySpec], body: Body, most_bytes: int) -> AnySpec:
    count = 0
    for places, _ in _marks(body):
        count += len(places)
        _check(body, count, most_bytes // BYTES_PER_MARK, "")
        await asyncio.sleep(0)
    return spec.from_json(body)


async def read_batch[AnySpec: Spec](spec: type[AnySpec], body: Body) -> AnySpec:
    """For a spec whose one field is a list with a `max_length`."""
    [(name, field)] = spec.model_fields.items()
    [longest] = field.metadata
    rows: list[Any] = []
    for some in rows_in_pieces(spec, body, BATCH_MARKS):
        rows += some
        if len(rows) > longest.max_length:
            raise invalid(f"{name}: must have at most {longest.max_length:,}. Send them in parts.")
        await asyncio.sleep(0)
    return spec.model_validate({name: []}).model_copy(update={name: rows})


def rows_in_pieces(spec: type[Spec], body: Body, most_marks: int) -> Iterator[list[Any]]:
    """The list that is the spec's one field, some rows at a time."""
    [name], done = spec.model_fields, 0
    opening = OPENING.match(body)
    head = opening[0] if opening else b""
    for start, end in _pieces(body, len(head), most_marks):
        piece = body[start:end] + b"]}" * (end < len(body))
        try:
            rows = getattr(spec.from_json(head + piece), name)
        except Problem as problem:
            if problem.code == "invalid_json":  # again, with the fault at its place in the whole
                spec.from_json(head + body[len(head) : start].translate(_BLANK) + piece)
            raise _renumbered(problem, name, done) from None
        done += len(rows)
        yield rows


def _pieces(body: Body, start: int, most_marks: int) -> Iterator[tuple[int, int]]:
    """Stretches of the list that opens at `start`, cut between objects. The last has the rest."""
    in_list, depth, total, in_piece = start > 0, 0, 0, 0
    for places, codes in _marks(body) if len(body) > SLICE_BYTES else ():
        total, in_piece = total + len(codes), in_piece + len(codes)
        _check(body, total, most_marks, "")
        depths = depth + _STEP[codes].cumsum()
        in_list = in_list and not ((depths < 2) & (places >= start)).any()
        between = (codes[:-2] == ord("}")) & (codes[1:-1] == ord(",")) & (codes[2:] == ord("{"))
        cuts = np.flatnonzero(between & (depths[1:-1] == 2) & in_list) + 1
        left = len(codes) - int(cuts[-1]) if len(cuts) else 0
        _check(body, in_piece - left, ROW_MARKS, " in one row")
        if left:
            yield start, int(places[-left])
            start, in_piece = int(places[-left]) + 1, left
        depth = int(depths[-1])
    yield start, len(body)


def _marks(body: Body) -> Iterator[tuple[NDArray[np.intp], NDArray[np.uint8]]]:
    """Where they are and which they are, for each slice of the body that has any."""
    if not NESTED.match(body):  # such as CSV, at which the parser stops at once
        return
    start, in_string = 0, False
    while start < len(body):
        part = body[start : start + SLICE_BYTES].replace(b"\\\\", b"__").replace(b'\\"', b"__")
        codes = np.frombuffer(part, np.uint8)
        quoted = np.logical_xor.accumulate(codes == ord('"')) ^ in_string
        places = np.flatnonzero(_IS_MARK[codes] & ~quoted)
        if len(places):
            yield start + places, codes[places]
        start, in_string = start + SLICE_BYTES + part.endswith(b"\\"), bool(quoted[-1])


def _check(body: Body, marks: int, most: int, where: str) -> None:
    if marks > most:
        if body.lstrip().startswith(b"["):
            raise invalid("body: must be a JSON object.")
        detail = f"body: must have at most {most:,} brackets, commas and colons{where}."
        raise Problem("too_large", f"{detail} Send less at a time.")


def _renumbered(problem: Problem, name: str, skipped: int) -> Problem:
    place = re.compile(rf"(?<={name}\[)\d+")
    return invalid(place.sub(lambda index: str(int(index[0]) + skipped), problem.detail))
