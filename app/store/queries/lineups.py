"""Which arms were live when a decision was made, as one number that the decision can hold.

A positive number n stands for the first n arms. A negative one is the hash of a stored set.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2s
from typing import Self

from ...bandit.arrays import Flags
from ..contexts import pack_barred, unpack_barred
from ..engine.session import Session
from ..engine.statements import insert, matching
from ..tables import lineups

_SAVE = insert(lineups, lineups.c.keys(), replace=["arms"])
_FIND = matching(list(lineups.primary_key), [lineups.c.arms])


@dataclass(slots=True, eq=False)
class Lineup:
    experiment: int
    id: int
    unsaved: bytes | None = None  # the set, until this worker knows it to be stored

    @classmethod
    def of(cls, experiment: int, live: Flags) -> Self:
        packed = pack_barred(live)
        return cls(experiment, ~int.from_bytes(blake2s(packed, digest_size=5).digest()), packed)


def save_lineups(session: Session, used: Iterable[Lineup]) -> None:
    sets = {(each.experiment, each.id): each.unsaved for each in used}
    session.write(_SAVE, [(*key, arms) for key, arms in sets.items() if arms])


def find_lineup(session: Session, experiment: int, id: int) -> int:
    """A number with a bit for each arm."""
    if id > 0:
        return (1 << id) - 1
    found = session.fetch(_FIND, [(experiment, id)])
    return unpack_barred(found[0][0].hex()) if found else 0
