"""Numbers, counts and true/false cells, as different countries write them."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from ..quoting import quoted
from .errors import BadCell
from .text import unguard

# Spreadsheets save TRUE and FALSE in their user's language.
WORDS = dict.fromkeys(["true", "yes", "wahr", "vrai", "verdadero", "vero", "waar"], True)
WORDS |= dict.fromkeys(["false", "no", "falsch", "faux", "falso", "onwaar"], False)
LONGEST = 64
DASHES = {"", "-", "--", "\u2013", "\u2014"}  # How reports write an empty cell.
THREE_PLACES = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
LOOK_ALIKES = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,")

_CURRENCY = r"[A-Z]{0,2}[$£¥\u20a0-\u20c0]|[A-Z]{3}|kr\.?|zł|Kč"
AMOUNT = re.compile(
    rf"([-+]?)\s*({_CURRENCY})?\s*([-+]?)([\d.,](?:[\d.,'\u2019\s]*[\d.,])?)([eE][-+]?\d+)?"
    rf"\s*({_CURRENCY})?"
)


def _digits(mark: str, other: str) -> re.Pattern[str]:
    """Digits with this decimal mark, grouped in threes or, as in India, in twos and a three."""
    grouped = rf"[1-9]\d{{0,2}}([{other}'\u2019\s])(?:\d{{3}}\2)*\d{{3}}"
    indian = rf"[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    return re.compile(rf"(?=.*\d)(\d*|{grouped}|{indian})(?:[{mark}](\d*))?")


def _everyday_column(mark: str, other: str) -> re.Pattern[str]:
    """Lines of numbers like 12, 12.50 and 1,234.50, none of which could be read another way."""
    whole = rf"\d{{1,15}}+|[1-9]\d{{0,2}}(?:[{other}]\d{{3}}){{1,4}}(?=[{mark}])"
    return re.compile(rf"(?:-?(?:{whole})(?:[{mark}](?:\d\d?|\d{{4,20}}))?\n)*+")


OTHER_MARK = {".": ",", ",": "."}
DIGITS = {mark: _digits(mark, other) for mark, other in OTHER_MARK.items()}
EVERYDAY = {mark: _everyday_column(mark, other) for mark, other in OTHER_MARK.items()}


class Reading(NamedTuple):
    value: float
    mark: str = ""  # The decimal mark that this cell proves its column to use.
    currency: str = ""
    doubtful: bool = False  # Like 1.234, and read with a decimal point.


@lru_cache(maxsize=1 << 15)
def _read(cell: str, mark: str | None) -> Reading:
    if len(cell) > LONGEST:
        raise BadCell(cell, "is too long to be a number.")
    if cell.lower() in WORDS:
        return Reading(WORDS[cell.lower()])
    text = unguard(cell).translate(LOOK_ALIKES)
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = "-" + text[1:-1]
    amount = AMOUNT.fullmatch(text)
    if not amount or (amount[1] and amount[3]):
        raise BadCell(cell, "is not a number. Write it like 1234.5, or delete the row.")
    sign, before, inner_sign, digits, exponent, after = amount.groups("")
    values = {
        candidate: float(f"{sign}{inner_sign}{_ungrouped(parts[1])}.{parts[3] or 0}{exponent}")
        for candidate in mark or ".,"
        if (parts := DIGITS[candidate].fullmatch(digits))
    }
    if exponent and len(values) == 2:  # Scientific notation has no thousands.
        del values["." if "," in digits else ","]
    if not values or not all(map(math.isfinite, values.values())):
        said = f" with the option decimal set to {mark!r}" if mark else ""
        raise BadCell(cell, f"is not a number{said}. Write it like 1234{mark or '.'}5.")
    if len(set(values.values())) > 1 and "," in digits:
        raise _ambiguous(cell)
    proven = next(iter(values)) if len(values) == 1 else ""
    value = next(iter(values.values()))
    return Reading(value, proven, before + after, doubtful=len(set(values.values())) > 1)


def _ungrouped(digits: str) -> str:
    return "".join(filter(str.isdecimal, digits))


def _ambiguous(cell: str) -> BadCell:
    return BadCell(
        cell,
        "may hold a decimal mark or a thousands separator. Set the option decimal to '.' if the "
        "file writes 1,234.50, or to ',' if it writes 1.234,50.",
    )


def is_number(cell: str) -> bool:
    try:
        _read(cell, None)
    except BadCell:
        return False
    return True


def is_figure(cell: str) -> bool:
    """Whether the cell is a measurement or a blank, rather than a name. It need not be readable."""
    return cell in DASHES or bool(AMOUNT.fullmatch(cell[:LONGEST].strip("<>()%' ")))


def is_flag(cell: str) -> bool:
    return is_number(cell) and _read(cell, None).value in (0, 1)


def is_zero(cell: str) -> bool:
    return is_number(cell) and not _read(cell, None).value


def _distinct(cells: list[str]) -> list[str]:
    distinct = dict.fromkeys(cells)
    for dash in DASHES:
        distinct.pop(dash, None)
    return list(distinct)


class Counts:
    """Reads all of a file's columns of counts, since one may show what another's 2.500 means."""

    def __init__(self, mark: str | None, separator: str) -> None:
        self._mark, self._separator = mark, separator
        self._proven: set[str] = set()
        self._assumed: set[str] = set()

    def whole(self, cells: list[str]) -> list[float | None]:
        return self._counts(cells, whole=True)

    def fractional(self, cells: list[str]) -> list[float | None]:
        return self._counts(cells, whole=False)

    def _counts(self, cells: list[str], *, whole: bool) -> list[float | None]:
        counts: dict[str, float] = {}
        # Those that could be read in two ways come last, when the others have shown the mark.
        for cell in sorted(_distinct(cells), key=lambda cell: bool(THREE_PLACES.fullmatch(cell))):
            if cell.isdecimal() and len(cell) < LONGEST:
                counts[cell] = int(cell)
                continue
            value, _, currency, _ = _read(cell, self._mark or self._mark_of(cell, whole))
            if value < 0 or currency or (whole and value % 1):
                number = "a whole number" if whole else "a number"
                raise BadCell(cell, f"is not a count. Write {number}, 0 or more.")
            counts[cell] = value if value % 1 else int(value)
        return list(map(counts.get, cells))

    def _mark_of(self, cell: str, whole: bool) -> str | None:
        if not THREE_PLACES.fullmatch(cell):
            self._proven.update(_read(cell, None).mark)
            if self._assumed and self._proven - self._assumed:
                raise _ambiguous(cell)
            return None
        if cell[-4] not in self._proven and (whole or cell[-4] == self._separator):
            self._assumed.add(OTHER_MARK[cell[-4]])
        if len(marks := self._proven | self._assumed) != 1:
            raise _ambiguous(cell)
        return marks.pop()


class Numbers:
    """Reads one column, chunk by chunk, and remembers the marks and the currency that it uses."""

    def __init__(self, mark: str | None) -> None:
        self.mark = mark
        self.proven: set[str] = set()
        self.currency = ""
        self.doubtful = ""

    def numbers(self, cells: list[str]) -> list[float | None]:
        return list(map(self._values(cells).get, cells))

    def flags(self, cells: list[str]) -> list[bool | None]:
        flags = {}
        for cell in filter(None, dict.fromkeys(cells)):
            if not is_flag(cell):
                raise BadCell(
                    cell,
                    "is not 0, 1, TRUE or FALSE. Correct it, or delete any totals and notes.",
                )
            flags[cell] = bool(_read(cell, None).value)
        return list(map(flags.get, cells))

    def _values(self, cells: list[str]) -> dict[str, float]:
        distinct = _distinct(cells)
        return self._all_at_once(distinct) or self._one_by_one(distinct)

    def _all_at_once(self, cells: list[str]) -> dict[str, float] | None:
        joined = "\n".join([*cells, ""])
        for mark in self.mark or ("." if self.doubtful else ".,"):
            if EVERYDAY[mark].fullmatch(joined) and joined.count("\n") == len(cells):
                if mark in joined:
                    self.proven.add(mark)
                plain = joined.replace(OTHER_MARK[mark], "").replace(mark, ".").split()
                return dict(zip(cells, map(float, plain), strict=True))
        return None

    def _one_by_one(self, cells: list[str]) -> dict[str, float]:
        values = {}
        first_doubtful = ""
        for cell in cells:
            values[cell], mark, currency, doubtful = _read(cell, self.mark)
            if mark:
                self.proven.add(mark)
                if mark == "," and self.doubtful:
                    earlier = f"has a decimal comma, which leaves {quoted(self.doubtful)} above it"
                    raise BadCell(cell, f"{earlier} in doubt. Set the option decimal.")
            if doubtful:
                first_doubtful = first_doubtful or cell
            if currency and currency != self.currency:
                self._set_currency(cell, currency)
        # 1.234 is an everyday number among others like 12.5, and nowhere else.
        if first_doubtful and self.proven != {"."}:
            raise _ambiguous(first_doubtful)
        self.doubtful = self.doubtful or first_doubtful
        return values

    def _set_currency(self, cell: str, currency: str) -> None:
        if self.currency:
            problem = f"is not in {self.currency}, as the amounts above it are."
            raise BadCell(cell, f"{problem} Convert them all to one currency.")
        self.currency = currency
