"""The calls that a page view makes."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from fastapi import Path, Response
from fastapi.responses import RedirectResponse

from ..service.rewards.handler import confirm_impression, count_reward, follow_click
from ..service.rewards.record import Status
from ..service.schemas.calls import ImpressionCall, RewardCall, SelectBatch, SelectCall, SlateCall
from ..service.schemas.errors import Problem
from ..service.schemas.fields import MIB
from ..service.select.handler import Choice, Failure, Slate, select_arms, select_many
from .access import admit_anyone, is_prefetch
from .batches import ImpressionBatch, each, select_for_page
from .call import Caller
from .endpoint import Endpoints
from .links import dead_link, token_in

endpoints = Endpoints("Serving")
TOKEN = "paste a decision from /select"


class Results(TypedDict):
    results: Sequence[Choice | Slate | Failure]


class Acknowledgement(TypedDict):
    """`ignored` is for a bot without a key, and for a visitor who was served without a decision."""

    status: Status


class Acknowledgements(TypedDict):
    results: list[Acknowledgement | Failure]


@endpoints.add(
    "POST",
    "/select",
    "serve",
    keyless=True,
    shortcut=True,
    examples={"For a visitor": {"experiment": "ads", "visitor": "reader-1"}},
)
async def select(call: Caller, body: SelectCall) -> Choice:
    """Choose an arm.

    The decision counts as an impression at once, and is on disk before the answer is sent.
    """
    return (await select_arms(call.service, body, None, call.keyless))[0]


@endpoints.add(
    "POST",
    "/select/slate",
    "serve",
    keyless=True,
    shortcut=True,
    examples={"Two slots": {"experiment": "ads", "slots": 2}},
)
async def select_slate(call: Caller, body: SlateCall) -> Slate:
    """Choose distinct arms for several slots.

    They come in random order, and each has its own decision.
    """
    return {"choices": await select_arms(call.service, body, body.slots, call.keyless)}


@endpoints.add(
    "POST",
    "/select/batch",
    "serve",
    keyless=True,
    shortcut=True,
    max_body=16 * MIB,
    examples={
        "Two": {"requests": [{"experiment": "ads"}, {"experiment": "ads", "exclude": ["red"]}]}
    },
)
async def select_batch(call: Caller, body: SelectBatch) -> Results:
    """Make up to 10,000 selects, in order.

    One with `slots` gives `choices` in its place, and one that fails an `error`. Without a key,
    a batch gives up to 50 choices and 1 MiB.
    """
    if call.keyless:
        return {"results": await select_for_page(call.service, body.requests, call.keyless)}
    return {"results": await select_many(call.service, body.requests)}


@endpoints.add(
    "POST",
    "/impression",
    "serve",
    keyless=True,
    shortcut=True,
    examples={"Seen": {"decision": TOKEN}},
)
async def impression(call: Caller, body: ImpressionCall) -> Acknowledgement:
    """Confirm that a decision was seen.

    Needed where an experiment's `exposure` is `view`.
    """
    return {"status": await confirm_impression(call.service, body.decision, call.keyless)}


@endpoints.add(
    "POST",
    "/impression/batch",
    "serve",
    keyless=True,
    shortcut=True,
    examples={"Seen": {"requests": [{"decision": TOKEN}]}},
)
async def impression_batch(call: Caller, body: ImpressionBatch) -> Acknowledgements:
    """Confirm up to 50 views.

    One that fails leaves an `error` in its place.
    """
    return {"results": await each(impression(call, request) for request in body.requests)}


@endpoints.add(
    "POST",
    "/reward",
    "serve",
    keyless=True,
    shortcut=True,
    examples={
        "By visitor": {"experiment": "ads", "visitor": "reader-1", "id": "click-1"},
        "By decision": {"decision": TOKEN, "value": 1},
    },
)
async def reward(call: Caller, body: RewardCall) -> Acknowledgement:
    """Report a click, a score or an order.

    Sending it again is safe: it counts once.
    """
    return {"status": await count_reward(call.service, body, call.keyless)}


@endpoints.add(
    "GET", "/click{decision:path}", None, include_in_schema=False
)  # cut off, or with a /
@endpoints.add("GET", "/click/{decision}", None, status=302, response_class=RedirectResponse)
async def click(call: Caller, decision: Annotated[str, Path(examples=[TOKEN])]) -> Response:
    """Count a click, and go on to the arm's url."""
    if is_prefetch(call):  # the browser would use its redirect for the click, and not ask again
        raise Problem(
            "forbidden", "This link is not to be prefetched. Follow it when it is clicked."
        )
    admit_anyone(call)
    try:
        url = await follow_click(call.service, token_in(decision), call.keyless)
    except Problem as problem:
        return dead_link(call, problem)
    return RedirectResponse(url, 302)


async def preflight(call: Caller) -> Response:
    """For pages that label their JSON as such. Keys are not allowed: a browser holds none."""
    allowed = {"Access-Control-Allow-Headers": "content-type", "Access-Control-Max-Age": "86400"}
    return Response(status_code=204, headers=allowed | {"Access-Control-Allow-Methods": "POST"})


for path in [endpoint.path for endpoint in endpoints if endpoint.keyless]:
    endpoints.add("OPTIONS", path, "serve", keyless=True, include_in_schema=False)(preflight)
