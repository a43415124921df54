"""Many rows at once: rewards and observations in, decisions out."""

import asyncio
import io
from collections.abc import AsyncIterator
from typing import Annotated, Any, TypedDict

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from ..files.zipped import GZIP
from ..service.results.export import decisions_csv
from ..service.schemas.errors import Problem, invalid
from ..service.schemas.specs import ExportQuery
from ..service.schemas.validation import Spec
from ..service.uploads.from_csv import FILE_BYTES, upload_file
from ..service.uploads.from_json import JSON_BYTES, ObservationBatch, RewardBatch, upload_json
from ..service.uploads.run import Receipt, UploadOptions, UploadType
from ..service.uploads.spool import scratch_file, unzipped
from .call import Call, Caller
from .endpoint import Endpoints
from .experiments import NameInPath
from .serving import TOKEN

endpoints = Endpoints("Files")

FILE_TYPES = (
    b"text/csv",
    b"application/csv",
    b"text/tab-separated-values",
    b"application/gzip",
    b"application/x-gzip",
    b"application/vnd.ms-excel",  # what Windows calls a .csv
    b"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    b"application/vnd.oasis.opendocument.spreadsheet",
)


def _either(batch: type[Spec], csv: str) -> dict[str, Any]:
    """The two forms of a body. FastAPI sees neither, since the endpoint reads it itself."""
    schema = batch.model_json_schema()
    [rows], [row] = schema["properties"].values(), schema.pop("$defs").values()
    rows["items"] = row
    text = {"schema": {"type": "string"}, "examples": {"A file": {"value": csv}}}
    content = {"application/json": {"schema": schema}, "text/csv": text}
    return {"requestBody": {"required": True, "content": content}}


@endpoints.add(
    "POST",
    "/reward/batch",
    "serve",
    examples={"By decision": {"rewards": [{"decision": TOKEN, "value": 1}]}},
    openapi_extra=_either(RewardBatch, f"decision,value\n{TOKEN},1\n"),
)
async def reward_batch(call: Caller, query: Annotated[UploadOptions, Query()]) -> Receipt:
    """Report many rewards, as JSON, CSV or a workbook.

    Sending them again is always safe, so corrections and rows by visitor need `at`.
    """
    return await _upload(call, query, "rewards")


@endpoints.add(
    "POST",
    "/experiments/{name}/observations",
    "serve",
    examples={
        "Last month": {
            "observations": [
                {"id": "may-red", "arm": "red", "impressions": 1000, "successes": 31},
                {"id": "may-blue", "arm": "blue", "impressions": 1000, "successes": 24},
            ]
        }
    },
    openapi_extra=_either(
        ObservationBatch,
        "date,ad,impressions,clicks\n2026-06-01,red,1000,31\n2026-06-01,blue,1000,24\n",
    ),
)
async def add_observations(
    call: Caller, name: NameInPath, query: Annotated[UploadOptions, Query()]
) -> Receipt:
    """Count traffic that Highdraw did not serve, as JSON, CSV or a workbook.

    Sending it again is safe: a row counts once per `id` or, with none, per arm and `at`.
    """
    if query.experiment not in (None, name):
        raise invalid("experiment: differs from the one in the address. Leave it out.")
    return await _upload(call, query.model_copy(update={"experiment": name}), "observations")


async def _upload(call: Call, options: UploadOptions, upload_type: UploadType) -> Receipt:
    media_type = call.headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
    if media_type not in FILE_TYPES:
        return await _upload_json(call, options, upload_type)
    with scratch_file(call.service.settings) as file:
        more = True
        while more:
            chunk, more = await call.chunk(file.tell(), FILE_BYTES)
            await asyncio.to_thread(file.write, chunk)
        return await upload_file(call.service, file, options, upload_type)


async def _upload_json(call: Call, options: UploadOptions, upload_type: UploadType) -> Receipt:
    body = bytes(await call.body(JSON_BYTES))
    if body.startswith(GZIP):
        body = (
            await asyncio.to_thread(unzipped, io.BytesIO(body), io.BytesIO(), JSON_BYTES)
        ).read()
    try:
        return await upload_json(call.service, body, options, upload_type)
    except Problem as problem:
        if problem.code == "invalid_json" and not body.lstrip().startswith(b"{"):
            problem.detail += " If it is CSV or a workbook, send it with Content-Type: text/csv."
        raise


@endpoints.add(
    "GET",
    "/experiments/{name}/decisions",
    "read",
    response_class=Response,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
async def export_decisions(
    call: Caller, name: NameInPath, query: Annotated[ExportQuery, Query()]
) -> StreamingResponse:
    """Download the log of decisions as CSV, oldest first."""
    parts = decisions_csv(call.service, await call.service.experiment(name), query)
    first = await anext(parts)  # while a failure can still be answered as one

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for part in parts:
            yield part

    saved_as = {"Content-Disposition": f'attachment; filename="{name}-decisions.csv"'}
    return StreamingResponse(whole(), headers=saved_as, media_type="text/csv")


class Mailing(TypedDict):
    """`letters` are those in the arms' names and urls, which a list's encoding must hold."""

    name: str
    sticky: bool
    features: dict[str, str]
    letters: str


@endpoints.add("GET", "/experiments/{name}/mailing", "serve")
async def describe_mailing(call: Caller, name: NameInPath) -> Mailing:
    """Read the little that `highdraw assign` must know of an experiment."""
    experiment = await call.service.experiment(name)
    letters = set("".join(f"{arm.name}{arm.url or ''}" for arm in experiment.arms))
    config = experiment.config
    return Mailing(
        name=name,
        sticky=config.sticky,
        features={**config.features},
        letters="".join(sorted(letters)),
    )
