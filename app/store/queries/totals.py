"""An arm's lifetime sums, and what one reward adds to them."""

import math
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Self

# Amounts are summed as long decimals. In floats, the variance of values near 1e9 is lost, and
# so is everything that was added beside an outlier once that outlier is corrected.
EXACT = Context(prec=120)
ZERO = Decimal(0)


@dataclass(frozen=True, slots=True)
class Rule:
    """How an experiment counts rewards."""

    kind: str
    cap: float | None = None

    def counted(self, value: float | None) -> float | None:
        """What a decision's reward counts as, or None if it is no hit."""
        if value is None or (value == 0 and self.kind != "gaussian"):
            return None
        return value if self.cap is None else min(value, self.cap)


@dataclass(slots=True)
class Sums:
    """Over the hits of Gaussian and revenue rewards. Only revenue has logarithms."""

    total: Decimal = ZERO
    squares: Decimal = ZERO
    log_total: Decimal = ZERO
    log_squares: Decimal = ZERO

    @classmethod
    def parse(cls, text: str | None) -> Self:
        return cls(*map(Decimal, text.split())) if text else cls()

    def __str__(self) -> str:
        return f"{self.total} {self.squares} {self.log_total} {self.log_squares}"

    def add(self, rule: Rule, value: float, times: int) -> None:
        self.total, self.squares = _plus(self.total, self.squares, value, times)
        if rule.kind == "revenue":
            logs = _plus(self.log_total, self.log_squares, math.log(value), times)
            self.log_total, self.log_squares = logs

    def moments(self, hits: int) -> tuple[float, float, float, float]:
        """The mean and the sum of squared deviations, of the values and of their logarithms."""
        return (
            *_moments(self.total, self.squares, hits),
            *_moments(self.log_total, self.log_squares, hits),
        )


def _plus(total: Decimal, squares: Decimal, value: float, times: int) -> tuple[Decimal, Decimal]:
    exact = Decimal(repr(value))
    part = EXACT.multiply(exact, times)
    return EXACT.add(total, part), EXACT.fma(part, exact, squares)


def _moments(total: Decimal, squares: Decimal, hits: int) -> tuple[float, float]:
    if hits == 0:
        return 0.0, 0.0
    mean = EXACT.divide(total, hits)
    return float(mean), max(0.0, float(EXACT.fma(mean.copy_negate(), total, squares)))


@dataclass(slots=True)
class Totals:
    impressions: int = 0
    hits: int = 0
    sums: Sums | None = None

    def __str__(self) -> str:
        amounts = f" worth {float(self.sums.total)!r}" if self.sums else ""
        return f"{self.impressions} impressions and {self.hits} rewards{amounts}"

    def add(self, rule: Rule, value: float | None, times: int) -> None:
        """Count `times` impressions that each ended with this reward."""
        self.impressions += times
        counted = rule.counted(value)
        if counted is not None:
            self.hits += times
            if rule.kind != "binary":
                self.sums = self.sums or Sums()
                self.sums.add(rule, counted, times)
