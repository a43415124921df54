"""What a second report, or a correction, does to an amount that may already be stored."""

from ...store.queries.decisions import Decision, Event
from ...store.queries.metrics import Measurement
from ..schemas.errors import Problem
from .validate import ValidReward

# An amount is held by its decision or measurement or, where that can have several, by its event.
Rewarded = Decision | Measurement | Event


def repeats(amount: Rewarded, reward: ValidReward) -> bool:
    """Whether a plain reward is already accounted for. One that disagrees is refused."""
    if amount.value is None:
        return False
    if reward.kind.click_value:  # a 0 says no more than no reward, before or after a 1
        return amount.corrected_at is not None or reward.value in (0, amount.value)
    # Last week's file, sent again, must leave this week's refund standing.
    corrected = amount.corrected_at is not None and amount.first_value in (None, reward.value)
    if corrected or reward.value == amount.value:
        return True
    raise Problem(
        "conflict",
        f"value: {amount.value:.15g} is already recorded for this decision or id. To correct it, "
        "send the new total with replace: true; a second order of revenue needs its own id.",
    )


def is_superseded(amount: Rewarded, reward: ValidReward) -> bool:
    """Whether a correction is no later than one that has been made."""
    if reward.at is None or amount.corrected_at is None or reward.at > amount.corrected_at:
        return False
    if reward.at == amount.corrected_at and reward.value != amount.value:
        raise Problem(
            "conflict",
            f"at: a correction at this very time set {amount.value:.15g}. Give a later time.",
        )
    return True


def correct(amount: Rewarded, reward: ValidReward, at: int) -> None:
    if amount.corrected_at is None:
        amount.first_value, amount.corrected_at = amount.value, at
    else:
        amount.corrected_at = max(at, amount.corrected_at + 1)
    amount.value = reward.value
