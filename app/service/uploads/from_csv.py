"""Uploads that come as files."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO

from ...files import REWARD_COLUMNS, FileError, Options, Table
from ...files.columns import OBSERVATION_COLUMNS
from ...files.confined import write_sheet_confined
from ...files.errors import MissingColumn
from ...files.header import fold
from ...files.records import ASSUMED
from ...files.workbook import is_workbook
from ...quoting import quoted
from ..runtime.service import Service
from ..schemas.errors import Problem
from ..schemas.fields import MIB
from .observation_rows import ObservationRows, observation_columns
from .preview import Preview
from .receipts import Receipt
from .reward_rows import reward_blocks
from .run import MOST_ROWS, UploadOptions, UploadType, named_experiment, upload
from .spool import scratch_file, unzipped

__all__ = ["FILE_BYTES", "Receipt", "UploadOptions", "upload_file"]

FILE_BYTES = 256 * MIB
NOT_REWARDS = "Totals for each arm are not rewards: upload them as observations."
NO_ROWS = "The file has a header and no rows. With curl, use --data-binary: -d drops line ends."
NO_VALUES = "There is no value column, so each row is a click. To name one: columns=value:HEADING."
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
    seen = preview or Preview()
    try:
        reading = Options(**options.model_dump(include=READING), lenient=bool(preview))
        with (
            scratch_file(service.settings) as spare,
            scratch_file(service.settings) as scratch,
            nullcontext() if observed else _perhaps_a_report(seen),
        ):
            source = await _as_csv(service, file, spare, reading)
            table = await asyncio.to_thread(
                Table, source, columns, reading, max_rows=MOST_ROWS, on_header=seen.see_header
            )
            if observed:
                rows = ObservationRows(table, observed, reading.moment(), options.replace)
                parts = rows.blocks(scratch)
            else:
                parts = reward_blocks(service, table, options, reading)
            receipt = await upload(
                service, parts, options, upload_type, skipped=table.skipped, preview=preview
            )
    except FileError as error:
        raise Problem("too_large" if error.too_large else "invalid_file", str(error)) from None
    notes = list(_notes(table, options))
    if observed and rows.added:
        notes.append(f"Rows added to another of the same arm and time: {rows.added:,}.")
    if not any(map(receipt.get, ("counted", "duplicate", "ignored", "rejected"))):
        notes = notes or [NO_ROWS]
    elif not observed and "value" not in table.found | table.chosen:
        notes.append(NO_VALUES)
    if table.encoding_is_assumed and (
        table.unchosen or receipt["rejected"] or receipt.get("ignored")
    ):
        notes.append(ASSUMED)
    if table.skipped.count:
        receipt["skipped"] = table.skipped.lines
    if notes:
        receipt["note"] = " ".join([*notes, receipt.get("note", "")]).strip()
    return receipt


async def _as_csv(
    service: Service, file: IO[bytes], spare: IO[bytes], reading: Options
) -> IO[bytes]:
    if not is_workbook(file):
        return await asyncio.to_thread(unzipped, file, spare, FILE_BYTES)
    async with service.one_workbook:
        await write_sheet_confined(file, spare, reading)
    return spare


def _notes(table: Table, options: UploadOptions) -> Iterator[str]:
    """What was left out of the file."""
    if (skipped := table.skipped).count:
        lines = ", ".join(map(str, skipped.lines[:LINES_SHOWN]))
        more = f" and {skipped.count - LINES_SHOWN:,} more" if skipped.count > LINES_SHOWN else ""
        yield f"Skipped as totals, notes or further lines of an order: line {lines}{more}."
    if table.unchosen:
        yield f"Rows that the option where left out: {table.unchosen:,}."
    for name, heading in table.misfits.items():
        wanted = "dates" if name == "at" else "numbers"
        yield f"The column {quoted(heading)} was ignored, since it holds no {wanted}."
    if options.at and "at" in table.found:
        yield f"The times under {quoted(table.found['at'])} were used, and not the option at."


@contextmanager
def _perhaps_a_report(preview: Preview) -> Iterator[None]:
    """A file that lacks the columns of rewards is told of observations if it names arms."""
    try:
        yield
    except MissingColumn as error:
        arm = next(column for column in OBSERVATION_COLUMNS if column.name == "arm")
        has_arms = not {arm.name, *map(fold, arm.synonyms)}.isdisjoint(map(fold, preview.headings))
        raise FileError(f"{error} {NOT_REWARDS}" if has_arms else str(error)) from None
