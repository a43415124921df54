"""Applying many rows, a slice at a time so that selects get their turn.

All of it runs on the event loop, in short steps. A thread that parsed meanwhile would make the
loop queue for the GIL after every socket call and every row that it writes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from itertools import compress, islice
from time import perf_counter
from typing import Any, Literal

from ...files.rows import Skipped
from ...monitoring import REWARDS
from ...store.engine.session import Session
from ...store.engine.transaction import Transaction
from ...store.queries.dry_run import open_dry_run_log
from ..experiments.state import Experiment
from ..rewards.record import RewardRecorder, Status
from ..rewards.validate import validate_uploaded_reward
from ..runtime.lookup import Lookup
from ..runtime.service import Service
from ..runtime.yielding import yield_to_others
from ..schemas.errors import NotKnownHere, Problem, invalid
from ..schemas.validation import Spec
from .activity import Items, note_slice
from .observations import ObservationRecorder, ObservationValidator
from .preview import Preview
from .receipts import Receipt, Tally
from .reward_order import RewardOrder
from .spool import Numbered, RowBlock, Spool, scratch_file

__all__ = ["Receipt", "UploadOptions", "UploadType", "upload"]

UploadType = Literal["rewards", "observations"]
Outcomes = Sequence[Status | Problem]

MOST_ROWS = 2_000_000
SLICE_SECONDS = 0.02  # in the transaction; checking the rows and the commit come on top
LEAST_SLICE, FIRST_SLICE, MOST_SLICE = 400, 500, 2000
CORRECTIONS = "A correction's value is the new total, not the amount refunded."


class UploadOptions(Spec):
    experiment: str | None = None
    """For rows that name none."""
    metric: str | None = None
    """The metric that rows report if they name none, in place of the reward."""
    columns: str | None = None
    """Which heading of a file holds which field, as in `visitor:E-mail,id:Order`."""
    timezone: str | None = None
    """Of a file's times that have no offset, as in `Europe/Berlin`."""
    day_first: bool | None = None
    """Whether a file's 03/04/2026 is in April."""
    decimal: str | None = None
    """A file's decimal mark: `.` or `,`."""
    encoding: str | None = None
    """A file's encoding, as in `windows-1250`, unless it is UTF-8 or UTF-16."""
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


async def named_experiment(
    service: Service, options: UploadOptions, upload_type: UploadType
) -> Experiment | None:
    if options.experiment is None and upload_type == "observations":
        raise invalid("experiment: is required, to say whose observations these are.")
    if options.metric and upload_type == "observations":
        raise invalid("metric: observations report the reward only. Leave it out.")
    return None if options.experiment is None else await service.experiment(options.experiment)


async def upload(
    service: Service,
    parts: Iterable[RowBlock],
    options: UploadOptions,
    upload_type: UploadType,
    *,
    skipped: Skipped | None = None,
    preview: Preview | None = None,
    few: bool = False,
) -> Receipt:
    """If reading `parts` fails, nothing is applied.

    `skipped` is given for a file. A `few` rewards are not worth putting in order.
    """
    experiment = await named_experiment(service, options, upload_type)
    validate: Callable[[Any, int], Any] = partial(validate_uploaded_reward, service)
    if experiment and upload_type == "observations":
        validate = ObservationValidator(experiment, service.labels)
    async with AsyncExitStack() as stack:
        dry_run = None
        if options.dry_run:
            await stack.enter_async_context(service.dry_runs)
            dry_run = stack.enter_context(open_dry_run_log())
        file = stack.enter_context(scratch_file(service.settings))
        run = _Run(service, upload_type, validate, dry_run, preview, is_file=skipped is not None)
        order = None
        if upload_type == "rewards" and not few:
            order = RewardOrder(service, file, run.check, skipped)
        spool = Spool(file)
        for rows in parts:
            if rows.numbers and order:
                await order.add(rows)
            elif rows.numbers:
                spool.add(rows)
            await yield_to_others()
        remaining: Iterator[tuple[int, Any]] = await order.rewards() if order else iter(spool)
        try:
            while part := list(islice(remaining, run.size)):
                await run.apply(part if order else await run.check(part))
                await yield_to_others()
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
    await service.watcher.enforce_now(run.touched)
    await service.fitter.catch_up(run.touched, selects)
    return receipt


class _Run:
    def __init__(
        self,
        service: Service,
        upload_type: UploadType,
        validate: Callable[[Any, int], Any],
        dry_run: Session | None,
        preview: Preview | None,
        *,
        is_file: bool,
    ) -> None:
        self._service, self._type, self._validate = service, upload_type, validate
        self._judge = RewardRecorder if upload_type == "rewards" else ObservationRecorder
        self._dry_run, self._preview, self._is_file = dry_run, preview, is_file
        self._lookup, self.tried_corrections = Lookup(service.writer), False
        self._activity: Items = {}
        self.size = FIRST_SLICE
        self.tally = Tally()
        self.touched: set[Experiment] = set()

    async def check(self, rows: list[Numbered]) -> list[tuple[int, Any]]:
        """Those that memory finds no fault with. The others go into the tally."""
        validate, now, sound, problems = self._validate, self._service.clock(), [], {}
        for number, row in rows:
            try:
                try:
                    sound.append((number, validate(row, now)))
                except NotKnownHere:
                    sound.append((number, await self._lookup.find(partial(validate, row, now))))
            except Problem as problem:
                problems[number] = problem.with_traceback(None)
        self.tally.add(list(problems), list(problems.values()))
        return sound

    async def apply(self, checked: list[tuple[int, Any]]) -> None:
        if not (sound := [row for _, row in checked]):
            return
        outcomes = await (
            self._try_out(sound, self._dry_run) if self._dry_run else self._write(sound)
        )
        self.tally.add([number for number, _ in checked], outcomes)
        if self._preview:
            self._preview.see_counted(compress(sound, (each == "counted" for each in outcomes)))

    async def _write(self, sound: list[Any]) -> Outcomes:
        service, earlier = self._service, self._activity

        def write(transaction: Transaction, items: list[Any]) -> Outcomes:
            with self._pacing(len(items)):
                judged = self._judge(transaction, items)
                judged.save()
            if self._is_file:
                outcomes = zip([row.experiment.name for row in items], judged.outcomes, strict=True)
                self._activity = note_slice(
                    transaction, earlier, service.author, self._type, outcomes
                )
            return judged.outcomes

        self.touched.update([each.experiment for each in sound])
        outcomes = await service.writer.submit(write, sound)
        for experiment in self.touched & service.period_cache.grown:
            await service.period_cache.bound(experiment)
        return outcomes

    async def _try_out(self, sound: list[Any], dry_run: Session) -> Outcomes:
        def judge(transaction: Transaction) -> RewardRecorder | ObservationRecorder:
            with self._pacing(len(sound)):
                return self._judge(transaction, sound, dry_run)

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
        self.size = int(min(max(fitting, LEAST_SLICE), MOST_SLICE))
