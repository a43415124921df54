"""Findings in words, for the dashboard and `highdraw report` alike."""

from collections.abc import Mapping
from math import floor, log10
from typing import Any

from .bandit.model import Kind


def lift_in_words(lift: Mapping[str, Any], kind: Kind | type[Kind], arm: str | None) -> str:
    """From a report's `lift`, and the holdout's arm."""
    words, rival = kind.words, "an even split" if arm is None else arm
    scale = lift["impressions"] if words.adds_up else 1
    gain, low, high = (scale * value for value in (lift["mean"], *lift["interval"]))
    # As many digits as the doubt allows, and no fractions of a click.
    digits = 1 - floor(log10(max(high - low, 1e-12)))
    digits = min(digits, 0) if words.style == "%" else digits

    def number(value: float) -> str:
        return f"{round(value, digits):z,.{max(digits, 0)}f}"

    less = "fewer" if words.style == "%" else "less"
    up, down = ("more", less) if words.adds_up else ("higher", "lower")
    way, size = up if gain >= 0 else down, number(abs(gain))
    if words.adds_up:
        found = f"earned about {size} {way} {words.total_field or words.rewards} than {rival}"
    else:
        found = f"raised the {words.mean} by" if gain >= 0 else f"lowered the {words.mean} by"
        found += f" about {size} against {rival}"
    if words.adds_up and lift["relative"] is not None:
        found += f", {abs(lift['relative']):.0%} {way}"
    if low > 0 or high < 0:
        ends = sorted(map(abs, (low, high)))
        return f"It has {found}; between {number(ends[0])} and {number(ends[1])}."
    return (
        f"So far it has {found}, but that could be chance: the truth lies between "
        f"{number(-low)} {down} and {number(high)} {up}."
    )
