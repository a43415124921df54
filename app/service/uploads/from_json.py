"""Uploads that come as JSON."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from ..runtime.service import Service
from ..schemas.calls import RewardCall
from ..schemas.errors import Problem, invalid
from ..schemas.fields import LARGEST, MIB, Amount, Context, Text, Time, Whole
from ..schemas.validation import Spec
from .receipts import Receipt
from .run import MOST_ROWS, UploadOptions, UploadType, upload
from .spool import RowBlock

JSON_BYTES = 16 * MIB
OPENING = re.compile(rb'\s*+\{\s*+"\w++"\s*+:\s*+\[')
_NO_OBJECT = rb'[^{}"]++|"(?:[^"\\]++|\\.)*+"'
# Up to 1,000 rows, each followed by a comma and one more. A row may hold one level of objects.
FLAT_OBJECTS = re.compile(
    rb"(?:\s*+\{(?:%s|\{(?:%s)*+\})*+\}\s*+,(?=\s*+\{)){1,1000}+" % (_NO_OBJECT, _NO_OBJECT)
)

Count = Annotated[int, Field(ge=0, le=int(LARGEST)), Whole]


class ObservationCall(Spec):
    """Binary rewards take `impressions` and `successes`; the others take one visit's `value`."""

    id: Text | None = None
    """The row counts once per id or, with none, per arm, `at` and `context`."""
    arm: Text
    impressions: Count | None = None
    successes: Count | None = None
    value: Amount | None = None
    context: Context = None
    """What is known of these visitors, by the experiment's `features`."""
    at: Time | None = None
    """When the traffic was served; now, if left out."""
    replace: bool = False
    """Restates the numbers that were sent before."""


class RewardBatch(Spec):
    rewards: list[RewardCall] = Field(fail_fast=True)

    refused = RewardCall.refused


class ObservationBatch(Spec):
    observations: list[ObservationCall] = Field(fail_fast=True)


async def upload_json(
    service: Service, body: bytes, options: UploadOptions, upload_type: UploadType
) -> Receipt:
    return await upload(service, _parts(body, options, upload_type), options, upload_type)


def _parts(body: bytes, options: UploadOptions, upload_type: UploadType) -> Iterator[RowBlock]:
    spec = RewardBatch if upload_type == "rewards" else ObservationBatch
    row_of, done = _reward if upload_type == "rewards" else _observation, 0
    for piece in _pieces(body):
        try:
            calls = getattr(spec.from_json(piece), upload_type)
        except Problem as problem:
            if problem.code == "invalid_json":
                spec.from_json(body)  # to place the fault in the whole
            raise _renumbered(problem, upload_type, done) from None
        if done + len(calls) > MOST_ROWS:
            raise Problem("too_large", f"{upload_type}: at most {MOST_ROWS:,}. Send them in parts.")
        columns = zip(*(row_of(call, options) for call in calls), strict=True)
        yield RowBlock(list(range(done + 1, done + len(calls) + 1)), list(map(list, columns)))
        done += len(calls)


def _pieces(body: bytes) -> Iterator[bytes]:
    """The body as several like it. Parsing 16 MiB at one go would stop selects for a second."""
    opening = OPENING.match(body)
    head, start = (opening[0], opening.end()) if opening else (b"", 0)
    while opening and len(body) - start > 1 << 16 and (rows := FLAT_OBJECTS.match(body, start)):
        yield head + rows[0][:-1] + b"]}"
        start = rows.end()
    yield head + body[start:]


def _renumbered(problem: Problem, upload_type: UploadType, skipped: int) -> Problem:
    place = re.compile(rf"(?<={upload_type}\[)\d+")
    return invalid(place.sub(lambda index: str(int(index[0]) + skipped), problem.detail))


def _reward(call: RewardCall, options: UploadOptions) -> tuple[Any, ...]:
    experiment = options.experiment if call.experiment is None else call.experiment
    given = call.decision, experiment, call.visitor, call.value, call.id, call.at
    return *given, call.replace or options.replace, False, False


def _observation(call: ObservationCall, options: UploadOptions) -> tuple[Any, ...]:
    given = call.id, call.arm, call.impressions, call.successes, call.value, call.at
    return *given, False, call.replace or options.replace, call.context, False
