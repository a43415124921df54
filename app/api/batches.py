"""The small batches of a web page. Each request goes the way of a single call, all at once, so
they share a transaction, and are served even while storage is down."""

import asyncio
from collections.abc import Awaitable, Iterable
from heapq import nlargest
from typing import Any

from pydantic import Field

from ..limits import MOST_IN_PAGE_BATCH
from ..service.access import keyless
from ..service.access.keyless import KeylessCaller
from ..service.runtime.service import Service
from ..service.schemas.calls import ImpressionCall
from ..service.schemas.errors import Problem
from ..service.schemas.fields import MIB
from ..service.schemas.validation import Spec
from ..service.select.choose import read_item, slots_in
from ..service.select.handler import CHOICE_BYTES, Choice, Failure, Slate, select_arms
from .errors import as_problem


class ImpressionBatch(Spec):
    requests: list[ImpressionCall] = Field(max_length=MOST_IN_PAGE_BATCH)


async def each[T](requests: Iterable[Awaitable[T]]) -> list[T | Failure]:
    async def alone(request: Awaitable[T]) -> T | Failure:
        try:
            return await request
        except Exception as error:
            return {"error": as_problem(error).document()}

    return await asyncio.gather(*map(alone, requests))


async def select_for_page(
    service: Service, items: list[Any], caller: KeylessCaller
) -> list[Choice | Slate | Failure]:
    if sum(map(slots_in, items)) > MOST_IN_PAGE_BATCH:
        raise keyless.needs_key(f"requests: a batch of more than {MOST_IN_PAGE_BATCH} choices")
    room = MIB

    async def select(item: Any) -> Choice | Slate:
        nonlocal room
        call, slots = read_item(item)
        experiment = await service.find(
            lambda: keyless.check_origin(caller, service.catalog.get(call.experiment))
        )
        # Judged before anything is recorded, and so by the largest arms.
        sizes = nlargest(slots or 1, (arm.size for arm in experiment.tracked_arms))
        if (size := sum(sizes) + len(sizes) * CHOICE_BYTES) > room:
            raise Problem("too_large", "The answer would pass 1 MiB. Ask for fewer arms at a time.")
        room -= size
        choices = await select_arms(service, call, slots, caller)
        return {"choices": choices} if slots else choices[0]

    return await each(map(select, items))
