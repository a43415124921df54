"""Select: draw from memory, have the writer record it, and answer."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any, Literal, NotRequired, TypedDict

from ...bandit.policies.leader import Leader
from ...limits import MOST_SELECTS
from ...monitoring import DECISIONS
from ...store.engine.session import StorageError
from ...store.queries.aliases import Link, link_visitors
from ..access import keyless
from ..access.keyless import KeylessCaller
from ..experiments.state import Experiment
from ..runtime.lookup import Lookup
from ..runtime.service import Service
from ..runtime.yielding import yield_to_others
from ..schemas.calls import SelectCall
from ..schemas.errors import NotKnownHere, Problem, ProblemDocument, unknown_experiment
from .choose import NeedsFit, Picked, pick_each, pick_now, pick_when_ready, slots_in
from .departures import Served
from .draw import UNDRAWN, Pick, Recorded, rank, release
from .record import record_decisions
from .unrecorded import Reason
from .visitors import own_arms
from .withdraw import withdraw_decisions

ANSWER_BYTES = 64 << 20
SEQUENTIAL_DRAWS = 1_000_000  # they are made in the transaction, while all other writes wait
ANSWERS_AT_ONCE = 2000
CHOICE_BYTES = 220  # of a choice, apart from its arm


class Choice(TypedDict):
    """`decision` is null when nothing was counted, and `unrecorded` then says why.

    `click_metric` says that a click is to be sent with `"metric": "click"`. `exposure` tells a
    web page that the decision is no impression until it is confirmed.
    """

    experiment: str
    arm: str
    payload: Any
    url: str | None
    decision: str | None
    unrecorded: Reason | None
    click_metric: NotRequired[bool]
    exposure: NotRequired[Literal["view"]]


class Slate(TypedDict):
    choices: list[Choice]


class Failure(TypedDict):
    error: ProblemDocument


async def select_arms(
    service: Service, call: SelectCall, slots: int | None, caller: KeylessCaller | None
) -> list[Choice]:
    """One arm, or a slate. Serves even when storage fails, unless the stream is sequential."""
    give_up_at = monotonic() + service.page_patience()
    try:
        picks = pick_now(service, call, slots, caller)
    except NotKnownHere, NeedsFit:
        picks = await pick_when_ready(service, call, slots, caller, Lookup(service.writer))
    first = picks[0]
    recorded: Sequence[Recorded | None] = ()
    try:
        if slots and slots > keyless.MOST_SLOTS:
            _check_size(picks)
        if call.previous_visitor is not None:
            await _link(service, [Picked.of(call, picks)], give_up_at)
        if first.unrecorded:
            return await _serve_unrecorded(service, picks, first.unrecorded, give_up_at)
        patient = first.arm == UNDRAWN
        recorded = await service.writer.submit(
            record_decisions,
            picks,
            give_up_at=None if patient else give_up_at,
            undo=withdraw_decisions,
            keyless=caller is not None,
        )
    except StorageError:
        if first.arm == UNDRAWN:
            raise
        return await _serve_unrecorded(service, picks, first.unrecorded or "storage", give_up_at)
    finally:
        release(picks, recorded, service.labels)
    if recorded[0] is None:
        raise unknown_experiment(call.experiment)
    if recorded[0].is_new:
        DECISIONS.inc(len(picks))
    elif caller and caller.address:  # a return visit used none of the rate limit
        service.rate_limits.take_decisions(first.experiment.id, caller.address, -1)
    choices = [_recorded(service, first.experiment, result) for result in recorded if result]
    if caller and not first.experiment.counts_on_select:
        for choice in choices:
            choice["exposure"] = "view"
    return choices


async def select_many(service: Service, items: list[Any]) -> list[Choice | Slate | Failure]:
    """In order. All that can be recorded are recorded together, or none is."""
    if sum(map(slots_in, items)) > MOST_SELECTS:
        raise Problem("too_large", f"requests: a batch gives at most {MOST_SELECTS:,} choices.")
    named = Counter(item.experiment for item in items if type(item) is SelectCall)
    known = {e: count for name, count in named.items() if (e := service.catalog.get(name))}
    if sum(len(e.arms) * count for e, count in known.items() if e.sequential) > SEQUENTIAL_DRAWS:
        detail = (
            f"requests: on sequential streams, selects times arms is at most {SEQUENTIAL_DRAWS:,}."
        )
        raise Problem("too_large", f"{detail} Send fewer at a time.")
    await service.trainer.catch_up(known)
    await service.fitter.catch_up(known, len(items))
    outcomes = await pick_each(service, items)
    picked = [outcome for outcome in outcomes if isinstance(outcome, Picked)]
    picks = [pick for outcome in picked for pick in outcome.picks]
    due = [pick for pick in picks if not pick.unrecorded]
    recorded: Sequence[Recorded | None] = ()
    try:
        _check_size(picks)
        await _link(service, picked, None)
        if due:
            recorded = await service.writer.submit(record_decisions, due)
    finally:
        release(due, recorded, service.labels)
    DECISIONS.inc(sum(result.is_new for result in recorded if result))
    if len(due) < len(picks):
        served = [
            Served.because(pick.unrecorded, pick.experiment.id, pick.visitor, [pick.arm])
            for pick in picks
            if pick.unrecorded and pick.visitor is not None
        ]
        await service.departures.note(served, service.clock())
    results = iter(recorded)

    def answer(outcome: Picked | Problem) -> Choice | Slate | Failure:
        if isinstance(outcome, Problem):
            return {"error": outcome.document()}
        choices = []
        for pick in outcome.picks:
            if pick.unrecorded:
                choices.append(_unrecorded(service, pick.experiment, pick.arm, pick.unrecorded))
            elif result := next(results):
                choices.append(_recorded(service, pick.experiment, result))
        if not choices:
            return {"error": unknown_experiment(outcome.picks[0].experiment.name).document()}
        return {"choices": choices} if outcome.is_slate else choices[0]

    answers = list(map(answer, outcomes[:ANSWERS_AT_ONCE]))
    for first in range(ANSWERS_AT_ONCE, len(outcomes), ANSWERS_AT_ONCE):
        await yield_to_others()  # who have already waited for this batch's transaction
        answers += map(answer, outcomes[first : first + ANSWERS_AT_ONCE])
    return answers


async def _link(service: Service, picked: Iterable[Picked], give_up_at: float | None) -> None:
    """In a write of its own, ahead of the decisions, which then need only follow the aliases."""
    links = []
    for picks, _, previous_visitor in picked:
        if previous_visitor is not None:
            experiment, visitor = picks[0].experiment, picks[0].visitor or 0
            previous = service.signer.visitor(experiment.id, previous_visitor)
            links.append(Link(experiment.id, visitor, previous, experiment.ended))
    if links:
        await service.writer.submit(link_visitors, links, give_up_at=give_up_at)


def _check_size(picks: list[Pick]) -> None:
    """Before anything is recorded. Where the writer settles the arm, assume the largest."""
    largest = {
        e: max(arm.size for arm in e.tracked_arms) for e in {pick.experiment for pick in picks}
    }
    if len(picks) * (max(largest.values(), default=0) + CHOICE_BYTES) <= ANSWER_BYTES:
        return
    size = len(picks) * CHOICE_BYTES
    for pick in picks:
        settled_later = pick.arm == UNDRAWN or pick.experiment.config.sticky
        size += largest[pick.experiment] if settled_later else pick.experiment.arms[pick.arm].size
    if size > ANSWER_BYTES:
        raise Problem("too_large", "The answer would pass 64 MiB. Ask for fewer arms at a time.")


async def _serve_unrecorded(
    service: Service, picks: list[Pick], reason: Reason, give_up_at: float
) -> list[Choice]:
    first, arms = picks[0], [pick.arm for pick in picks]
    experiment = first.experiment
    if experiment.config.sticky and first.visitor is not None and reason != "stopped":
        # A price must not change from one page to the next: their own arm, or a steady one.
        arms = rank(experiment, Leader(experiment.model, experiment.counts), first.candidates, None)
        if reason != "storage":
            with suppress(StorageError):
                steady = [replace(first, arm=arms[0])]
                arms[:] = await service.writer.submit(
                    own_arms, steady, give_up_at=give_up_at, keyless=True
                )
    if first.visitor is not None and reason != "bot":
        served = Served.because(reason, experiment.id, first.visitor, arms)
        await service.departures.note([served], service.clock(), give_up_at)
    return [_unrecorded(service, experiment, arm, reason) for arm in arms]


def _recorded(service: Service, experiment: Experiment, recorded: Recorded) -> Choice:
    if recorded.id is None:
        return _unrecorded(service, experiment, recorded.arm, "linked")
    token = service.signer.token(experiment.id, recorded.id, recorded.arm)
    return _choice(experiment, recorded.arm, token, None)


def _unrecorded(service: Service, experiment: Experiment, arm: int, reason: Reason) -> Choice:
    service.unrecorded.count(experiment.id, reason)
    return _choice(experiment, arm, None, reason)


def _choice(
    experiment: Experiment, position: int, token: str | None, reason: Reason | None
) -> Choice:
    arm = experiment.arms[position]
    choice: Choice = {
        "experiment": experiment.name,
        "arm": arm.name,
        "payload": arm.payload,
        "url": arm.url,
        "decision": token,
        "unrecorded": reason,
    }
    if experiment.click_metric:
        choice["click_metric"] = True
    return choice
