"""What became of an upload's rows."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import NotRequired, TypedDict

from ..rewards.record import Status
from ..schemas.errors import Problem

PROBLEMS_LISTED = 100


class RowProblem(TypedDict):
    row: int
    code: str
    detail: str


class Receipt(TypedDict):
    """`problems` lists the first 100 rejected rows, by a file's lines or, in JSON, from 1.

    `ignored`, if there are any, counts rows of visitors who were served without a decision.
    `skipped` has the lines of a file's first 100 totals, footers and further lines of an order.
    `note` warns of a reading that may not be the one meant.
    """

    counted: int
    duplicate: int
    ignored: NotRequired[int]
    rejected: int
    by_code: dict[str, int]
    problems: list[RowProblem]
    skipped: NotRequired[list[int]]
    note: NotRequired[str]


class Tally:
    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self._problems: list[RowProblem] = []

    def add(self, numbers: Sequence[int], outcomes: Sequence[Status | Problem]) -> None:
        counts = Counter(outcomes)
        for outcome, count in counts.items():
            self.outcomes[outcome.code if isinstance(outcome, Problem) else outcome] += count
        if not any(isinstance(outcome, Problem) for outcome in counts):
            return
        rejected = [
            RowProblem(row=row, code=outcome.code, detail=outcome.detail)
            for row, outcome in zip(numbers, outcomes, strict=True)
            if isinstance(outcome, Problem)
        ]
        self._problems = sorted(self._problems + rejected, key=itemgetter("row"))[:PROBLEMS_LISTED]

    def receipt(self) -> Receipt:
        by_code = dict(self.outcomes)
        ignored = by_code.pop("ignored", 0)
        receipt: Receipt = {
            "counted": by_code.pop("counted", 0),
            "duplicate": by_code.pop("duplicate", 0),
            "rejected": sum(by_code.values()),
            "by_code": by_code,
            "problems": self._problems,
        }
        return receipt | {"ignored": ignored} if ignored else receipt
