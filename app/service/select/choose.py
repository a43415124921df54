"""From a call to its picks: who may ask, which arms compete, and what will be recorded."""

import asyncio
import secrets
from time import monotonic
from typing import Any, NamedTuple, Self

import numpy as np

from ...bandit.arrays import Arms
from ...bandit.choice import chance_of
from ...limits import MOST_ARMS
from ..access import keyless
from ..access.keyless import KeylessCaller
from ..experiments.features import Encoded
from ..experiments.state import EVERY_ARM, Experiment
from ..runtime.lookup import Lookup
from ..runtime.service import Service
from ..schemas.calls import SelectCall, SlateCall
from ..schemas.errors import NotKnownHere, Problem, invalid
from .draw import (
    UNDRAWN,
    Description,
    Pick,
    barred_from,
    candidates_for,
    check_options,
    count_of,
    draw,
    probability_of,
    rank,
)
from .holdout import split
from .unrecorded import Reason

# How long a batch keeps the event loop at a time. A single select takes about ten turns of the
# loop, and waits this long in each. A short batch is done in its first turn.
FIRST_TURN_SECONDS, TURN_SECONDS = 0.005, 0.0005


class NeedsFit(Exception):
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment


def pick_now(
    service: Service, call: SelectCall, slots: int | None, caller: KeylessCaller | None
) -> list[Pick]:
    """The usual case, which needs no waiting. The caller must `release` the picks."""
    if caller:
        keyless.check_select(call, slots)
        experiment = keyless.check_origin(caller, service.catalog.get(call.experiment))
    else:
        experiment = service.catalog.named(call.experiment)
    if slots or experiment.sequential:
        check_options(experiment, call, slots)
    if (now := service.clock()) >= experiment.ends_at:
        experiment.end()
    arms, lineup = experiment.servable(now), experiment.lineup
    encoded, described = experiment.encoder.unknown, None
    narrowed = call.eligible is not None or call.exclude is not None
    if narrowed or arms is not EVERY_ARM:
        arms = candidates_for(experiment, call, now)
    if call.context is not None:
        encoded = experiment.encoder.encode(call.context, service.labels, strict=not caller)
    barred = barred_from(experiment, arms, now) if narrowed else None
    if encoded.packed or barred:
        described = _describe(experiment, encoded, barred, arms)
    learner = experiment.learner
    default = _default(experiment, arms) if experiment.stopped and not slots else None
    if not learner.in_use and default is None and (learner.wants_fit or learner.described):
        raise NeedsFit(experiment)
    visitor = None if call.visitor is None else service.signer.visitor(experiment.id, call.visitor)
    if call.previous_visitor is not None and visitor is None:
        raise invalid("previous_visitor: needs visitor, the id that this person has now.")
    reason: Reason | None = "stopped" if experiment.stopped else None
    if caller and not reason:
        reason = _screen(service, experiment, caller, min(slots or 1, count_of(experiment, arms)))
    if experiment.sequential and not reason:
        chance = chance_of(True, experiment.evenness, count_of(experiment, arms))
        return [Pick(experiment, UNDRAWN, arms, visitor, None, False, chance, lineup, described)]

    splits = favourite = None
    if default is not None:
        chosen = [default]
    elif experiment.stopped:
        chosen = rank(experiment, learner.sampler(), arms, slots, encoded.values)
    else:
        if call.seed is None:
            rng = learner.rng or learner.start_generator(experiment.config.seed)
        else:
            rng = np.random.default_rng(call.seed)
        explore = experiment.config.explore
        chosen, favourite = draw(learner.sampler(), rng, arms, explore, slots, encoded.values)
        if experiment.holdout:
            splits = iter(split(experiment, rng, call.visitor, arms, chosen, favourite))
            # One person sees all of a slate, so it is one unit of evidence.
            if slots and visitor is None and experiment.holdout.arm is None:
                visitor = secrets.randbits(63)
    pending = not reason and experiment.counts_on_select == 1
    # Only the writer needs them later, and a large batch would hold an array for each item.
    candidates = arms if experiment.config.sticky else EVERY_ARM
    picks = []
    for arm in chosen:
        pick = Pick(experiment, arm, candidates, visitor, reason, pending, 1.0, lineup, described)
        if experiment.evenness or slots:
            count = count_of(experiment, arms)
            pick.probability = probability_of(arm, favourite, experiment.evenness, count)
        if caller and visitor is not None:
            pick.keyless = True
        if splits:
            pick.split = drawn = next(splits)
            pick.arm = drawn.inside if drawn.held and drawn.inside is not None else arm
        if pending:
            learner.hold(pick.arm)
        picks.append(pick)
    return picks


def _default(experiment: Experiment, arms: Arms) -> int | None:
    """The arm that everyone gets, if it can be served. That needs no fit, and so no storage."""
    arm = experiment.default_arm
    return arm if arm is not None and (isinstance(arms, slice) or arm in arms) else None


def _describe(
    experiment: Experiment, encoded: Encoded, barred: bytes | None, arms: Arms
) -> Description:
    forced = bool(barred) and not isinstance(arms, slice) and len(arms) == 1
    by_context = bool(encoded.packed) and experiment.learner.policy.uses_context
    targeted = by_context or (bool(barred) and not forced)
    return Description(encoded.packed, barred, encoded.new_labels, targeted, forced)


def _screen(
    service: Service, experiment: Experiment, caller: KeylessCaller, count: int
) -> Reason | None:
    if caller.automated:
        return "bot"
    if caller.address and not service.rate_limits.take_decisions(
        experiment.id, caller.address, count
    ):
        return "rate_limit"
    return None


async def pick_when_ready(
    service: Service,
    call: SelectCall,
    slots: int | None,
    caller: KeylessCaller | None,
    lookup: Lookup,
) -> list[Pick]:
    deadline = monotonic() + service.page_patience()
    while True:
        try:
            return await lookup.find(lambda: pick_now(service, call, slots, caller))
        except NeedsFit as need:
            await service.trainer.provide(need.experiment, deadline)
            await service.fitter.provide(need.experiment, deadline)


def slots_in(item: Any) -> int:
    """How many choices an item of a batch asks for, before it has been validated."""
    slots: Any = item.get("slots") if isinstance(item, dict) else 1
    return int(slots) if isinstance(slots, int | float) and 1 <= slots <= MOST_ARMS else 1


def read_item(item: Any) -> tuple[SelectCall, int | None]:
    """The call that an item of a batch makes, and its slots if it is a slate."""
    if type(item) is SelectCall:
        return item, None
    if isinstance(item, dict) and "slots" in item:
        return (slate := SlateCall.from_values(item)), slate.slots
    return SelectCall.from_values(item), None


class Picked(NamedTuple):
    picks: list[Pick]
    is_slate: bool
    previous_visitor: str | None

    @classmethod
    def of(cls, call: SelectCall, picks: list[Pick]) -> Self:
        previous = None if call.previous_visitor == call.visitor else call.previous_visitor
        return cls(picks, type(call) is SlateCall, previous)


async def pick_each(service: Service, items: list[Any]) -> list[Picked | Problem]:
    """Empties `items` as it goes, since freeing them all at the end would hold the loop."""
    outcomes: list[Picked | Problem] = []
    lookup, turn_ends = Lookup(service.writer), monotonic() + FIRST_TURN_SECONDS
    items.reverse()
    while items:
        try:
            call, slots = read_item(items.pop())
            try:
                picks = pick_now(service, call, slots, None)
            except NotKnownHere, NeedsFit:
                picks = await pick_when_ready(service, call, slots, None, lookup)
            outcomes.append(Picked.of(call, picks))
        except Problem as problem:
            outcomes.append(problem.with_traceback(None))
        if monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = monotonic() + TURN_SECONDS
    return outcomes
