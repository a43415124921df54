"""What a caller without a key may do."""

import re
from typing import NamedTuple

from ...quoting import quoted
from ..experiments.metrics import Measure
from ..experiments.state import Experiment
from ..schemas.calls import RewardCall, SelectCall
from ..schemas.errors import NotKnownHere, Problem

MOST_SLOTS = 20
SELECT_FIELDS = frozenset({"experiment", "slots", "visitor", "context"})
REWARD_FIELDS = frozenset({"decision", "value", "metric"})
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE | re.ASCII)


class KeylessCaller(NamedTuple):
    origin: str
    address: str | None  # None where no limit applies
    automated: bool  # a known bot, a prefetch or a HEAD


def needs_key(what: str) -> Problem:
    return Problem("unauthorized", f"{what} needs a key: send Authorization: Bearer KEY.")


def check_origin(caller: KeylessCaller, experiment: Experiment | None) -> Experiment:
    """An unknown experiment gets the same answer, so that names cannot be probed."""
    if experiment is None or caller.origin not in experiment.config.origins:
        raise origin_refused(caller.origin)
    return experiment


def origin_refused(origin: str) -> Problem:
    return NotKnownHere(
        "unauthorized",
        f"Origin: no experiment of that name lists {quoted(origin)} in its origins. Check the name "
        "and the list. A server can send Authorization: Bearer KEY instead; a page never should.",
    )


def check_select(call: SelectCall, slots: int | None) -> None:
    if not call.model_fields_set <= SELECT_FIELDS:
        raise needs_key(f"{min(call.model_fields_set - SELECT_FIELDS)}: this field")
    if call.visitor is not None and not UUID.fullmatch(call.visitor):
        raise needs_key("visitor: an id that is not a UUID")
    if slots and slots > MOST_SLOTS:
        raise needs_key(f"slots: a slate of more than {MOST_SLOTS}")


def check_reward(call: RewardCall) -> None:
    if not call.model_fields_set <= REWARD_FIELDS:
        raise needs_key(f"{min(call.model_fields_set - REWARD_FIELDS)}: this field")


def check_measure(measure: Measure) -> None:
    if measure.kind.click_value is None:
        raise needs_key(f"value: a {measure.kind.name} reward")
    if measure.is_guardrail:
        raise needs_key("metric: a guardrail, which can pause arms,")
