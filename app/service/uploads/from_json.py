"""Uploads that come as JSON."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from ..runtime.service import Service
from ..schemas.calls import RewardCall
from ..schemas.errors import Problem, invalid
from ..schemas.fields import LARGEST, MIB, Amount, Context, Id, Text, Time, Whole
from ..schemas.large_json import rows_in_pieces
from ..schemas.validation import Spec
from .receipts import Receipt
from .run import MOST_ROWS, UploadOptions, UploadType, upload
from .spool import RowBlock

JSON_BYTES = 16 * MIB
FEW_ROWS_BYTES = 1 << 16

Count = Annotated[int, Field(ge=0, le=int(LARGEST)), Whole]


class ObservationCall(Spec):
    """Binary rewards take `impressions` and `successes`; the others take one visit's `value`."""

    id: Id | None = None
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
    if options.where or options.at:
        raise invalid(f"{'where' if options.where else 'at'}: is an option for files, not JSON.")
    parts = _parts(body, options, upload_type)
    return await upload(service, parts, options, upload_type, few=len(body) <= FEW_ROWS_BYTES)


def _parts(body: bytes, options: UploadOptions, upload_type: UploadType) -> Iterator[RowBlock]:
    spec = RewardBatch if upload_type == "rewards" else ObservationBatch
    row_of, done = _reward if upload_type == "rewards" else _observation, 0
    for calls in rows_in_pieces(spec, body, JSON_BYTES):
        if done + len(calls) > MOST_ROWS:
            raise Problem("too_large", f"{upload_type}: at most {MOST_ROWS:,}. Send them in parts.")
        columns = zip(*(row_of(call, options) for call in calls), strict=True)
        yield RowBlock(list(range(done + 1, done + len(calls) + 1)), list(map(list, columns)))
        done += len(calls)


def _reward(call: RewardCall, options: UploadOptions) -> tuple[Any, ...]:
    experiment = options.experiment if call.experiment is None else call.experiment
    given = call.decision, experiment, call.visitor, call.value, call.id, call.at
    return *given, call.replace or options.replace, call.metric or options.metric, 0, False


def _observation(call: ObservationCall, options: UploadOptions) -> tuple[Any, ...]:
    given = call.id, call.arm, call.impressions, call.successes, call.value, call.at
    return *given, 0, call.replace or options.replace, call.context, False
