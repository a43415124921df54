import io
import zipfile
from datetime import date

import openpyxl

from tests.support.api import ok, refused
from tests.support.uploads import OBSERVATIONS, counts, send, tally

XLSX = {"content-type": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}


def workbook(*sheets, stray=None):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for name in sheets:
        sheet = book.create_sheet(name)
        sheet.append(["Date", "Ad", "Impressions", "Clicks"])
        sheet.append([date(2026, 5, 4), "a", 1234, 5])
        if stray:
            sheet[stray] = "x"
    book.save(saved)
    return saved.getvalue()


def test_a_workbook_loads_once_its_sheet_is_chosen(api):
    api.create()
    content = workbook("May", "June")
    refused(send(api, content, OBSERVATIONS), 422, "invalid_file", "option sheet")
    sent = api.post(OBSERVATIONS, content=content, headers=XLSX, params={"sheet": "May"})
    assert (tally(ok(sent)), counts(api)["a"]) == ((1, 0, {}), (1234, 5))


def test_a_small_workbook_that_would_fill_the_memory_is_refused(api):
    api.create()
    swollen = io.BytesIO(workbook("May"))
    with zipfile.ZipFile(swollen, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/worksheets/sheet9.xml", bytes(129 << 20))
    strays = [workbook("May", stray=cell) for cell in ("XFD5000", "XFD1000000")]
    for content in (*strays, swollen.getvalue()):
        refused(send(api, content, OBSERVATIONS), 413, "too_large", "CSV UTF-8")
    refused(send(api, b"PK\x03\x04 and no more"), 422, "invalid_file", "cannot be opened")
