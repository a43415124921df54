"""Numbers as people read them, and what they are called for each kind of reward."""

from math import floor, isfinite, log10
from typing import NamedTuple, Self

from ...bandit.evidence import Kind

UNKNOWN = "\N{EN DASH}"
UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


class Terms(NamedTuple):
    hits: str
    mean: str


TERMS: dict[Kind, Terms] = {
    "binary": Terms("successes", "success rate"),
    "gaussian": Terms("scores", "average score"),
    "revenue": Terms("purchases", "revenue per impression"),
}


class Measure(NamedTuple):
    """Writes an experiment's mean rewards, all with the same number of decimals."""

    kind: Kind
    decimals: int = 2

    @classmethod
    def telling_apart(cls, kind: Kind, difference: float) -> Self:
        shown = difference * (100 if kind == "binary" else 1)
        needed = -floor(log10(shown)) if isfinite(shown) and shown > 0 else 0
        return cls(kind, min(max(needed, 2), 4 if kind == "binary" else 6))

    @property
    def terms(self) -> Terms:
        return TERMS[self.kind]

    @property
    def format(self) -> str:
        """Python and the chart library read this alike."""
        return f",.{self.decimals}{'%' if self.kind == 'binary' else 'f'}"

    def __call__(self, value: float) -> str:
        return format(value, f"z{self.format}") if isfinite(value) else UNKNOWN


def count(number: float) -> str:
    return f"{number:,.0f}"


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
