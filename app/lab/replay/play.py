"""Playing a table against a server, which learns only the cells that it chooses."""

import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...bandit.policies import POLICIES
from ...client import Client, ClientError
from .table import ClickTable

SIDE_BY_SIDE = 8


@dataclass(frozen=True)
class Run:
    """One policy's pass over the table."""

    shown: NDArray[np.intp]  # The arm of each round.
    clicked: NDArray[np.bool_]
    beliefs: list[tuple[float, float]]  # The server's final alpha and beta for each arm.


@dataclass
class Replay:
    table: ClickTable
    connect: Callable[[], Client]
    policies: Sequence[str]
    seeds: Sequence[int]
    batch: int = 1
    stream: str = "sequential"
    left_behind: list[str] = field(default_factory=list)  # Experiments that could not be deleted.
    _stop: threading.Event = field(default_factory=threading.Event)

    @property
    def total_rounds(self) -> int:
        return self.table.rounds * len(self._jobs())

    def run(self, on_round: Callable[[], None]) -> dict[str, list[Run]]:
        """Each policy's runs, in the order of the seeds.

        They go side by side, so that the server commits several requests at a time.
        """
        pool = ThreadPoolExecutor(SIDE_BY_SIDE)
        try:
            futures = {job: pool.submit(self._play, *job, on_round) for job in self._jobs()}
            for future in as_completed(futures.values()):
                future.result()
        finally:
            self._stop.set()
            pool.shutdown(cancel_futures=True)
        return {
            policy: [futures[self._job(policy, seed)].result() for seed in self.seeds]
            for policy in self.policies
        }

    def _job(self, policy: str, seed: int) -> tuple[str, int]:
        # UCB draws nothing, so one run stands for every seed.
        return policy, self.seeds[0] if policy == "ucb" else seed

    def _jobs(self) -> list[tuple[str, int]]:
        jobs = (self._job(policy, seed) for policy in self.policies for seed in self.seeds)
        return list(dict.fromkeys(jobs))

    def _play(self, policy: str, seed: int, on_round: Callable[[], None]) -> Run:
        with self.connect() as client, self._experiment(client, policy, seed) as name:
            shown = np.fromiter(self._rounds(client, name, on_round), dtype=np.intp)
            arms = client.call("GET", f"/experiments/{name}")["arms"]
        clicked = self.table.cells[np.arange(len(shown)), shown]
        return Run(shown, clicked, [(arm["alpha"], arm["beta"]) for arm in arms])

    def _rounds(self, client: Client, name: str, on_round: Callable[[], None]) -> Iterator[int]:
        columns = {arm: column for column, arm in enumerate(self.table.arms)}
        # httpx parses a whole address once, and a relative one again as it joins it to the base.
        select, reward = f"{client.url}/select", f"{client.url}/reward"
        withheld = []
        for number, row in enumerate(self.table.cells, 1):
            if self._stop.is_set():
                return
            choice = client.call("POST", select, json={"experiment": name})
            if choice["decision"] is None:
                raise ClientError(
                    f"The server did not record round {number:,} ({choice['unrecorded']}), so the "
                    "score would be wrong. Replay again when it is less busy."
                )
            column = columns[choice["arm"]]
            if row[column]:
                withheld.append(choice["decision"])
            if number % self.batch == 0 or number == self.table.rounds:
                for decision in withheld:
                    client.call("POST", reward, json={"decision": decision, "value": 1})
                withheld.clear()
            on_round()
            yield column

    @contextmanager
    def _experiment(self, client: Client, policy: str, seed: int) -> Iterator[str]:
        name = f"replay-{policy}-{secrets.token_hex(8)}"
        body: dict[str, Any] = {"name": name, "arms": self.table.arms, "policy": policy}
        stream = "per_request" if POLICIES[policy].needs_fit else self.stream
        body |= {"seed": seed, "stream": stream}
        client.call("POST", "/experiments", json=body)
        try:
            yield name
        finally:
            try:
                client.call("DELETE", f"/experiments/{name}")
            except ClientError:
                self.left_behind.append(name)
