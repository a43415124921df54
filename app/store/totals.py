"""An arm's lifetime sums, and what one reward adds to them."""

from dataclasses import dataclass, field
from decimal import Context, Decimal
from typing import Self

from ..bandit.arrays import Counts
from ..bandit.model import Kind

# Amounts are summed as long decimals. In floats, the variance of values near 1e9 is lost, and
# so is everything that was added beside an outlier once that outlier is corrected.
EXACT = Context(prec=120)


@dataclass(slots=True)
class Sums:
    """For each number that `Kind.summed` gives of a hit: their sum, and the sum of squares."""

    values: list[Decimal] = field(default_factory=lambda: [Decimal(0)] * 4)

    @classmethod
    def parse(cls, text: str | None) -> Self:
        return cls(list(map(Decimal, text.split()))) if text else cls()

    def __str__(self) -> str:
        return " ".join(map(str, self.values))

    def add(self, numbers: tuple[float, ...], times: int) -> None:
        for i, number in enumerate(numbers):
            exact = Decimal(repr(number))
            part = exact if times == 1 else EXACT.multiply(exact, times)
            self.values[2 * i] = EXACT.add(self.values[2 * i], part)
            self.values[2 * i + 1] = EXACT.fma(part, exact, self.values[2 * i + 1])

    def moments(self, hits: int) -> list[tuple[float, float]]:
        """Each number's mean and its sum of squared deviations."""
        pairs = zip(self.values[::2], self.values[1::2], strict=True)
        return [_moments(total, squares, hits) for total, squares in pairs]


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

    @classmethod
    def decode(cls, impressions: int, hits: int, sums: str | None) -> Self:
        return cls(impressions, hits, Sums.parse(sums) if sums else None)

    def __str__(self) -> str:
        amounts = f" worth {float(self.sums.values[0])!r}" if self.sums else ""
        return f"{self.impressions} impressions and {self.hits} rewards{amounts}"

    def encode(self) -> tuple[int, int, str | None]:
        return self.impressions, self.hits, str(self.sums) if self.sums else None

    def add(self, other: Self) -> None:
        self.impressions += other.impressions
        self.hits += other.hits
        if other.sums:
            own = (self.sums or Sums()).values
            self.sums = Sums(list(map(EXACT.add, own, other.sums.values, strict=True)))

    def copy_to(self, counts: Counts, arm: int) -> None:
        counts.impressions[arm], counts.hits[arm] = self.impressions, self.hits
        if self.sums:
            own = self.sums.moments(self.hits)
            for (mean, scatter), moments in zip(counts.moments(), own, strict=True):
                mean[arm], scatter[arm] = moments

    def add_hits(self, kind: Kind, counted: float | None, times: int) -> None:
        if counted is not None:
            self.hits += times
            if numbers := kind.summed(counted):
                self.sums = self.sums or Sums()
                self.sums.add(numbers, times)
