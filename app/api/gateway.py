"""The outermost ASGI application: it times requests, and takes the busiest past FastAPI."""

from collections.abc import Iterable
from functools import cache
from time import perf_counter
from typing import Any

from fastapi import FastAPI
from starlette.types import Message, Receive, Scope, Send

from ..monitoring import REQUEST_SECONDS
from .addresses import Addresses
from .endpoint import Endpoint


@cache
def _timer(method: str, route: str, status: int) -> Any:
    return REQUEST_SECONDS.labels(method, route, status).observe


class Gateway:
    def __init__(self, app: FastAPI, endpoints: Iterable[Endpoint], addresses: Addresses) -> None:
        self.app, self._state, self._addresses = app, app.state, addresses
        self._shortcuts = {(e.method, e.path): e for e in endpoints if e.shortcut}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started = perf_counter()
        scope["service"], scope["addresses"] = self._state["service"], self._addresses
        # It holds the scope in turn, which would otherwise be left to the garbage collector.
        connection = scope.pop("connection", None)
        method, route = scope["method"], scope["path"]
        if endpoint := self._shortcuts.get((method, route)):
            status = await endpoint.serve(scope, receive, send, connection)
        else:
            method, route, status = await self._through_fastapi(scope, receive, send)
        _timer(method, route, status)(perf_counter() - started)

    async def _through_fastapi(
        self, scope: Scope, receive: Receive, send: Send
    ) -> tuple[str, str, int]:
        status = 0

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        await self.app(scope, receive, noting_status)
        # Labels come from our own routes only, or callers could invent any number of them.
        route = getattr(scope.get("route"), "path_format", None)
        return (
            (scope["method"], route, status)
            if route and status != 405
            else ("other", "other", status)
        )
