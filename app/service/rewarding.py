"""One reward, impression or click."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal

from ..metrics import REWARDS
from ..store.session import StorageError
from . import guests
from .calls import RewardCall
from .claims import Claim, Reward, claim_for
from .core import Service
from .guests import Guest
from .problems import Problem, quoted
from .settling import Status, settle

Outcome = Status | Literal["ignored"]


async def reward(service: Service, call: RewardCall, guest: Guest | None) -> Outcome:
    def claim() -> Claim:
        if guest:
            guests.check_reward(call)
            experiment = guests.check_origin(guest, service.decision(call.decision or "")[0])
            if experiment.rule.kind != "binary":
                raise guests.needs_key(f"value: a {experiment.rule.kind} reward")
        return claim_for(service, Reward.from_call(call), service.clock())

    return await _with_metric(_submit(service, claim, guest))


async def confirm(service: Service, token: str, guest: Guest | None) -> Outcome:
    def claim() -> Claim:
        experiment, decision, arm = service.decision(token)
        if guest:
            guests.check_origin(guest, experiment)
        return Claim(experiment, decision, None, arm)

    return await _submit(service, claim, guest)


async def click(service: Service, token: str, guest: Guest | None) -> str:
    """Where the click leads, whether or not it could be counted."""
    experiment, decision, position = await service.find(lambda: service.decision(token))
    arm = experiment.arms[position]
    if arm.url is None:
        raise Problem("no_url", f"The arm {quoted(arm.name)} has no url. Give it one.")
    claim = Claim(experiment, decision, 1.0 if experiment.rule.kind == "binary" else None, position)

    async def count() -> None:
        with suppress(Problem, StorageError):
            submitted = _submit(service, lambda: claim, guest)
            await (_with_metric(submitted) if claim.value else submitted)

    # The visitor does not wait long, but the count keeps its place in the queue.
    await asyncio.wait([asyncio.create_task(count())], timeout=service.page_patience())
    return arm.url


async def _submit(
    service: Service, make_claim: Callable[[], Claim], guest: Guest | None
) -> Outcome:
    claim = await service.find(make_claim)
    if guest and guest.automated:
        return "ignored"
    allowance, outcome = None, None
    if guest and guest.address and claim.value is not None:
        allowance = service.allowances.take_reward(claim.experiment.id, guest.address)
    try:
        [outcome] = await service.writer.submit(settle, [claim], keyless=guest is not None)
    finally:
        if allowance and outcome != "counted":
            allowance.used -= 1
    if isinstance(outcome, Problem):
        raise outcome
    return outcome


async def _with_metric(submitted: Awaitable[Outcome]) -> Outcome:
    label = "storage"
    try:
        label = outcome = await submitted
    except Problem as problem:
        label = problem.code
        raise
    finally:
        REWARDS.labels(label).inc()
    return outcome
