"""A visitor's context, and the arms that a request ruled out, as the few bytes that are stored."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..bandit.arrays import Flags

# A category is stored as a hash of its text, in which 0 is unknown. An unknown number is NaN.
_CODES = {"category": "I", "number": "d"}
UNKNOWN = {"category": 0, "number": float("nan")}
MOST_LAYOUTS = 1000
_PLAIN, _ZIPPED = b"\0", b"\1"

Layout = Mapping[str, str]  # each feature's type, by its name


def packer(layout: Layout) -> Struct:
    """Packs the layout's place among its experiment's, and then a value for each feature."""
    return Struct("<H" + "".join(map(_CODES.__getitem__, layout.values())))


def unpack_contexts(
    layouts: Sequence[Layout], contexts: Sequence[str | None]
) -> dict[str, NDArray[Any]]:
    """A column for each feature of any layout, from contexts in hexadecimal."""
    types = {name: type for layout in layouts for name, type in layout.items()}
    columns = {name: np.full(len(contexts), UNKNOWN[type]) for name, type in types.items()}
    by_layout = defaultdict(list)
    for row, context in enumerate(contexts):
        if context:
            by_layout[context[:4]].append(row)
    for prefix, rows in by_layout.items():
        place = int.from_bytes(bytes.fromhex(prefix), "little")
        if place < len(layouts):  # or else another worker has only just added it
            fields = [(name, f"<{_CODES[type]}") for name, type in layouts[place].items()]
            data = bytes.fromhex("".join([contexts[row] or "" for row in rows]))
            table = np.frombuffer(data, [(" place", "<H"), *fields])
            for name, _ in fields:
                columns[name][rows] = table[name]
    return columns


def pack_barred(barred: Flags) -> bytes:
    bits = np.packbits(barred, bitorder="little").tobytes().rstrip(b"\0")
    return _PLAIN + bits if len(bits) <= 32 else _ZIPPED + zlib.compress(bits, 1)


def unpack_barred(text: str | None) -> int:
    """From hexadecimal, to a number with a bit for each arm."""
    data = bytes.fromhex(text or "")
    return int.from_bytes(zlib.decompress(data[1:]) if data[:1] == _ZIPPED else data[1:], "little")
