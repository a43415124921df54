"""Noting that a visitor was served an arm with no decision, as when an experiment is stopped.

What they do from then on says nothing about the arm of their last decision.
"""

from contextlib import suppress
from itertools import islice
from typing import NamedTuple, Self

from ...store.engine.session import StorageError
from ...store.engine.transaction import Transaction
from ...store.engine.writer import Writer
from ...store.queries import decisions
from ...store.queries.aliases import find_aliases

MOST_UNSAVED = 200_000
SAVED_AT_ONCE = 2000


class Served(NamedTuple):
    experiment: int
    visitor: int
    arms: tuple[int, ...]  # a decision on one of these goes on

    @classmethod
    def because(cls, reason: str, experiment: int, visitor: int, arms: list[int]) -> Self:
        """If the arm that is served after a stop went on earning alone, it would win in the end."""
        return cls(experiment, visitor, () if reason == "stopped" else tuple(arms))


class Departures:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._unsaved: dict[Served, int] = {}  # with the time at which it first happened

    async def note(self, served: list[Served], now: int, give_up_at: float | None = None) -> None:
        """Returns once it is stored or, if storage is down, held for later."""
        if served and not self._writer.failing:
            with suppress(StorageError):
                timed = [(each, now) for each in served]
                await self._writer.submit(
                    record_departures, timed, give_up_at=give_up_at, keyless=True
                )
                return
        for each in served[: MOST_UNSAVED - len(self._unsaved)]:
            self._unsaved.setdefault(each, now)

    async def save(self) -> None:
        while some := list(islice(self._unsaved.items(), SAVED_AT_ONCE)):
            await self._writer.submit(record_departures, some)
            for served, _ in some:
                self._unsaved.pop(served, None)


def record_departures(transaction: Transaction, timed: list[tuple[Served, int]]) -> list[None]:
    aliases = find_aliases(transaction, {served[:2] for served, _ in timed})
    refs = [
        (s.experiment, aliases[s[:2]].same_as if s[:2] in aliases else s.visitor, at)
        for s, at in timed
    ]
    latest, left = decisions.find_latest_decisions(transaction, set(refs)), []
    for (served, at), ref in zip(timed, refs, strict=True):
        decision = latest.get(ref)
        # If it has been renewed since, they have had their own arm back.
        if not decision or decision.left_at is not None or decision.last_served > at:
            continue
        if decision.arm not in served.arms:
            decision.left_at = at
            left.append(decision)
    decisions.save_departures(transaction, left[::-1])  # so that a visitor's earliest stands
    return [None] * len(timed)
