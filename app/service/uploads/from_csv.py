"""Uploads that come as files."""

import asyncio
from collections.abc import Iterator
from typing import IO, Any
from weakref import WeakKeyDictionary

from ...files import REWARD_COLUMNS, FileError, Options, Table
from ...files.confined import write_sheet_confined
from ...files.workbook import is_workbook
from ...quoting import quoted
from ..runtime.service import Service
from ..schemas.errors import Problem
from ..schemas.fields import MIB, checked_visitor
from . import cells
from .observation_rows import ObservationRows, observation_columns
from .preview import Preview
from .receipts import Receipt
from .run import MOST_ROWS, UploadOptions, UploadType, named_experiment, upload
from .spool import RowBlock, scratch_file, unzipped

__all__ = ["FILE_BYTES", "Receipt", "UploadOptions", "upload_file"]

FILE_BYTES = 256 * MIB
NOT_REWARDS = "Totals for each arm are not rewards: upload them as observations."
NO_ROWS = "The file has a header and no rows. With curl, use --data-binary: -d drops line ends."
NO_VALUES = "There is no value column, so each row is a click. To name one: columns=value:HEADING."
# Each may take much memory, so a worker opens one at a time.
_ONE_WORKBOOK = WeakKeyDictionary[Service, asyncio.Lock]()
READING = {"columns", "timezone", "day_first", "decimal", "encoding", "sheet", "where", "at"}
LINES_SHOWN = 10


async def upload_file(
    service: Service,
    file: IO[bytes],
    options: UploadOptions,
    upload_type: UploadType,
    preview: Preview | None = None,
) -> Receipt:
    """`file` is seekable: a workbook, or CSV that may be gzipped."""
    experiment = await named_experiment(service, options, upload_type)
    observed = experiment if upload_type == "observations" else None
    columns = observation_columns(observed) if observed else REWARD_COLUMNS
    try:
        reading = Options(**options.model_dump(include=READING), lenient=bool(preview))
        with scratch_file(service.settings) as spare, scratch_file(service.settings) as scratch:
            source = await _as_csv(service, file, spare, reading)
            on_header = preview.see_header if preview else None
            table = await asyncio.to_thread(
                Table, source, columns, reading, max_rows=MOST_ROWS, on_header=on_header
            )
            if observed:
                rows = ObservationRows(table, observed, reading.moment(), options.replace)
                parts = rows.blocks(scratch)
            else:
                parts = _rewards(service, table, options, reading)
            receipt = await upload(service, parts, options, upload_type, preview)
    except FileError as error:
        raise Problem("too_large" if error.too_large else "invalid_file", str(error)) from None
    notes = list(_notes(table, options))
    if observed and rows.added:
        notes.append(f"Rows added to another of the same arm and time: {rows.added:,}.")
    if not any(map(receipt.get, ("counted", "duplicate", "ignored", "rejected"))):
        notes = notes or [NO_ROWS]
    elif not observed and "value" not in table.found:
        notes.append(NO_VALUES)
    if table.rows.skipped.count:
        receipt["skipped"] = table.rows.skipped.lines
    if notes:
        receipt["note"] = " ".join([*notes, receipt.get("note", "")]).strip()
    return receipt


async def _as_csv(
    service: Service, file: IO[bytes], spare: IO[bytes], reading: Options
) -> IO[bytes]:
    if not is_workbook(file):
        return await asyncio.to_thread(unzipped, file, spare, FILE_BYTES)
    async with _ONE_WORKBOOK.setdefault(service, asyncio.Lock()):
        await write_sheet_confined(file, spare, reading)
    return spare


def _notes(table: Table, options: UploadOptions) -> Iterator[str]:
    """What was left out of the file."""
    if (skipped := table.rows.skipped).count:
        lines = ", ".join(map(str, skipped.lines[:LINES_SHOWN]))
        more = f" and {skipped.count - LINES_SHOWN:,} more" if skipped.count > LINES_SHOWN else ""
        yield f"Skipped as totals, notes or further lines of an order: line {lines}{more}."
    if table.rows.unchosen:
        yield f"Rows that the option where left out: {table.rows.unchosen:,}."
    for name, heading in table.misfits.items():
        yield f"The column {quoted(heading)} was ignored, since it cannot be read as {name}."
    if options.at and "at" in table.found:
        yield f"The times under {quoted(table.found['at'])} were used, and not the option at."


def _rewards(
    service: Service, table: Table, options: UploadOptions, reading: Options
) -> Iterator[RowBlock]:
    _require_reward_columns(table, options)
    has_value = "value" in table.found
    may_lack_value = has_value
    for chunk in table:
        tokens, names, ids = (
            cells.texts(table, chunk, n) for n in ("decision", "experiment", "id")
        )
        names, visitors = [name or options.experiment for name in names], chunk["visitor"]
        may_lack_value = may_lack_value or _any_takes_clicks(service, tokens, names, table)
        if "visitor" in table.found:
            # A list that `assign` wrote has both, and the decision is the more exact.
            visitors = [None if token else v for token, v in zip(tokens, visitors, strict=True)]
            visitors = cells.each(table, chunk, "visitor", checked_visitor, visitors)
        values = cells.amounts(table, chunk, "value")
        at, whole_day = cells.times(table, chunk, reading.moment())
        replacing = [options.replace or bool(flag) for flag in chunk["replace"]]
        blank = [has_value and value is None for value in values]
        yield RowBlock(
            chunk.lines, [tokens, names, visitors, values, ids, at, replacing, whole_day, blank]
        )


def _require_reward_columns(table: Table, options: UploadOptions) -> None:
    cells.require(
        table,
        NOT_REWARDS,
        "decision",
        "visitor",
    )
    if "decision" not in table.found and options.experiment is None:
        cells.require(table, "Or set the option experiment.", "experiment")
    if "decision" not in table.found and not options.at:
        cells.require(table, "Rows by visitor need their time, so that a repeat counts once.", "at")
    if options.replace and not options.at:
        cells.require(table, "Corrections need their time, so that the latest stands.", "at")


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
        cells.require(table, f"Each {min(kinds)} reward needs its amount.", "value")
    return False
