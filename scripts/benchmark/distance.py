"""A relay that makes a nearby database seem far: `python -m benchmark.distance PORT HOST PORT`.

It holds back each answer by a millisecond, without holding up the ones behind it.
"""

import select
import socket
import sys
from collections import deque
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from time import monotonic

DELAY = 0.001


class Relay(BaseRequestHandler):
    def handle(self) -> None:
        client, held = self.request, deque[tuple[float, bytes]]()
        with (
            suppress(OSError),
            socket.create_connection((sys.argv[2], int(sys.argv[3]))) as database,
        ):
            for link in (client, database):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                # Unlike an event loop's timers, this one is finer than a millisecond.
                wait = max(held[0][0] - monotonic(), 0) if held else None
                for source in select.select([client, database], [], [], wait)[0]:
                    if not (data := source.recv(1 << 20)):
                        return
                    if source is client:
                        database.sendall(data)
                    else:
                        held.append((monotonic() + DELAY, data))
                while held and held[0][0] <= monotonic():
                    client.sendall(held.popleft()[1])


if __name__ == "__main__":
    ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Relay).serve_forever()
