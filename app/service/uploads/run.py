"""Applying many rows, a slice at a time so that selects get their turn.

All of it runs on the event loop, in short steps. A thread that parsed meanwhile would make the
loop queue for the GIL after every socket call and every row that it writes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import compress, islice, pairwise
from time import perf_counter
from typing import IO, Any, Literal

from ...monitoring import REWARDS
from ...store.engine.session import Session
from ...store.engine.transaction import Transaction
from ...store.queries.dry_run import open_dry_run_log
from ..experiments.state import Experiment
from ..rewards.record import RewardRecorder, Status
from ..rewards.validate import SentReward, validate_uploaded_reward
from ..runtime.lookup import Lookup
from ..runtime.service import Service
from ..runtime.yielding import yield_to_others
from ..schemas.errors import NotKnownHere, Problem, invalid
from ..schemas.validation import Spec
from .observations import ObservationRecorder, ObservationValidator
from .preview import Preview
from .receipts import Receipt, Tally
from .spool import Numbered, RowBlock, Sorter, Spool, scratch_file

__all__ = ["Receipt", "UploadOptions", "UploadType", "upload"]

UploadType = Literal["rewards", "observations"]
Outcomes = Sequence[Status | Problem]

MOST_ROWS = 2_000_000
SLICE_SECONDS = 0.012  # in the transaction; checking the rows and the commit come on top
LEAST_SLICE, FIRST_SLICE, MOST_SLICE = 200, 500, 2000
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
    encoding: str | None = None
    """A file's encoding, as in `windows-1250`, unless it is UTF-8, UTF-16 or Windows-1252."""
    sheet: str | None = None
    """The sheet to read, if a workbook has several."""
    where: str | None = None
    """Which of a file's rows to read, as in `event:click`."""
    at: str | None = None
    """The date or time of a file that has none, as in `2026-06-30`."""
    replace: bool = False
    """Every row is a correction. Its value is the new total, not the amount refunded."""
    dry_run: bool = False
    """Answer as the upload would, and change nothing."""


@dataclass
class Method:
    """How one type of row is checked in memory, and then judged against the log."""

    check: Callable[[Any, int], Any]
    judge: Callable[[Transaction, list[Any], Session | None], RewardRecorder | ObservationRecorder]


async def named_experiment(
    service: Service, options: UploadOptions, upload_type: UploadType
) -> Experiment | None:
    if options.experiment is None and upload_type == "observations":
        raise invalid("experiment: is required, to say whose observations these are.")
    return None if options.experiment is None else await service.experiment(options.experiment)


async def upload(
    service: Service,
    parts: Iterable[RowBlock],
    options: UploadOptions,
    upload_type: UploadType,
    preview: Preview | None = None,
) -> Receipt:
    """If reading `parts` fails, nothing is applied."""
    experiment = await named_experiment(service, options, upload_type)
    if experiment and upload_type == "observations":
        method = Method(ObservationValidator(experiment, service.labels), ObservationRecorder)
    else:
        method = Method(partial(validate_uploaded_reward, service), RewardRecorder)
    with (
        scratch_file(service.settings) as file,
        open_dry_run_log() if options.dry_run else nullcontext() as dry_run,
    ):
        rows = await _spooled(file, parts, upload_type)
        run = _Run(service, method, dry_run, preview)
        try:
            await run.apply(rows)
        finally:
            if upload_type == "rewards" and not dry_run:
                for outcome, count in run.tally.outcomes.items():
                    REWARDS.labels(outcome).inc(count)
    receipt = run.tally.receipt()
    if run.tried_corrections:
        receipt["note"] = CORRECTIONS
    # A few rewards at a time come from a program's loop, which a fit after each would slow down.
    selects = (
        receipt["counted"]
        if upload_type == "rewards" and receipt["counted"] < FIRST_SLICE
        else None
    )
    await service.fitter.catch_up(run.touched, selects)
    return receipt


async def _spooled(
    file: IO[bytes], parts: Iterable[RowBlock], upload_type: UploadType
) -> Iterator[Numbered]:
    """Rewards in a scattered order are sorted, or each would cost a page written to the disk.

    That changes no outcome if each row names its decision and no id ties it to another row.
    """
    spool, sample, sortable = Spool(file), [], upload_type == "rewards"
    for rows in parts:
        if rows.numbers:
            spool.add(rows)
            if sortable:
                fields = dict(zip(SentReward._fields, rows.columns, strict=True))
                sortable = all(fields["decision"]) and not any(fields["id"])
                sample.append(fields["decision"][0])
        await yield_to_others()
    scattered = sortable and sum(a > b for a, b in pairwise(sample)) > len(sample) / 4
    if not scattered:
        return iter(spool)
    sorter, remaining = Sorter(file), iter(spool)
    while part := [(row[0], number, row) for number, row in islice(remaining, MOST_SLICE)]:
        sorter.add(part)
        await yield_to_others()
    return (row[1:] for row in sorter)


class _Run:
    def __init__(
        self, service: Service, method: Method, dry_run: Session | None, preview: Preview | None
    ) -> None:
        self._service, self._method, self._dry_run = service, method, dry_run
        self._lookup, self.tried_corrections = Lookup(service.writer), False
        self._size, self._preview = FIRST_SLICE, preview
        self.tally = Tally()
        self.touched: set[Experiment] = set()

    async def apply(self, remaining: Iterator[Numbered]) -> None:
        while part := list(islice(remaining, self._size)):
            outcomes = await self._outcomes([row for _, row in part])
            self.tally.add([number for number, _ in part], outcomes)
            await yield_to_others()

    async def _outcomes(self, rows: list[Any]) -> Outcomes:
        checked = await self._check(rows)
        sound = [each for each in checked if not isinstance(each, Problem)]
        if not sound:
            return checked
        outcomes = await (
            self._try_out(sound, self._dry_run) if self._dry_run else self._write(sound)
        )
        if self._preview:
            self._preview.see_counted(compress(sound, (each == "counted" for each in outcomes)))
        if len(sound) == len(rows):
            return outcomes
        judged = iter(outcomes)
        return [each if isinstance(each, Problem) else next(judged) for each in checked]

    async def _check(self, rows: list[Any]) -> list[Any]:
        check, now, checked = self._method.check, self._service.clock(), []
        for row in rows:
            try:
                try:
                    checked.append(check(row, now))
                except NotKnownHere:
                    checked.append(await self._lookup.find(partial(check, row, now)))
            except Problem as problem:
                checked.append(problem.with_traceback(None))
        return checked

    async def _write(self, sound: list[Any]) -> Outcomes:
        def write(transaction: Transaction, items: list[Any]) -> Outcomes:
            with self._pacing(len(items)):
                judged = self._method.judge(transaction, items, None)
                judged.save()
            return judged.outcomes

        self.touched.update([each.experiment for each in sound])
        outcomes = await self._service.writer.submit(write, sound)
        for experiment in self.touched & self._service.period_cache.grown:
            await self._service.period_cache.bound(experiment)
        return outcomes

    async def _try_out(self, sound: list[Any], dry_run: Session) -> Outcomes:
        def judge(transaction: Transaction) -> RewardRecorder | ObservationRecorder:
            with self._pacing(len(sound)):
                return self._method.judge(transaction, sound, dry_run)

        self.tried_corrections |= any(each.replace for each in sound)
        judged = await self._service.writer.run(judge)
        judged.save_dry_run(dry_run)
        return judged.outcomes

    @contextmanager
    def _pacing(self, rows: int) -> Iterator[None]:
        """Sizes the next slice by this one's time: an order costs several times a click."""
        started = perf_counter()
        yield
        fitting = rows * SLICE_SECONDS / max(perf_counter() - started, 1e-6)
        self._size = int(min(max(fitting, LEAST_SLICE), MOST_SLICE))
