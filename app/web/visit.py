"""One request to the dashboard, as a page sees it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import URL, UploadFile
from starlette.types import Message

from ..api.call import Call
from ..service.access.keys import GRANTS, Key
from ..service.experiments.state import Experiment
from ..service.runtime.service import Service
from ..service.schemas.errors import storage_problem
from ..service.schemas.fields import MIB
from ..service.schemas.specs import Role
from .forms.complaints import Complaint
from .forms.form import Form
from .templating import templates

MOST_FIELDS = 100  # the Files page has a menu for each feature
LONGEST_FIELD = 16 * MIB


class Visit:
    def __init__(self, request: Request) -> None:
        self.request, self.query = request, request.query_params
        self.service: Service = request.scope["service"]
        self.key: Key | None = None
        self.form = Form()
        self.file: UploadFile | None = None
        self.complaint: Complaint | None = None  # about the form

    def admit(self, key: Key) -> None:
        """From here on, the service shows only what the key may see, and acts in its name."""
        self.key = key
        self.service = self.request.scope["service"] = self.service.acting_for(key)

    def may(self, role: Role) -> bool:
        return self.key is not None and role in GRANTS[self.key.role]

    def typed(self, field: str) -> str:
        return self.form.typed(field)

    def address(self, path: str | None = None) -> str:
        """The address that was asked for, or its query under another `path`."""
        scope = self.request.scope
        query = scope["query_string"].decode("latin-1")
        return f"{quote(path or scope['path'])}?{query}".removesuffix("?")

    @property
    def rows_in_use(self) -> list[str]:
        """The keys of a table's rows, if a refresh is to keep them as they stand."""
        return self.request.headers.get("x-rows", "").split()

    async def experiment(self) -> Experiment:
        return await self.service.experiment(self.request.path_params["name"])

    @asynccontextmanager
    async def reading_form(self, limit: int) -> AsyncIterator[None]:
        """Fills `form` and `file`. The file is removed afterwards."""
        call, received = Call(self.request.scope, self.request.receive), 0

        async def receive() -> Message:
            nonlocal received
            chunk, more = await call.chunk(received, limit)
            received += len(chunk)
            return {"type": "http.request", "body": chunk, "more_body": more}

        bounded = Request(self.request.scope, receive)
        # Undoing percent signs holds up the event loop, so long forms are sent as multipart.
        multipart = self.request.headers.get("content-type", "").startswith("multipart/")
        longest = LONGEST_FIELD if multipart else MIB
        try:
            form = await bounded.form(max_files=1, max_fields=MOST_FIELDS, max_part_size=longest)
        except OSError as error:  # the disk has no room for the file
            raise storage_problem(OSError(error.strerror)) from None
        for field, value in form.items():
            if isinstance(value, str):
                self.form[field] = value.replace("\r\n", "\n")
            else:
                self.file = value
        try:
            yield
        finally:
            await form.close()

    async def show(self, template: str, **values: Any) -> Response:
        def render() -> Response:
            return HTMLResponse(templates.get_template(template).render(visit=self, **values))

        return await asyncio.to_thread(render)


def redirect(address: str, **query: str) -> Response:
    return RedirectResponse(URL(address).include_query_params(**query) if query else address, 303)
