"""Uploads that come as files."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from ...files import OBSERVATION_COLUMNS, REWARD_COLUMNS, Chunk, Column, FileError, Options, Table
from ...files.columns import context_columns
from ...files.errors import MissingColumn
from ...files.table import contexts_of
from ...quoting import quoted
from ..experiments.state import Experiment
from ..runtime.service import Service
from ..schemas.errors import Problem
from ..schemas.fields import (
    LARGEST,
    LONGEST_TEXT,
    MIB,
    checked_amount,
    checked_text,
    checked_visitor,
)
from .receipts import Receipt
from .run import MOST_ROWS, UploadOptions, UploadType, named_experiment, upload
from .spool import RowBlock, scratch_file, unzipped

__all__ = ["FILE_BYTES", "Receipt", "UploadOptions", "upload_file"]

FILE_BYTES = 256 * MIB
NOT_REWARDS = "Totals for each arm are not rewards: upload them as observations."
NO_ROWS = "The file has a header and no rows. With curl, use --data-binary: -d drops line ends."
NO_VALUES = "There is no value column, so each row is a click. To name one: columns=value:HEADING."


async def upload_file(
    service: Service, file: IO[bytes], options: UploadOptions, upload_type: UploadType
) -> Receipt:
    """`file` is seekable CSV, gzipped or not. Observations need `options.experiment`."""
    experiment = await named_experiment(service, options, upload_type)
    observed = experiment if upload_type == "observations" else None
    columns = _observation_columns(observed) if observed else list(REWARD_COLUMNS)
    try:
        reading = Options(
            options.columns, options.timezone, options.day_first, options.decimal, options.encoding
        )
        with scratch_file(service.settings) as spare:
            source = await asyncio.to_thread(unzipped, file, spare, FILE_BYTES)
            with _because("" if observed else NOT_REWARDS):
                table = await asyncio.to_thread(Table, source, columns, reading, max_rows=MOST_ROWS)
            parts = (
                _observations(table, columns, options)
                if observed
                else _rewards(service, table, options)
            )
            receipt = await upload(service, parts, options, upload_type)
    except FileError as error:
        raise Problem("too_large" if error.too_large else "invalid_file", str(error)) from None
    if (
        not receipt["counted"]
        + receipt["duplicate"]
        + receipt.get("ignored", 0)
        + receipt["rejected"]
    ):
        receipt["note"] = NO_ROWS
    elif not observed and "value" not in table.found:
        receipt["note"] = f"{NO_VALUES} {receipt.get('note', '')}".strip()
    return receipt


def _rewards(service: Service, table: Table, options: UploadOptions) -> Iterator[RowBlock]:
    _require_reward_columns(table, options)
    has_value = "value" in table.found
    may_lack_value = has_value
    for chunk in table:
        tokens, names, ids = (_texts(table, chunk, n) for n in ("decision", "experiment", "id"))
        names, visitors = [name or options.experiment for name in names], chunk["visitor"]
        may_lack_value = may_lack_value or _any_takes_clicks(service, tokens, names, table)
        if "visitor" in table.found:
            # A list that `assign` wrote has both, and the decision is the more exact.
            visitors = [None if token else v for token, v in zip(tokens, visitors, strict=True)]
            visitors = _each(table, chunk, "visitor", checked_visitor, visitors)
        values = _amounts(table, chunk, "value")
        at, whole_day = _times(chunk)
        replacing = [options.replace or bool(flag) for flag in chunk["replace"]]
        blank = [has_value and value is None for value in values]
        yield RowBlock(
            chunk.lines, [tokens, names, visitors, values, ids, at, replacing, whole_day, blank]
        )


def _require_reward_columns(table: Table, options: UploadOptions) -> None:
    _require(
        table,
        NOT_REWARDS,
        "decision",
        "visitor",
    )
    if "decision" not in table.found:
        if options.experiment is None:
            _require(table, "Or set the option experiment.", "experiment")
        _require(table, "Rows by visitor need their time, so that a repeat counts once.", "at")
    if options.replace:
        _require(table, "Corrections need their time, so that the latest stands.", "at")


def _any_takes_clicks(service: Service, tokens: list[Any], names: list[Any], table: Table) -> bool:
    """Refuses a file with no values, if its first known experiments all need them."""
    kinds = set()
    for token, name in zip(tokens, names, strict=True):
        try:
            experiment = service.decision(token)[0] if token else service.catalog.named(name or "")
        except Problem:
            continue
        if experiment.kind.click_value:
            return True
        kinds.add(experiment.kind.name)
    if kinds:
        _require(table, f"Each {min(kinds)} reward needs its amount.", "value")
    return False


def _observation_columns(experiment: Experiment) -> list[Column]:
    """A report's other figures, such as the value of its conversions, are ignored."""
    wanted = ("id", "arm", "at", *experiment.kind.observed_fields)
    usual = [column for column in OBSERVATION_COLUMNS if column.name in wanted]
    return usual + context_columns(experiment.config.features)


def _observations(
    table: Table, columns: list[Column], options: UploadOptions
) -> Iterator[RowBlock]:
    _require(table, "One of them lets a repeat count once.", "at", "id")
    for column in columns:
        if column in OBSERVATION_COLUMNS and column.cell_type in ("count", "number"):
            table.require(column.name)
    for chunk in table:
        texts = [_texts(table, chunk, name) for name in ("id", "arm")]
        numbers = [_amounts(table, chunk, name) for name in ("impressions", "successes", "value")]
        replacing = [options.replace] * len(chunk)
        yield RowBlock(
            chunk.lines,
            [
                *texts,
                *numbers,
                *_times(chunk),
                replacing,
                contexts_of(table, chunk),
                [True] * len(chunk),
            ],
        )


@contextmanager
def _because(reason: str) -> Iterator[None]:
    try:
        yield
    except MissingColumn as error:
        raise FileError(f"{error} {reason}".strip()) from None


def _require(table: Table, reason: str, *names: str) -> None:
    with _because(reason):
        table.require(*names)


def _texts(table: Table, chunk: Chunk, name: str) -> list[Any]:
    if max(map(len, filter(None, chunk[name])), default=0) > LONGEST_TEXT:
        _each(table, chunk, name, checked_text, chunk[name])
    return chunk[name]


def _amounts(table: Table, chunk: Chunk, name: str) -> list[Any]:
    if max(map(abs, filter(None, chunk[name])), default=0) > LARGEST:
        _each(table, chunk, name, checked_amount, chunk[name])
    return chunk[name]


def _times(chunk: Chunk) -> tuple[list[Any], list[Any]]:
    moments = chunk["at"]
    return [m and m[0] for m in moments], [m and m[1] for m in moments]


def _each(
    table: Table, chunk: Chunk, name: str, check: Callable[[Any], Any], cells: list[Any]
) -> list[Any]:
    checked = []
    try:
        for cell in cells:
            checked.append(None if cell is None else check(cell))
    except ValueError as error:
        problem = f"the cell under {quoted(table.found[name])} {error}."
        raise FileError(problem, chunk.lines[len(checked)]) from None
    return checked
