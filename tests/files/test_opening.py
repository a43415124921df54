import gzip
from datetime import date, datetime

import openpyxl
import pytest

from highdraw.files import REWARD_COLUMNS, Options, Table, open_as_csv, open_table
from tests.files.reading import read_cells, refusal, rows


def read_locally(path, **options):
    with open_table(path, REWARD_COLUMNS, Options(**options)) as table:
        return rows(table)


def read_as_sent(path, **options):
    with open_as_csv(path, Options(**options)) as source:
        return rows(Table(source, REWARD_COLUMNS, Options(**options)))


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook(write_only=True)
        for name, content in sheets.items():
            sheet = book.create_sheet(name)
            for row in content:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


@pytest.mark.parametrize("reader", [read_locally, read_as_sent])
@pytest.mark.parametrize("decimal", [None, ","])
def test_a_sheet_keeps_its_values_and_row_numbers(workbook, reader, decimal):
    path = workbook(
        Orders=[
            [],
            [None, "Orders\nof March"],
            [None, "ID", "Value", "At", "Note"],
            [None, 123456789012345, 1.234, datetime.fromisoformat("2026-03-04 10:15"), "a\nb"],
            [],
            [None, "-x", True, datetime.fromisoformat("2026-03-05 00:00")],
        ]
    )
    first, second = read_cells("time", "2026-03-04T10:15Z", "2026-03-05T00:00Z")
    expected = [(4, "123456789012345", 1.234, first), (6, "-x", True, second)]
    assert reader(path, timezone="UTC", decimal=decimal) == expected


def test_a_column_of_dates_stays_dates(workbook):
    path = workbook(Days=[["at"], [date(2026, 3, 4)]])
    assert read_locally(path) == [(2, *read_cells("time", "2026-03-04"))]


@pytest.mark.parametrize(
    ("row", "message"), [([1234567890123456789, 1], "has rounded"), (["a", "#N/A"], "'#N/A'")]
)
def test_damaged_cells_are_refused(workbook, row, message):
    assert message in refusal(read_locally, workbook(Orders=[["id", "value"], row]))


def test_choosing_a_sheet(workbook):
    notes, march, april = [["Exported by the shop"]], [["id"], ["m"]], [["id"], ["a"]]
    assert read_locally(workbook(Notes=notes, Empty=[], March=march)) == [(2, "m")]
    path = workbook(March=march, April=april)
    assert "'March', 'April'. Choose one with the option sheet" in refusal(read_locally, path)
    assert read_locally(path, sheet="April") == [(2, "a")]
    assert "No sheet is named 'May'" in refusal(read_locally, path, sheet="May")


def test_a_workbook_takes_no_encoding(workbook):
    path = workbook(Orders=[["id"], ["Łódź"]])
    assert "Leave out the option encoding" in refusal(read_as_sent, path, encoding="cp1250")


def test_gzipped_broken_and_missing_files(tmp_path):
    packed, broken = tmp_path / "a.csv.gz", tmp_path / "a.xlsx"
    packed.write_bytes(gzip.compress(b"id\n7\n"))
    assert read_as_sent(packed) == [(2, "7")]
    packed.write_bytes(packed.read_bytes()[:-5])
    assert "Cannot read" in refusal(read_locally, packed)
    broken.write_bytes(b"PK\x03\x04 and no more")
    assert "cannot be opened" in refusal(read_locally, broken)
    assert "No such file" in refusal(read_locally, tmp_path / "absent.csv")
