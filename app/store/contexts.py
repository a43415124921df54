"""A visitor's context, and the arms that a request ruled out, as the few bytes that are stored."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from math import floor, log10
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..bandit.arrays import Flags

# A category is stored as a hash of its text, in which 0 is unknown. A number is stored in decimal,
# so that it reads back as it was typed: its digits, a bit for its sign, and five for its places.
_NUMBER_BYTES = 6
DIGITS, MOST_PLACES = 12, 22  # higher powers of ten are not exact as floats
_NO_PLACES = 31  # marks an unknown number
_POWERS = np.array([float(10**n) if n <= MOST_PLACES else np.nan for n in range(_NO_PLACES + 1)])
UNKNOWN = {"category": 0, "number": float("nan")}
NO_NUMBER = _NO_PLACES.to_bytes(_NUMBER_BYTES, "little")
MOST_LAYOUTS = 1000
_PLAIN, _ZIPPED = b"\0", b"\1"

Layout = Mapping[str, str]  # each feature's type, by its name


def of_type(layout: Layout, type: str) -> list[str]:
    return [name for name in layout if layout[name] == type]


def packer(layout: Layout, place: int) -> Callable[[Sequence[int], Sequence[bytes]], bytes]:
    """Packs the layout's place among its experiment's, its hashes, and its packed numbers."""
    start = Struct(f"<H{len(of_type(layout, 'category'))}I").pack

    def pack(hashes: Sequence[int], numbers: Sequence[bytes]) -> bytes:
        # Every number's lowest byte comes first, so that short ones end in zeros, which are cut.
        b = b"".join(numbers)
        tail = b and b"".join((b[0::6], b[1::6], b[2::6], b[3::6], b[4::6], b[5::6]))
        return start(place, *hashes) + tail.rstrip(b"\0")

    return pack


@lru_cache(4096)
def pack_number(number: float) -> tuple[float, bytes]:
    """The number as it will be read back, and its bytes. It must be within 1e12."""
    places = min(max(DIGITS - 1 - floor(log10(abs(number) or 1)), 0), MOST_PLACES)
    digits = round(number * 10**places)
    while places and not digits % 10:
        digits, places = digits // 10, places - 1
    whole = abs(digits) << 6 | (digits < 0) << 5 | places
    return digits / 10**places, whole.to_bytes(_NUMBER_BYTES, "little")


def _unpack(layout: Layout, contexts: Sequence[str]) -> dict[str, NDArray[Any]]:
    categories, numbers = of_type(layout, "category"), of_type(layout, "number")
    row = np.dtype(
        [
            ("place", "<u2"),
            ("hashes", "<u4", (len(categories),)),
            ("numbers", "u1", (_NUMBER_BYTES, len(numbers))),
        ]
    )
    width = 2 * row.itemsize
    rows = np.frombuffer(bytes.fromhex("".join([c.ljust(width, "0") for c in contexts])), row)
    whole = 256 ** np.arange(_NUMBER_BYTES) @ rows["numbers"]
    values = np.where(whole & 32, -1, 1) * (whole >> 6) / _POWERS[whole & 31]
    return dict(zip(categories + numbers, [*rows["hashes"].T, *values.T], strict=True))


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
            for name, column in _unpack(
                layouts[place], [contexts[row] or "" for row in rows]
            ).items():
                columns[name][rows] = column
    return columns


def pack_barred(barred: Flags) -> bytes:
    bits = np.packbits(barred, bitorder="little").tobytes().rstrip(b"\0")
    return _PLAIN + bits if len(bits) <= 32 else _ZIPPED + zlib.compress(bits, 1)


def unpack_barred(text: str | None) -> int:
    """From hexadecimal, to a number with a bit for each arm."""
    data = bytes.fromhex(text or "")
    return int.from_bytes(zlib.decompress(data[1:]) if data[:1] == _ZIPPED else data[1:], "little")
