"""Clicks and conversions: a Beta belief about each arm's rate."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..arrays import Counts, Floats
from ..context.families import LOGISTIC
from ..model import Model, Words
from ..shapes import BetaShape, Shape
from .rates import Beta, RateKind, pooled_variance


@dataclass(frozen=True)
class Binary(RateKind):
    name = "binary"
    family = LOGISTIC
    words = Words(
        goal="Clicks or conversions",
        hint="Each visitor does it, or does not.",
        rewards="clicks",
        hits="successes",
        mean="success rate",
        hits_field="successes",
        style="%",
    )
    click_value = 1.0
    ceiling = 1.0
    observed_fields = ("impressions", "successes")

    def checked(self, value: float | None) -> float:
        if value not in (None, 0, 1):
            raise ValueError("value: {} has binary rewards, so send 0 or 1.")
        return 1.0 if value is None else float(value)

    def observed(
        self, impressions: int | None, successes: int | None, value: float | None
    ) -> tuple[int, float]:
        if impressions is None or successes is None or value is not None:
            raise ValueError(
                f"{'impressions' if impressions is None else 'successes'}: {{}} has binary "
                "rewards, so a row needs impressions and successes, and no value."
            )
        if successes > impressions:
            raise ValueError(
                f"successes: {successes:,} is more than the {impressions:,} impressions. Check "
                "that the two are not swapped."
            )
        return impressions, float(successes)

    def rewards_in(self, observed: float) -> tuple[float, int]:
        return 1.0, int(observed)

    def describe(self, impressions: int, observed: float) -> str:
        return f"{observed:.15g} successes in {impressions} impressions"

    def takes_several(self, sticky: bool) -> bool:
        return False

    @staticmethod
    def combined(values: Sequence[float], weights: Sequence[int]) -> float:
        return max(values)

    def summed(self, counted: float) -> tuple[float, ...]:
        return ()

    def parameters(self, model: Model, counts: Counts) -> dict[str, Floats]:
        belief = self.chance(model, counts)
        return {"alpha": belief.alpha, "beta": belief.beta}

    def totals(self, counts: Counts) -> Floats:
        return counts.hits

    def posterior(self, model: Model, counts: Counts) -> Beta:
        return self.chance(model, counts)

    def shape(self, mean: Floats, sd: Floats) -> Shape:
        return BetaShape.with_moments(mean, sd, top=1.0)

    def null_variance(
        self, counts: Counts, leader: int, unit: Floats, means: Floats, trials: Floats
    ) -> Floats:
        return pooled_variance(means, 1 - means, trials)
