"""A workbook's sheet as CSV, so that one reader serves both."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import IO

lazy from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ..quoting import quoted
from .errors import FileError, listed
from .options import Options
from .text import guard
from .writer import format_cell, join_cells

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
LONGEST_NOTE = 50
EXACT_BELOW = 1e15  # A spreadsheet keeps 15 digits.
SIGNED_DIGITS = re.compile(r"[-+][\d\s().,-]*")  # An amount or a phone number: nothing to run.
TOO_LARGE = (
    "The workbook needs too much memory or time to open. Delete any stray cells far from the "
    'table, or save the sheet as "CSV UTF-8" and use that.'
)


def is_workbook(source: IO[bytes]) -> bool:
    source.seek(0)
    return source.read(4) in SIGNATURES


def write_sheet(book: IO[bytes], out: IO[bytes], options: Options, *, one_line_rows: bool) -> None:
    if options.encoding:
        raise FileError("A workbook knows its own encoding. Leave out the option encoding.")
    book.seek(0)
    try:
        with CalamineWorkbook.from_filelike(book) as workbook:
            sheet = _choose_sheet(workbook, options.sheet)
    except CalamineError as error:
        if "limit exceeded" in str(error):
            raise FileError(TOO_LARGE, too_large=True) from None
        problem = f"The workbook cannot be opened ({error})."
        raise FileError(f"{problem} Save it again as .xlsx, with no password.") from None
    # Midnight comes back as a bare date, which would mean the end of that day.
    timed = {
        at for row in sheet.iter_rows() for at, cell in enumerate(row) if type(cell) is datetime
    }
    mark = options.mark() or "."
    for row in sheet.iter_rows(preserve_errors=True):
        cells: Sequence[str] = [_text(cell, mark, at in timed) for at, cell in enumerate(row)]
        if one_line_rows:
            cells = [cell.replace("\r", " ").replace("\n", " ") for cell in cells]
        out.write(join_cells([cells]).encode())


def _choose_sheet(workbook: CalamineWorkbook, name: str | None) -> CalamineSheet:
    names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and (sheet.name == name if name else sheet.visible == SheetVisibleEnum.Visible)
    ]
    if name and not names:
        raise FileError(f"No sheet is named {quoted(name)}. Try {listed(workbook.sheet_names)}.")
    loaded = (workbook.get_sheet_by_name(found, load_merged_cells=False) for found in names)
    sheets = [sheet for sheet in loaded if sheet.start]
    tables = [sheet for sheet in sheets if not _is_note(sheet)] or sheets

    if not tables:
        raise FileError("The sheet is empty.")
    if len(tables) > 1:
        found = listed([sheet.name for sheet in tables])
        raise FileError(f"The workbook has the sheets {found}. Choose one with the option sheet.")
    return tables[0]


def _is_note(sheet: CalamineSheet) -> bool:
    """Whether the sheet is only a few lines of prose."""
    if sheet.width > 1 or sheet.height > LONGEST_NOTE:
        return False
    return 2 * sum(" " in str(cell).strip() for (cell,) in sheet.to_python()) >= sheet.height


def _text(cell: object, mark: str, timed: bool) -> str:
    if isinstance(cell, str):
        return cell if cell[:1] not in "=+-@" or SIGNED_DIGITS.fullmatch(cell) else guard(cell)
    if isinstance(cell, int | float):
        text = format_cell(cell) if abs(cell) < EXACT_BELOW else f"{cell:.14E}"
        return text.replace(".", mark)
    if timed and type(cell) is date:
        return str(datetime.combine(cell, time()))
    return str(getattr(cell, "value", cell))  # An error, such as #N/A, has a value.
