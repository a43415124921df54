"""Uploading results, and downloading the log."""

import codecs
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import parse_qsl, urlencode

from fastapi import Response
from fastapi.responses import StreamingResponse

from ...api.call import Call
from ...api.uploads import export_decisions
from ...files.header import NO_COLUMN
from ...service.schemas.errors import Problem, invalid
from ...service.schemas.specs import ExportQuery
from ...service.uploads.from_csv import FILE_BYTES, Receipt, UploadOptions, upload_file
from ...service.uploads.preview import Preview
from ...service.uploads.run import UploadType
from ..forms.complaints import Complaint
from ..routing import EXPERIMENT, Pages
from ..visit import Visit
from .file_wording import LABELS, menu_label, reworded

# A correction, a date, a sheet and an encoding belong to one file, and would do harm to the next.
REMEMBERED = ("kind", "metric", "where", "timezone", "day_first", "decimal")
OPTIONS = (*REMEMBERED[1:], "at", "sheet", "encoding", "replace")
MENU = "column-"
COOKIE, COOKIE_BYTES, COOKIE_SECONDS = "highdraw-upload", 4000, 400 * 86_400

pages = Pages()


@pages.get(f"{EXPERIMENT}/files")
async def files_page(
    visit: Visit, receipt: Receipt | None = None, preview: Preview | None = None
) -> Response:
    if visit.request.method != "POST":
        visit.form.update(_choices(dict(parse_qsl(visit.request.cookies.get(COOKIE, "")))))
    experiment = await visit.experiment()
    return await visit.show(
        "files.html",
        experiment=experiment,
        metrics={name: name for name in experiment.config.metrics},
        receipt=receipt,
        preview=preview or Preview(),
        menus={name: value for name, value in visit.form.items() if name.startswith(MENU)},
        menu_label=menu_label,
        reworded=reworded,
        LABELS=LABELS,
        MENU=MENU,
        NO_COLUMN=NO_COLUMN,
    )


@pages.post(f"{EXPERIMENT}/files", "serve", again=files_page, max_body=FILE_BYTES)
async def upload(visit: Visit) -> Response:
    """A dry run, unless sent by the button that a dry run offers."""
    if visit.file is None or not visit.file.filename:
        raise invalid("file: choose the file to upload.")
    rows: UploadType = "observations" if visit.typed("kind") == "observations" else "rewards"
    options, preview = await _options(visit, rows), Preview()
    try:
        receipt = await upload_file(visit.service, visit.file.file, options, rows, preview)
    except Problem as problem:  # shown with the menus, which may be the cure
        message = reworded(problem.detail)
        visit.complaint = Complaint(message[:1].upper() + message[1:], set())
        response = await files_page(visit, None, preview)
        response.status_code = problem.status
        return response
    response = await files_page(visit, receipt, preview)
    if len(choices := urlencode(_choices(visit.form))) < COOKIE_BYTES:
        path = visit.request.url.path  # so that each experiment has its own
        response.set_cookie(COOKIE, choices, COOKIE_SECONDS, path=path, httponly=True)
    return response


def _choices(form: dict[str, str]) -> dict[str, str]:
    return {k: v for k, v in form.items() if v and (k in REMEMBERED or k.startswith(MENU))}


async def _options(visit: Visit, rows: UploadType) -> UploadOptions:
    values: dict[str, Any] = {name: visit.typed(name) for name in OPTIONS if visit.typed(name)}
    if rows == "observations":
        values.pop("metric", None)
    menus = {k.removeprefix(MENU): v for k, v in visit.form.items() if v and k.startswith(MENU)}
    values["columns"] = ",".join(f"{column}:{heading}" for column, heading in menus.items())
    values |= {"experiment": (await visit.experiment()).name, "dry_run": "apply" not in visit.form}
    return UploadOptions.from_values(values, strict=False)


@pages.get(f"{EXPERIMENT}/decisions.csv")
async def download_log(visit: Visit) -> Response:
    """Without a byte-order mark, Excel would take UTF-8 for the system's code page."""
    request = visit.request
    export = await export_decisions(
        Call(request.scope, request.receive), request.path_params["name"], ExportQuery()
    )

    async def marked() -> AsyncIterator[Any]:
        yield codecs.BOM_UTF8
        async for part in export.body_iterator:
            yield part

    return StreamingResponse(marked(), headers=export.headers)
