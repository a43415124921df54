"""The saved generators of sequential streams, and the exact counts that they draw from."""

from typing import Any

from ..engine.session import Session
from ..engine.statements import insert, matching
from ..tables import counters, streams

_STATE = matching([streams.c.experiment, streams.c.policy], [streams.c.state])
_SAVE = insert(streams, streams.c.keys(), replace=["state"])
_COUNTERS = matching([counters.c.experiment], list(counters.c)[1:-1])


def read_state(session: Session, experiment: int, policy: str) -> str | None:
    found = session.fetch(_STATE, [(experiment, policy)])
    return found[0][0] if found else None


def save_state(session: Session, experiment: int, policy: str, state: str) -> None:
    session.write(_SAVE, [(experiment, policy, state)])


def read_counters(session: Session, experiment: int) -> list[tuple[Any, ...]]:
    """Rows of arm, impressions, hits and sums."""
    return session.fetch(_COUNTERS, [(experiment,)])
