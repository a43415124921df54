"""Numbers as people read them."""

from math import floor, isfinite, log10
from typing import NamedTuple, Self

from ...bandit.model import Kind, Words

UNKNOWN = "\N{EN DASH}"
UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


class MeanFormat(NamedTuple):
    """Writes an experiment's mean rewards, all with the same number of decimals."""

    kind: Kind
    decimals: int = 2

    @classmethod
    def telling_apart(cls, kind: Kind, difference: float) -> Self:
        scale, most = (100, 4) if kind.words.style == "%" else (1, 6)
        shown = difference * scale
        needed = -floor(log10(shown)) if isfinite(shown) and shown > 0 else 0
        return cls(kind, min(max(needed, 2), most))

    @property
    def terms(self) -> Words:
        return self.kind.words

    @property
    def format(self) -> str:
        """Python and the chart library read this alike."""
        return f",.{self.decimals}{self.terms.style}"

    def __call__(self, value: float) -> str:
        return format(value, f"z{self.format}") if isfinite(value) else UNKNOWN

    def difference(self, value: float) -> str:
        return self(value).replace("%", " percentage points")


def count(number: float) -> str:
    return f"{number:,.0f}"


def amount(number: float) -> str:
    return f"{number:z,.2f}"


def counted(number: float, noun: str) -> str:
    return f"{count(number)} {noun}{'s' * int(number != 1)}"


def chance(probability: float) -> str:
    """Never 0% or 100%, since neither is ever certain."""
    if not isfinite(probability):
        return UNKNOWN
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"


def in_largest_unit(seconds: int) -> tuple[int, str]:
    return next((seconds // size, unit) for unit, size in UNITS.items() if seconds % size == 0)


def span(seconds: int) -> str:
    return counted(*in_largest_unit(seconds))
