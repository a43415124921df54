"""One request, as an endpoint sees it."""

from typing import Annotated

from fastapi import Depends
from starlette.types import Receive, Scope

from ..service.access.keyless import KeylessCaller
from ..service.access.keys import Key
from ..service.runtime.service import Service
from ..service.schemas.errors import invalid, too_large


class Call:
    __slots__ = ("_receive", "headers", "key", "keyless", "scope", "service")

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.scope, self._receive = scope, receive
        self.service: Service = scope["service"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.key: Key | None = None
        self.keyless: KeylessCaller | None = None

    async def chunk(self, received: int, limit: int) -> tuple[bytes, bool]:
        """The next part of the body, and whether more follows."""
        if not received and int(self.headers.get(b"content-length", 0)) > limit:
            raise too_large(limit)
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise invalid("body: the connection closed before it ended.")
        chunk = message.get("body", b"")
        if received + len(chunk) > limit:
            raise too_large(limit)
        return chunk, message.get("more_body", False)

    async def body(self, limit: int) -> bytes | bytearray:
        chunk, more = await self.chunk(0, limit)
        if not more:
            return chunk
        body = bytearray(chunk)
        while more:
            chunk, more = await self.chunk(len(body), limit)
            body += chunk
        return body


# The dependency only keeps FastAPI from documenting the parameter; `Endpoint` supplies it.
Caller = Annotated[Call, Depends(lambda: None)]
