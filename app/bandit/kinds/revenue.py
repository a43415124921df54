"""Orders, of which a decision may have several."""

from dataclasses import dataclass

from ..model import Words
from .amounts import AmountKind


@dataclass(frozen=True)
class Revenue(AmountKind):
    name = "revenue"
    words = Words(
        goal="Revenue",
        hint="Some visitors buy, for different amounts.",
        rewards="orders",
        hits="purchases",
        mean="revenue per impression",
        hits_field="purchases",
        total_field="revenue",
    )
    if_negative = (
        "revenue is never negative. For a refund, send the remaining total with replace: true."
    )
