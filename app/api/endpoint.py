"""Declaring an endpoint once, for FastAPI's router and documents and for the shortcut.

FastAPI routes and describes each endpoint; `Endpoint.serve` admits the caller, reads the body
and renders the answer, by whichever way the request came. FastAPI's own reading of bodies needs
a JSON content type and accepts NaN, and its dependency solving costs more than a select.
"""

from collections.abc import Awaitable, Callable
from copy import deepcopy
from inspect import cleandoc
from typing import Any, cast, get_type_hints

from fastapi import FastAPI, Response
from fastapi.routing import APIRoute
from fastapi.utils import deep_dict_update
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from ..service.schemas.calls import SelectBatch
from ..service.schemas.errors import NotKnownHere
from ..service.schemas.fields import MIB
from ..service.schemas.large_json import BYTES_PER_MARK, read_batch, read_whole
from ..service.schemas.specs import Role
from ..service.schemas.validation import Spec
from .access import admit, listed_origin
from .call import Call
from .errors import problem_response
from .protocol import Protocol

JSON = (b"content-type", b"application/json")
NO_STORE = (b"cache-control", b"no-store")
KEYLESS_BYTES = 128 << 10  # room for a page's batch of selects, each with a context
SURELY_SMALL = KEYLESS_BYTES // BYTES_PER_MARK


class Endpoint:
    """The function takes `call`, and may take `body`, `query` and its path's parameters."""

    def __init__(
        self,
        function: Callable[..., Awaitable[Any]],
        method: str,
        path: str,
        role: Role | None,
        *,
        keyless: bool = False,
        shortcut: bool = False,
        status: int = 200,
        max_body: int = MIB,
        examples: dict[str, Any] | None = None,
        **documentation: Any,
    ) -> None:
        self.function, self.method, self.path = function, method, path
        self.role, self.keyless, self.status, self.max_body = role, keyless, status, max_body
        self.shortcut = shortcut  # past FastAPI, whose router costs more than a select
        hints = get_type_hints(function)
        self._body: type[Spec] | None = hints.get("body")
        self._query: type[Spec] | None = hints.get("query")
        self._examples, self._documentation = examples, documentation

    async def serve(
        self, scope: Scope, receive: Receive, send: Send, connection: Protocol | None = None
    ) -> int:
        """Returns the status that it sent. A `connection` is quicker than `receive` and `send`."""
        call = Call(scope, receive)
        try:
            if role := self.role:
                try:
                    admit(call, role, self.keyless)
                except NotKnownHere:
                    await call.service.find(lambda: admit(call, role, self.keyless))
            arguments = scope.get("path_params") or {}
            if self._query:
                query = scope["query_string"].decode("latin-1")
                arguments["query"] = self._query.from_query(query)
            if self._body:
                limit = KEYLESS_BYTES if call.keyless else self.max_body
                body = (connection and connection.whole_body(limit)) or await call.body(limit)
                if len(body) <= SURELY_SMALL:
                    arguments["body"] = self._body.from_json(body)
                elif self._body is SelectBatch and not call.keyless:
                    arguments["body"] = await read_batch(self._body, body)
                else:
                    arguments["body"] = await read_whole(self._body, body, limit)
            result = await self.function(call, **arguments)
        except Exception as error:
            result = problem_response(error)
        headers = [NO_STORE]
        if self.keyless and b"origin" in call.headers and (origin := listed_origin(call)):
            headers.append((b"access-control-allow-origin", origin))
        if isinstance(result, Response):
            result.raw_headers += headers
            await result(scope, receive, send)
            return result.status_code
        content = b""
        if result is not None:
            content = to_json(result)
            headers += JSON, (b"content-length", b"%d" % len(content))
        if not (connection and connection.answer(self.status, headers, content)):
            await send({"type": "http.response.start", "status": self.status, "headers": headers})
            await send({"type": "http.response.body", "body": content})
        return self.status

    def add_to(self, app: FastAPI) -> None:
        extra = deepcopy(self._documentation.get("openapi_extra", {}))
        if self.role:
            extra["security"] = [{"key": []}]
        examples = {name: {"value": value} for name, value in (self._examples or {}).items()}
        if examples:
            content = {"application/json": {"examples": examples}}
            deep_dict_update(extra, {"requestBody": {"content": content}})
        access = f"Role: `{self.role}`." if self.role else "Needs no key."
        summary, _, details = cleandoc(self.function.__doc__ or "").partition("\n")
        app.add_api_route(
            self.path,
            self.function,
            methods=[self.method],
            status_code=self.status,
            summary=summary.removesuffix("."),
            description=f"{details}\n\n{access}".strip(),
            operation_id=self.function.__name__,
            **self._documentation | {"openapi_extra": extra},
        )
        cast(APIRoute, app.routes[-1]).app = cast(ASGIApp, self.serve)


class Endpoints(list[Endpoint]):
    def __init__(self, tag: str) -> None:
        self._tag = tag

    def add[Function: Callable[..., Awaitable[Any]]](
        self, method: str, path: str, role: Role | None, **options: Any
    ) -> Callable[[Function], Function]:
        def declare(function: Function) -> Function:
            self.append(Endpoint(function, method, path, role, tags=[self._tag], **options))
            return function

        return declare
