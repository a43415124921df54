"""Experiments, arms, keys and counters as named rows. Their JSON is decoded here, and only here."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from sys import intern
from typing import Any, NamedTuple, Self

from pydantic_core import from_json

from ..clock import NEVER
from .contexts import Layout
from .totals import Totals

to_json_text = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class ExperimentRow(NamedTuple):
    id: int
    name: str | None  # None once it is deleted
    settings: dict[str, Any]
    created_at: int
    layouts: list[Layout]

    @classmethod
    def decode(
        cls, id: int, name: str | None, settings: str, created_at: int, layouts: str | None
    ) -> Self:
        return cls(id, name, from_json(settings), created_at, from_json(layouts or "[]"))


_NO_TAGS: Mapping[str, str] = {}
ARM_COLUMNS = (
    *("experiment", "position", "name", "payload", "url", "prior_alpha", "prior_beta"),
    *("state", "starts_at", "ends_at", "tags", "paused_at"),
)


@dataclass(slots=True)
class Arm:
    experiment: int
    position: int
    name: str
    payload: Any
    url: str | None
    prior: dict[str, float] | None  # alpha and beta
    state: str
    starts_at: int | None
    ends_at: int | None
    tags: Mapping[str, str]
    paused_at: int | None = None
    size: int = 0  # roughly, the bytes that it adds to an answer

    @classmethod
    def decode(cls, *row: Any) -> Self:
        """From the values of ARM_COLUMNS."""
        experiment, position, name, payload, url, alpha, beta, state, starts, ends, tags, paused = (
            row
        )
        prior = None if alpha is None else {"alpha": alpha, "beta": beta}
        size = len(f"{name}{payload}{url}".encode())
        described = name, from_json(payload), url, prior, intern(state)
        tags = from_json(tags) if tags else _NO_TAGS
        return cls(experiment, position, *described, starts, ends, tags, paused, size)

    def encode(self) -> tuple[Any, ...]:
        prior = (self.prior["alpha"], self.prior["beta"]) if self.prior else (None, None)
        described = self.name, to_json_text(self.payload), self.url, *prior
        rest = self.starts_at, self.ends_at, to_json_text(self.tags) if self.tags else None
        return self.experiment, self.position, *described, self.state, *rest, self.paused_at

    def can_be_served(self, now: int) -> bool:
        starts_at = -NEVER if self.starts_at is None else self.starts_at
        ends_at = NEVER if self.ends_at is None else self.ends_at
        return self.state == "active" and starts_at <= now < ends_at

    def served_until(self, now: int) -> float:
        """Infinity while it can be served, minus infinity once retired, or else when it stopped."""
        if self.state == "retired":
            return -inf
        stops = (
            time for time in (self.paused_at, self.ends_at) if time is not None and time <= now
        )
        return inf if self.can_be_served(now) else min(stops, default=0)


class KeyRow(NamedTuple):
    id: str
    name: str
    role: str
    digest: bytes
    created_at: int
    revoked: bool


COUNTER_COLUMNS = ("experiment", "arm", "targeted", "forced", "impressions", "hits", "sums")


class CounterRow(NamedTuple):
    experiment: int
    arm: int
    targeted: int
    forced: int
    totals: Totals

    @classmethod
    def decode(cls, experiment: int, arm: int, targeted: int, forced: int, *totals: Any) -> Self:
        """From the values of COUNTER_COLUMNS."""
        return cls(experiment, arm, targeted, forced, Totals.decode(*totals))
