"""Findings in words, for the dashboard, the notices and `highdraw report` alike."""

from collections.abc import Mapping
from decimal import Decimal
from math import floor, log10
from typing import Any

lazy from .bandit.model import Kind, Words


def mean_in_words(value: float, words: Words, beside: float | None = None) -> str:
    """With the digits that suit the number `beside` it, if there is one."""
    if words.style == "%":
        return f"{value:.2%}"
    return f"{value:,.2f}" if abs(beside or value) >= 1 else f"{value:.3g}"


def lift_in_words(lift: Mapping[str, Any], kind: Kind | type[Kind], arm: str | None) -> str:
    """From a report's `lift`, and the holdout's arm."""
    words, rival = kind.words, "an even split" if arm is None else arm
    counts, adds_up = words.style == "%", words.adds_up
    scale = lift["impressions"] if adds_up else 1
    gain, low, high = (scale * value for value in (lift["mean"], *lift["interval"]))

    def number(value: float) -> str:
        return _rounded(abs(value), high - low, whole=counts)

    up, down = ("more", "fewer" if counts else "less") if adds_up else ("higher", "lower")
    way, size = up if gain >= 0 else down, number(gain)
    if size == "0":
        found = f"{'earned' if adds_up else 'scored'} about the same as {rival}"
    elif adds_up:
        earned = words.total_field or words.rewards.removesuffix("s" * (size == "1"))
        found = f"earned about {size} {way} {earned} than {rival}"
        if (share := abs(lift["relative"] or 0)) >= 0.0005:
            found += f", {share:,.{int(share < 0.01)}%} {way}"
    else:
        moved = "raised" if gain >= 0 else "lowered"
        found = f"{moved} the {words.mean} by about {size} against {rival}"
    if low > 0 or high < 0:
        least, most = sorted((low, high), key=abs)
        found += f"; between {number(least)} and {number(most)}."
        if lift["provisional"]:
            return f"So far it has {found} Results that are still to come could reverse that."
        return f"It has {found}"
    doubt = ":" if size == "0" else ", but that could be chance:"
    return (
        f"So far it has {found}{doubt} the truth lies between "
        f"{number(low)} {down} and {number(high)} {up}."
    )


def _rounded(size: float, doubt: float, whole: bool) -> str:
    """To as many digits as the doubt allows, but to one at least, unless it is next to nothing."""
    size = round(size) if whole else size
    if size <= doubt / 10_000:
        return "0"
    digits = floor(log10(size)) - floor(log10(doubt or size)) + 1
    return format(Decimal(f"{size:.{max(digits, 0)}e}"), ",.0f" if whole else ",f")
