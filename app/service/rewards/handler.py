"""One reward, impression or click."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache

from ...monitoring import REWARDS
from ...quoting import quoted
from ...store.engine.session import StorageError
from ..access import keyless
from ..access.keyless import KeylessCaller
from ..runtime.service import Service
from ..schemas.calls import RewardCall
from ..schemas.errors import NotKnownHere, Problem
from .record import Status, record_rewards
from .validate import SentReward, ValidReward, validate_reward

_counter = cache(REWARDS.labels)


async def count_reward(service: Service, call: RewardCall, caller: KeylessCaller | None) -> Status:
    def reward() -> ValidReward:
        if caller:
            keyless.check_reward(call)
            experiment = keyless.check_origin(caller, service.decision(call.decision or "")[0])
            number = 0 if call.metric is None else experiment.metric_named(call.metric)
            keyless.check_measure(experiment.measures[number])
        return validate_reward(service, SentReward.from_call(call), service.clock())

    return await _monitored(_submit(service, reward, caller))


async def confirm_impression(service: Service, token: str, caller: KeylessCaller | None) -> Status:
    def reward() -> ValidReward:
        experiment, decision, arm = service.decision(token)
        if caller:
            keyless.check_origin(caller, experiment)
        return ValidReward(experiment, decision, None, arm)

    return await _submit(service, reward, caller)


async def follow_click(service: Service, token: str, caller: KeylessCaller | None) -> str:
    """Where the click leads, whether or not it could be counted."""
    experiment, decision, position = await service.find(lambda: service.decision(token))
    arm = experiment.arms[position]
    if arm.url is None:
        raise Problem("no_url", f"The arm {quoted(arm.name)} has no url. Give it one.")
    reward = ValidReward(experiment, decision, None, position, metric=experiment.click_metric)
    reward.value = reward.kind.click_value

    async def count() -> None:
        with suppress(Problem, StorageError):
            submitted = _submit(service, lambda: reward, caller)
            await (_monitored(submitted) if reward.value else submitted)

    # The visitor does not wait long, but the count keeps its place in the queue.
    await asyncio.wait([asyncio.create_task(count())], timeout=service.page_patience())
    return arm.url


async def _submit(
    service: Service, validate: Callable[[], ValidReward], caller: KeylessCaller | None
) -> Status:
    try:
        reward = validate()
    except NotKnownHere:
        reward = await service.find(validate)
    if caller and caller.automated:
        return "ignored"
    quota, outcome = None, None
    if caller and caller.address and reward.value is not None:
        quota = service.rate_limits.take_reward(reward.experiment.id, caller.address)
    try:
        [outcome] = await service.writer.submit(
            record_rewards, [reward], keyless=caller is not None
        )
    finally:
        if quota and outcome != "counted":
            quota.used -= 1
    if isinstance(outcome, Problem):
        raise outcome
    if reward.metric and reward.experiment.is_guarded:
        service.watcher.note_change(reward.experiment)
    return outcome


async def _monitored(submitted: Awaitable[Status]) -> Status:
    label = "storage"
    try:
        label = outcome = await submitted
    except Problem as problem:
        label = problem.code
        raise
    finally:
        _counter(label).inc()
    return outcome
