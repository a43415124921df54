"""Applying many rows, a slice at a time so that selects get their turn.

All of it runs on the event loop, in short steps. A thread that parsed meanwhile would make the
loop queue for the GIL after every socket call and every row that it writes.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from ..metrics import REWARDS
from ..store.draft import open_draft
from ..store.session import Session
from ..store.transaction import Transaction
from .claims import uploaded_claim
from .core import Service
from .experiment import Experiment
from .observations import Observing, observation_for, observe
from .problems import NotKnownHere, Problem, invalid
from .receipts import Receipt, Tally
from .settling import Settlement, Status, settle
from .spool import Rows, Spool, scratch_file
from .validation import Spec

__all__ = ["Kind", "Receipt", "UploadOptions", "upload"]

Kind = Literal["rewards", "observations"]
Outcomes = Sequence[Status | Problem]

MOST_ROWS = 2_000_000
SLICE = 1000
CORRECTIONS = "A correction's value is the new total, not the amount refunded."


class UploadOptions(Spec):
    experiment: str | None = None
    """For rows that name none."""
    columns: str | None = None
    """Which heading of a file holds which field, as in `visitor:E-mail,id:Order`."""
    timezone: str | None = None
    """Of a file's times that have no offset, as in `Europe/Berlin`."""
    day_first: bool | None = None
    """Whether a file's 03/04/2026 is in April."""
    decimal: str | None = None
    """A file's decimal mark: `.` or `,`."""
    replace: bool = False
    """Every row is a correction. Its value is the new total, not the amount refunded."""
    dry_run: bool = False
    """Answer as the upload would, and change nothing."""


@dataclass
class Method:
    """How one kind of row is checked in memory, and then judged against the log."""

    check: Callable[[Any, int], Any]
    apply: Callable[[Transaction, list[Any]], Outcomes]
    judge: Callable[[Transaction, list[Any], Session], Settlement | Observing]


async def named_experiment(
    service: Service, options: UploadOptions, kind: Kind
) -> Experiment | None:
    if options.experiment is None and kind == "observations":
        raise invalid("experiment: is required, to say whose observations these are.")
    return None if options.experiment is None else await service.experiment(options.experiment)


async def upload(
    service: Service, parts: Iterable[Rows], options: UploadOptions, kind: Kind
) -> Receipt:
    """If reading `parts` fails, nothing is applied."""
    experiment = await named_experiment(service, options, kind)
    if experiment and kind == "observations":
        method = Method(partial(observation_for, experiment), observe, Observing)
    else:
        method = Method(partial(uploaded_claim, service), settle, Settlement)
    with (
        scratch_file(service.settings) as file,
        open_draft() if options.dry_run else nullcontext() as draft,
    ):
        spool = Spool(file)
        for rows in parts:
            spool.add(rows)
            await asyncio.sleep(0)
        run = _Run(service, method, draft)
        try:
            for numbers, rows_of_slice in _slices(spool):
                run.tally.add(numbers, await run.apply(rows_of_slice))
        finally:
            if kind == "rewards" and not draft:
                for outcome, count in run.tally.outcomes.items():
                    REWARDS.labels(outcome).inc(count)
    receipt = run.tally.receipt()
    if run.rehearsed_corrections:
        receipt["note"] = CORRECTIONS
    # A few rewards at a time come from a program's loop, which a fit after each would slow down.
    worth = receipt["counted"] if kind == "rewards" and receipt["counted"] < SLICE else None
    for touched in run.touched:
        await service.fitter.catch_up(touched, worth)
    return receipt


def _slices(spool: Spool) -> Iterator[tuple[list[int], list[Any]]]:
    for numbers, columns in spool:
        rows = list(zip(*columns, strict=True))
        for start in range(0, len(rows), SLICE):
            yield numbers[start : start + SLICE], rows[start : start + SLICE]


class _Run:
    def __init__(self, service: Service, method: Method, draft: Session | None) -> None:
        self._service, self._method, self._draft = service, method, draft
        self._caught_up = self.rehearsed_corrections = False
        self.tally = Tally()
        self.touched: set[Experiment] = set()

    async def apply(self, rows: list[Any]) -> Outcomes:
        await asyncio.sleep(0)
        checked = self._check(rows)
        if not self._caught_up and any(isinstance(each, NotKnownHere) for each in checked):
            await self._service.writer.refresh()
            checked, self._caught_up = self._check(rows), True
        sound = [each for each in checked if not isinstance(each, Problem)]
        if not sound:
            return checked
        settled = iter(
            await (self._rehearse(sound, self._draft) if self._draft else self._write(sound))
        )
        return [each if isinstance(each, Problem) else next(settled) for each in checked]

    def _check(self, rows: list[Any]) -> list[Any]:
        check, now, checked = self._method.check, self._service.clock(), []
        for row in rows:
            try:
                checked.append(check(row, now))
            except Problem as problem:
                checked.append(problem.with_traceback(None))
        return checked

    async def _write(self, sound: list[Any]) -> Outcomes:
        self.touched.update([each.experiment for each in sound])
        outcomes = await self._service.writer.submit(self._method.apply, sound)
        for experiment in self.touched & self._service.history.grown:
            await self._service.history.bound(experiment)
        return outcomes

    async def _rehearse(self, sound: list[Any], draft: Session) -> Outcomes:
        self.rehearsed_corrections |= any(each.replace for each in sound)
        judged = await self._service.writer.run(lambda own: self._method.judge(own, sound, draft))
        judged.save_draft(draft)
        return judged.outcomes
