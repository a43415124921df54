"""Uploading results, and downloading the log."""

from fastapi import Response

from ...api.call import Call
from ...api.uploads import export_decisions
from ...service.schemas.errors import invalid
from ...service.uploads.from_csv import FILE_BYTES, Receipt, UploadOptions, upload_file
from ...service.uploads.run import UploadType
from ..routing import EXPERIMENT, Pages
from ..visit import Visit

OPTIONS = ("columns", "timezone", "day_first", "decimal", "encoding", "replace")

pages = Pages()


@pages.get(f"{EXPERIMENT}/files")
async def files_page(visit: Visit, receipt: Receipt | None = None) -> Response:
    return await visit.show("files.html", experiment=await visit.experiment(), receipt=receipt)


@pages.post(f"{EXPERIMENT}/files", "serve", again=files_page, max_body=FILE_BYTES)
async def upload(visit: Visit) -> Response:
    """A dry run, unless sent by the button that a dry run offers."""
    if visit.file is None or not visit.file.filename:
        raise invalid("file: choose the file to upload.")
    values = {option: visit.typed(option) for option in OPTIONS if visit.typed(option)}
    fixed = {"experiment": (await visit.experiment()).name, "dry_run": "apply" not in visit.form}
    options = UploadOptions.from_values(values | fixed, strict=False)
    rows: UploadType = "observations" if visit.typed("kind") == "observations" else "rewards"
    return await files_page(visit, await upload_file(visit.service, visit.file.file, options, rows))


@pages.get(f"{EXPERIMENT}/decisions.csv")
async def download_log(visit: Visit) -> Response:
    request = visit.request
    return await export_decisions(Call(request.scope, request.receive), request.path_params["name"])
