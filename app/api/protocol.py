"""One client's connection: uvicorn's HTTP protocol, with limits on its size and its patience."""

import logging
import resource
from typing import Any, cast

from cachetools import TTLCache, cached
from pydantic_core import to_json
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from ..service.schemas.errors import Problem
from .errors import MEDIA_TYPE

log = logging.getLogger("highdraw")

HEAD_BYTES = 64 << 10
MOST_HEADERS = 200
MOST_PIPELINED = 256
STALL_SECONDS = 20.0  # for a whole head, and then for each PROGRESS_BYTES of the body
PROGRESS_BYTES = 1024
SPARE_FILES = 256  # for the database and for uploads
CLOSE = b"connection", b"close"

HEAD_TOO_LARGE = Problem(
    "head_too_large",
    f"A request's address and headers must be at most {HEAD_BYTES >> 10} KiB together, in at most "
    f"{MOST_HEADERS} headers.",
)


@cached(TTLCache(10, ttl=60))
def _warn_once_a_minute(message: str) -> None:
    log.warning(message)


def _message(status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> bytes:
    return b"%b%b\r\n\r\n%b" % (STATUS_LINE[status], b"\r\n".join(map(b": ".join, headers)), body)


class Protocol(HttpToolsProtocol):
    """A request finds it in `scope["connection"]`, and may use it in place of ASGI's messages.

    What runs for every request names the base class, since `super()` takes twice as long.
    """

    _in_hand: RequestResponseCycle  # the one being answered; `cycle` is the latest to have come

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._head_bytes = self._body_bytes = 0
        self.headers, self._refused = [], False
        self._unfinished = True  # whether a request has yet to arrive whole
        self._waiting_since = self.loop.time()
        self._timer = self.loop.call_later(STALL_SECONDS / 4, self._check_progress)
        self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        if self.pipeline:  # uvicorn tells only the latest
            self._in_hand.disconnected = True
        super().connection_lost(exc)

    def whole_body(self, limit: int) -> bytearray | None:
        """The request's, if all of it has come."""
        cycle = self._in_hand
        is_whole = not (cycle.more_body or cycle.disconnected)
        return cycle.body if is_whole and len(cycle.body) <= limit else None

    def answer(self, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> bool:
        """In one write, with its headers unchecked. False if the client is gone or lags behind."""
        cycle = self._in_hand
        if cycle.disconnected or self.flow.write_paused:
            return False
        headers = cycle.default_headers + headers
        cycle.response_started = cycle.response_complete = True
        if cycle.keep_alive:
            self.transport.write(_message(status, headers, body))
        else:
            self.transport.write(_message(status, [*headers, CLOSE], body))
            self.transport.close()
        self.on_response_complete()
        return True

    def data_received(self, data: bytes | memoryview) -> None:
        if not self._unfinished:
            self._unfinished, self._waiting_since = True, self.loop.time()
        # The parser keeps a header to itself until it ends, so bytes are counted on their way in.
        while data and not self._refused and not self.transport.is_closing():
            room = HEAD_BYTES - self._head_bytes
            part, data = data[:room], data[room:]
            self._head_bytes += len(part)
            HttpToolsProtocol.data_received(self, part)
            if self._head_bytes == HEAD_BYTES or len(self.headers) > MOST_HEADERS:
                self._refuse_head()

    def on_message_begin(self) -> None:
        self._unfinished = True
        HttpToolsProtocol.on_message_begin(self)
        self.scope["connection"] = self  # type: ignore[typeddict-unknown-key]

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        if len(self.headers) > MOST_HEADERS:
            self._refuse_head()
        elif len(self.pipeline) >= MOST_PIPELINED:  # uvicorn would queue any number
            self._refused = True
            self.transport.abort()
        if not self._refused:
            HttpToolsProtocol.on_headers_complete(self)
            if not self.pipeline:
                self._in_hand = self.cycle

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._body_bytes += len(body)
        if self._body_bytes >= PROGRESS_BYTES:
            self._body_bytes, self._waiting_since = 0, self.loop.time()
        if not self._refused:
            HttpToolsProtocol.on_body(self, body)

    def on_message_complete(self) -> None:
        if not self._refused:
            self._unfinished = False
            HttpToolsProtocol.on_message_complete(self)

    def on_response_complete(self) -> None:
        if self.pipeline:
            self._in_hand, _ = self.pipeline[-1]
            super().on_response_complete()
        else:  # uvicorn would also set a timer, for every request, which `_check_progress` replaces
            self.server_state.total_requests += 1
            self.flow.resume_reading()

    def resume_writing(self) -> None:
        self._waiting_since = self.loop.time()
        super().resume_writing()

    def _refuse_head(self) -> None:
        """The connection stays open to discard the rest, or the client might miss the answer."""
        if self._refused:
            return
        self._refused = True
        self.headers.clear()
        if self.cycle and not self.cycle.response_complete:  # an answer now would be out of turn
            self.transport.abort()
            return
        body = to_json(HEAD_TOO_LARGE.document())
        headers = [(b"content-type", MEDIA_TYPE.encode()), (b"content-length", b"%d" % len(body))]
        self.transport.write(_message(HEAD_TOO_LARGE.status, [*headers, CLOSE], body))

    def _waits_for_client(self) -> bool:
        cycle, flow = self.cycle, self.flow
        in_hand = cycle and not cycle.response_complete
        has_all = in_hand and (not cycle.more_body or cycle.waiting_for_100_continue)
        return flow.write_paused or not (has_all or flow.read_paused)

    def _check_progress(self) -> None:
        self._timer = self.loop.call_later(STALL_SECONDS / 4, self._check_progress)
        waited = self.loop.time() - self._waiting_since
        if not self._waits_for_client():
            self._waiting_since += waited
        elif self._unfinished and waited > STALL_SECONDS:
            _warn_once_a_minute("Closing connections whose requests do not arrive")
            self.transport.abort()
        elif waited > self.timeout_keep_alive + STALL_SECONDS:  # it is idle, or has stopped reading
            self.transport.abort()

    def _make_room(self) -> None:
        """With no file left, neither a new client nor the database could be served."""
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if 0 < files - min(files // 4, SPARE_FILES) < len(self.connections):
            _warn_once_a_minute(f"Near the limit of {files} open files: closing idle connections")
            waiting = [c for c in cast(set[Protocol], self.connections) if c._waits_for_client()]
            waiting.sort(key=lambda connection: connection._waiting_since)
            for connection in waiting[: len(waiting) // 10]:
                connection.transport.abort()
