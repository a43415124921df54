"""Experiments, arms, keys and counters as named rows. Their JSON is decoded here, and only here."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from sys import intern
from typing import Any, NamedTuple, Self

from pydantic_core import from_json

from ..bandit.tracking.stretches import Silence
from ..clock import NEVER
from .contexts import Layout
from .totals import Totals

to_json_text = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class Stretch(NamedTuple):
    """A holdout as it stood from a time on."""

    share: float
    arm: int | None
    since: int


class Conclusion(NamedTuple):
    arm: int | None  # None where each visitor goes on getting the arm that suits them
    reason: str
    at: int
    winner: int | None
    provisional: bool


class Win(NamedTuple):
    arm: int
    at: int
    provisional: bool


class ExperimentStatus(NamedTuple):
    """What Highdraw itself has noted about an experiment."""

    stretches: Sequence[Stretch] = ()
    guardrails_set: Mapping[str, int] = {}  # by metric, when its limits last changed
    win: Win | None = None  # the latest to be announced
    conclusion: Conclusion | None = None
    silences: Sequence[Silence] = ()  # oldest first
    breaks: Sequence[Sequence[int]] = ()  # if sticky: each resumed arm, and when it had stopped
    cut_short_at: int = 0  # when it was last given an end time that had already passed

    @classmethod
    def decode(cls, text: str) -> Self:
        stored = cls(**from_json(text))
        return stored._replace(
            stretches=list(map(Stretch._make, stored.stretches)),
            silences=tuple(Silence(*each[:3], tuple(each[3])) for each in stored.silences),
            win=stored.win and Win(*stored.win),
            conclusion=stored.conclusion and Conclusion(*stored.conclusion),
        )

    def encode(self) -> str | None:
        noted = {name: value for name, value in self._asdict().items() if value}
        return to_json_text(noted) if noted else None


NO_STATUS = ExperimentStatus()


class ExperimentRow(NamedTuple):
    id: int
    name: str | None  # None once it is deleted
    settings: dict[str, Any]
    created_at: int
    layouts: list[Layout]
    status: ExperimentStatus

    @classmethod
    def decode(cls, *row: Any) -> Self:
        id, name, settings, created_at, layouts, status = row
        status = ExperimentStatus.decode(status) if status else NO_STATUS
        return cls(id, name, from_json(settings), created_at, from_json(layouts or "[]"), status)

    def encode(self) -> dict[str, Any]:
        texts = {"settings": to_json_text(self.settings), "layouts": to_json_text(self.layouts)}
        return self._asdict() | texts | {"status": self.status.encode()}


_EMPTY: Mapping[str, Any] = {}
ARM_COLUMNS = (
    *("experiment", "position", "name", "payload", "url", "prior_alpha", "prior_beta"),
    *("state", "starts_at", "ends_at", "tags", "paused_at", "guardrails", "deleted"),
    "stopped_at",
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
    guardrails: Mapping[str, int] | None = None  # by metric, when its guardrail last paused it
    deleted: bool = False
    stopped_at: int | None = None  # when serving really stopped, if edited with an end in the past
    size: int = 0  # roughly, the bytes that it adds to an answer

    @classmethod
    def decode(cls, *row: Any) -> Self:
        """From the values of ARM_COLUMNS."""
        experiment, position, name, payload, url, alpha, beta, state, *rest = row
        starts, ends, tags, paused, guardrails, deleted, stopped = rest
        prior = None if alpha is None else {"alpha": alpha, "beta": beta}
        size = len(f"{name}{payload}{url}".encode())
        described = name, from_json(payload), url, prior, intern(state), starts, ends
        tags, guardrails = from_json(tags) if tags else _EMPTY, guardrails and from_json(guardrails)
        rest = [tags, paused, guardrails, bool(deleted), stopped, size]
        return cls(experiment, position, *described, *rest)

    def encode(self) -> tuple[Any, ...]:
        prior = (self.prior["alpha"], self.prior["beta"]) if self.prior else (None, None)
        described = self.name, to_json_text(self.payload), self.url, *prior, self.state
        tags, guardrails = (to_json_text(x) if x else None for x in (self.tags, self.guardrails))
        rest = self.starts_at, self.ends_at, tags, self.paused_at, guardrails, self.deleted
        return self.experiment, self.position, *described, *rest, self.stopped_at

    @property
    def paused_by(self) -> str | None:
        """The metric whose guardrail is the reason that it is paused now."""
        pauses = (self.guardrails or _EMPTY).items()
        return next((metric for metric, at in pauses if at == self.paused_at), None)

    def can_be_served(self, now: int) -> bool:
        starts_at = -NEVER if self.starts_at is None else self.starts_at
        ends_at = NEVER if self.ends_at is None else self.ends_at
        return self.state == "active" and starts_at <= now < ends_at

    def served_until(self, now: int) -> float:
        """Infinity while it can be served, minus infinity once retired, or else when it stopped."""
        if self.state == "retired":
            return -inf
        if self.stopped_at is not None:
            return self.stopped_at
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
    prefix: str | None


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
