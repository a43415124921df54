"""One arm, as a worker holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from sys import intern
from typing import Any, Self, cast

from pydantic_core import from_json

from ...clock import NEVER
from ..schemas.fields import payload_text
from ..schemas.specs import ArmSpec, ArmState, Prior


@dataclass(slots=True)
class Arm:
    position: int
    name: str
    payload: Any
    url: str | None
    prior: Prior | None
    state: ArmState
    starts_at: int | None
    ends_at: int | None
    size: int = 0  # roughly, the bytes that it adds to an answer

    @classmethod
    def from_spec(cls, position: int, spec: ArmSpec) -> Self:
        return cls(position, **dict(spec))

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> Self:
        position, name, payload, url, alpha, beta, state, starts_at, ends_at = row
        prior = None if alpha is None else Prior.model_construct(alpha=alpha, beta=beta)
        size = len(f"{name}{payload}{url}".encode())
        state = cast(ArmState, intern(state))
        return cls(position, name, from_json(payload), url, prior, state, starts_at, ends_at, size)

    def row(self) -> tuple[Any, ...]:
        prior = (self.prior.alpha, self.prior.beta) if self.prior else (None, None)
        described = self.position, self.name, payload_text(self.payload), self.url
        return *described, *prior, self.state, self.starts_at, self.ends_at

    def can_be_served(self, now: int) -> bool:
        starts_at = -NEVER if self.starts_at is None else self.starts_at
        ends_at = NEVER if self.ends_at is None else self.ends_at
        return self.state == "active" and starts_at <= now < ends_at
