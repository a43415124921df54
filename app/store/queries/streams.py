"""The saved generators of sequential streams, and the exact counts that they draw from."""

from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from ..engine.session import Session
from ..engine.statements import insert, matching
from ..rows import COUNTER_COLUMNS, CounterRow
from ..tables import counters, streams

_STATE = matching([streams.c.experiment, streams.c.policy], [streams.c.state])
_SAVE = insert(streams, streams.c.keys(), replace=["state"])
_COUNTERS = matching([counters.c.experiment], list(counters.c[*COUNTER_COLUMNS]))


def read_state(session: Session, experiment: int, policy: str) -> list[Any] | None:
    found = session.fetch(_STATE, [(experiment, policy)])
    return next((from_json(state) for (state,) in found), None)


def save_state(session: Session, experiment: int, policy: str, state: Any) -> None:
    text = to_json(state, fallback=np.ndarray.tolist).decode()
    session.write(_SAVE, [(experiment, policy, text)])


def read_counters(session: Session, experiment: int) -> list[CounterRow]:
    return [CounterRow.decode(*row) for row in session.fetch(_COUNTERS, [(experiment,)])]
