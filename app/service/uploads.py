"""Applying many rows, a slice at a time so that selects get their turn."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from typing_extensions import TypedDict

from ..metrics import REWARDS
from .claims import Claim, Reward, claim_for
from .core import Service
from .experiment import Experiment
from .problems import NotKnownHere, Problem, invalid
from .settling import Status, settle

SLICE = 1000
PROBLEMS_LISTED = 100


class RowProblem(TypedDict):
    row: int
    code: str
    detail: str


class Receipt(TypedDict):
    """`problems` lists the first 100 rejected rows. Rows of JSON count from 1."""

    counted: int
    duplicate: int
    rejected: int
    by_code: dict[str, int]
    problems: list[RowProblem]


class Tally:
    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self._problems: list[RowProblem] = []

    def add(self, row: int, outcome: Status | Problem) -> None:
        if not isinstance(outcome, Problem):
            self.outcomes[outcome] += 1
            return
        self.outcomes[outcome.code] += 1
        if len(self._problems) < PROBLEMS_LISTED:
            self._problems.append({"row": row, "code": outcome.code, "detail": outcome.detail})

    def receipt(self) -> Receipt:
        by_code = dict(self.outcomes)
        return {
            "counted": by_code.pop("counted", 0),
            "duplicate": by_code.pop("duplicate", 0),
            "rejected": sum(by_code.values()),
            "by_code": by_code,
            "problems": self._problems,
        }


async def upload_rewards(service: Service, rows: Iterable[tuple[int, Reward]]) -> Receipt:
    tally, remaining = Tally(), iter(rows)
    touched: set[Experiment] = set()
    caught_up = False
    try:
        while part := list(islice(remaining, SLICE)):
            checked = _claims(service, part)
            if not caught_up and any(isinstance(each, NotKnownHere) for each in checked):
                await service.writer.refresh()
                checked, caught_up = _claims(service, part), True
            claims = [claim for claim in checked if isinstance(claim, Claim)]
            touched.update(claim.experiment for claim in claims)
            settled = iter(await service.writer.submit(settle, claims) if claims else ())
            for (row, _), claim in zip(part, checked, strict=True):
                tally.add(row, claim if isinstance(claim, Problem) else next(settled))
            await asyncio.sleep(0)
    finally:
        for outcome, count in tally.outcomes.items():
            REWARDS.labels(outcome).inc(count)
    for experiment in touched:
        await service.fitter.catch_up(experiment, tally.outcomes["counted"])
    return tally.receipt()


def _claims(service: Service, rows: list[tuple[int, Reward]]) -> list[Claim | Problem]:
    now = service.clock()
    checked: list[Claim | Problem] = []
    for _, reward in rows:
        try:
            if reward.at is None and (reward.replace or reward.visitor is not None):
                raise invalid(
                    "at: an uploaded correction or reward by visitor needs its time, so that "
                    "sending it again is safe."
                )
            checked.append(claim_for(service, reward, now))
        except Problem as problem:
            checked.append(problem.with_traceback(None))
    return checked
