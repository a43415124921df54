"""Many young experiments that share one worker, as fast as it will serve them one by one."""

import asyncio
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np

from .harness import Bench, Target, show

ARMS, CONNECTIONS = 8, 48
SIZES = {500: 1500, 5000: 300}  # experiments, and the decisions of each


class Crowd:
    """One experiment in five is `thompson`. It has the same rates as the four `auto` ones."""

    def __init__(self, target: Target, experiments: int) -> None:
        self.target, self.regret = target, defaultdict[str, float](float)
        rates = np.random.default_rng(0).beta(3, 27, (experiments // 5, ARMS)).tolist()
        self.worlds = {
            f"{policy}-{world}-{copy}": (policy, own)
            for world, own in enumerate(rates)
            for copy, policy in enumerate(["thompson", *["auto"] * 4])
        }
        for name, (policy, _) in self.worlds.items():
            spec = {"name": name, "arms": list(range(ARMS)), "policy": policy}
            target.client.call("POST", "/experiments", json=spec)

    async def play(self, decisions: int) -> None:
        names = (name for _ in range(decisions) for name in self.worlds)
        await asyncio.gather(*(self._visit(names) for _ in range(CONNECTIONS)))

    async def _visit(self, names: Iterator[str]) -> None:
        """On a bare socket, since an HTTP client would be slower than the server."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.target.server.port)

        async def post(path: str, body: dict[str, str]) -> Any:
            text = json.dumps(body)
            head = (
                f"Host: x\r\nAuthorization: Bearer {self.target.key}\r\nContent-Length: {len(text)}"
            )
            writer.write(f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n{text}".encode())
            answer = await reader.readuntil(b"}")
            return json.loads(answer[answer.index(b"{") :])

        for name in names:
            choice = await post("/select", {"experiment": name})
            policy, rates = self.worlds[name]
            rate = rates[int(choice["arm"])]
            self.regret[policy] += max(rates) - rate
            if choice["decision"] and random.random() < rate:
                await post("/reward", {"decision": choice["decision"]})
        writer.close()


def crowd(bench: Bench) -> None:
    for experiments, decisions in SIZES.items():
        for version, target in bench.versions().items():
            players, started = Crowd(target, experiments), perf_counter()
            asyncio.run(players.play(decisions))
            rate = experiments * decisions / (perf_counter() - started)
            ratio = players.regret["auto"] / 4 / players.regret["thompson"]
            detail = f"{decisions:,} decisions each, at {rate:,.0f} a second"
            show(
                f"auto's regret / thompson's, {experiments:,} busy{version}", f"{ratio:.2f}", detail
            )
