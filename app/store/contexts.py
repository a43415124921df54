"""A visitor's context, and the arms that a request ruled out, as the few bytes that are stored."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import floor, log10
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..bandit.arrays import Flags, Floats

# A category is stored as a hash of its text, in which 0 is unknown. A number is stored in decimal,
# so that six bytes give back what was typed: 43 bits of digits, then 5 for its decimal places.
_CODES = {"category": "I", "number": "6s"}
_FIELDS = {"category": "<u4", "number": [("low", "<u2"), ("high", "<i4")]}
DIGITS, MOST_PLACES = 12, 22  # higher powers of ten are not exact as floats
_NO_NUMBER = 31  # in place of the decimal places
_POWERS = np.array([float(10**n) if n <= MOST_PLACES else np.nan for n in range(_NO_NUMBER + 1)])
UNKNOWN = {"category": 0, "number": float("nan")}
PACKED_UNKNOWN = {"category": 0, "number": _NO_NUMBER.to_bytes(6, "little")}
MOST_LAYOUTS = 1000
_PLAIN, _ZIPPED = b"\0", b"\1"

Layout = Mapping[str, str]  # each feature's type, by its name


def packer(layout: Layout) -> Struct:
    """Packs the layout's place among its experiment's, and then each hash or packed number."""
    return Struct("<H" + "".join(map(_CODES.__getitem__, layout.values())))


@lru_cache(4096)
def pack_number(number: float) -> tuple[float, bytes]:
    """The number as it will be read back, and its bytes. It must be within 1e12."""
    places = min(max(DIGITS - 1 - floor(log10(abs(number) or 1)), 0), MOST_PLACES)
    digits = round(number * 10**places)
    return digits / 10**places, (digits << 5 | places).to_bytes(6, "little", signed=True)


def _unpack_numbers(packed: NDArray[Any]) -> Floats:
    whole = packed["high"].astype(np.int64) << 16 | packed["low"]
    numbers: Floats = (whole >> 5) / _POWERS[whole & 31]
    return numbers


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
            fields = [(name, _FIELDS[type]) for name, type in layouts[place].items()]
            data = bytes.fromhex("".join([contexts[row] or "" for row in rows]))
            table = np.frombuffer(data, [(" place", "<H"), *fields])
            for name, type in layouts[place].items():
                packed = table[name]
                columns[name][rows] = _unpack_numbers(packed) if type == "number" else packed
    return columns


def pack_barred(barred: Flags) -> bytes:
    bits = np.packbits(barred, bitorder="little").tobytes().rstrip(b"\0")
    return _PLAIN + bits if len(bits) <= 32 else _ZIPPED + zlib.compress(bits, 1)


def unpack_barred(text: str | None) -> int:
    """From hexadecimal, to a number with a bit for each arm."""
    data = bytes.fromhex(text or "")
    return int.from_bytes(zlib.decompress(data[1:]) if data[:1] == _ZIPPED else data[1:], "little")
