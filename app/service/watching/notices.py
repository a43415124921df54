"""What Highdraw tells of its own accord, in words that can stand alone in a chat."""

from typing import Any

from ...bandit.tracking.stretches import Silence
from ...clock import to_text
from ...sentences import mean_in_words
from ...store.queries.activity import Entry
from ..activity.entries import in_quotes
from ..experiments.metrics import Measure


def winner(experiment: str, arm: str, provisional: bool) -> Entry:
    text = f"{in_quotes(arm)} is the winner of {experiment}"
    text += " so far. Rewards that are still to come could change that." if provisional else "."
    return Entry("winner", experiment, None, text, None, {"arm": arm, "provisional": provisional})


def concluded(
    experiment: str, author: str | None, state: str, conclusion: dict[str, Any], personalises: bool
) -> Entry:
    cause = {
        "manual": "was concluded",
        "ends_at": "has reached its end time",
        "winner": "has concluded on its winner",
    }[conclusion["reason"]]
    if conclusion["arm"] is not None:
        served = f"Everyone now gets {in_quotes(conclusion['arm'])}."
    else:
        served = (
            "Each visitor gets the arm that suits them." if personalises else "No arm is active."
        )
    text, after = f"{experiment} {cause}. {served}", {"state": "concluded", **conclusion}
    return Entry("concluded", experiment, author, text, {"state": state}, after)


def guardrail(experiment: str, arm: str, metric: Measure, mean: float, limit: float) -> Entry:
    is_high, words = mean > limit, metric.kind.words
    text = (
        f"The arm {in_quotes(arm)} of {experiment} was paused. Its {metric.name} averages "
        f"{mean_in_words(mean, words)}, which is surely {'above' if is_high else 'below'} "
        f"the limit of {mean_in_words(limit, words)}."
    )
    cause = {"metric": metric.name, "mean": mean, "max" if is_high else "min": limit}
    before, after = {"name": arm, "state": "active"}, {"name": arm, "state": "paused", **cause}
    return Entry("guardrail", experiment, None, text, before, after)


def rewards_stopped(experiment: str, since: int) -> Entry:
    text = (
        f"Rewards have stopped for {experiment}. Next to none have come for its decisions since "
        f"{to_text(since)[:16].replace('T', ' ')} UTC, so check its tracking. Meanwhile that time "
        "is left out of the estimates."
    )
    return Entry("rewards_stopped", experiment, None, text, None, {"since": to_text(since)})


def rewards_resumed(experiment: str, silence: Silence | None, silent_arms: list[str]) -> Entry:
    """There is no `silence` if its rewards have come after all."""
    text, left_out = f"Rewards have resumed for {experiment}", None
    if silent_arms:
        names = ", ".join(map(in_quotes, silent_arms[:5])) + " and others" * (len(silent_arms) > 5)
        text += f", but not for {names}, whose link may be broken. Traffic goes to the other arms"
    if silence is None:
        text += ". The missing ones have come too, and count"
    elif silence.lost:
        text += ". The silent time stays out of the estimates, unless its rewards are sent"
        left_out = {"since": to_text(silence.start), "until": to_text(silence.end)}
    after = {"left_out": left_out, "silent_arms": silent_arms}
    return Entry("rewards_resumed", experiment, None, f"{text}.", None, after)
