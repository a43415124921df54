from datetime import datetime

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from highdraw.clock import to_text
from highdraw.files import Column, format_rows
from tests.files.reading import read, read_cells, refusal

NUMBERS = {
    1: ["1", "1.0", "1,0", "TRUE", "yes", "WAHR", "+1", "1."],
    0.125: ["0.125", "0,125", ".125", "1.25e-1", "1,25E-01"],
    1234.5: ["1,234.50", "1.234,50", "1 234,5", "1\u202f234,5", "1'234.5", "$1,234.50", "1234,5 €"],
    1234.567: ["1234.567", "1234,567", "1,234.567", "1.234567E+3", "EUR 1.234,567"],
    1234567: ["1,234,567", "1.234.567", "12,34,567"],
    -12.5: ["-12.5", "\u221212,5", "(12.50)", "-$12.50", "$-12.50"],
    1234: ["1.234e3", "1 234"],
}


@pytest.mark.parametrize(("value", "cell"), [(v, c) for v in NUMBERS for c in NUMBERS[v]])
def test_numbers(value, cell):
    assert read_cells("number", cell) == [value]


@pytest.mark.parametrize(
    "cell",
    ["NaN", "inf", "1e999", "5%", "1_000", "1,23,4", "1.2.3", "1 2", "1\n2", "--1", "5k", "."],
)
def test_what_is_no_number(cell):
    assert "Line 3: " in refusal(read_cells, "number", "1", cell)


@pytest.mark.parametrize(
    "cells", [["1,234"], ["1.234"], ["12.5", "1,234"], ["12,5", "1.234"], ["1.5", "1,5", "1.234"]]
)
def test_a_mark_before_three_digits_needs_the_option(cells):
    assert "option decimal" in refusal(read_cells, "number", *cells)


def test_the_decimal_option_settles_and_binds():
    assert read_cells("number", "1,234", "1.234", decimal=".") == [1234, 1.234]
    assert read_cells("number", "1,234", "1.234", decimal="comma") == [1.234, 1234]
    assert "decimal set to ','" in refusal(read_cells, "number", "12.5", decimal=",")


def test_three_decimals_are_plain_among_other_decimal_points():
    assert read_cells("number", "1.234", "12.5") == [1.234, 12.5]
    late_comma = ["1.234", "12.5", *["1"] * 5000, "2,5"]
    assert "Line 5004: '2,5'" in refusal(read_cells, "number", *late_comma)


def test_currencies_do_not_mix():
    assert "Line 3: '£5' under 'x' is not in $" in refusal(read_cells, "number", "$5", "£5")


def test_counts_and_flags():
    assert read_cells("count", "12", "3.0", "1,000,000") == [12, 3, 1_000_000]
    assert read_cells("flag", "1,0", "false", "No") == [True, False, False]
    for cell in ("-1", "1.5", "$3"):
        assert "is not a count" in refusal(read_cells, "count", cell)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('x,y\n"2,000",--', (2000, None)),
        ("x;y\n2.000;1.200", (2000, 1200)),
        ('x,y\n20000,"1,200"', (20000, 1200)),
        ('x,y\n"2,000",2.500', (2000, 2.5)),
        ("x;y\n2.000;2,500", (2000, 2.5)),
        ("x,y\n500.000,1\n1000.000,1", (500, 1)),
        ("x,y\n20000,2.500", None),
        ("x;y\n20000;2,500", None),
        ("x,y\n2.000,2.5", None),
    ],
)
def test_counts_show_each_other_what_a_mark_means(rows, expected):
    columns = [Column("x", "count"), Column("y", "credit")]
    if expected:
        assert read(rows, columns)[0][1:] == expected
    else:
        assert "option decimal" in refusal(read, rows, columns)


def microseconds(text):
    return round(datetime.fromisoformat(text).timestamp() * 1e6)


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-25T13:30:00Z",
        "2026-03-25t13:30:00z",
        "2026-03-25 19:00:00.000+05:30",
        "2026-03-25 08:30:00 -0500",
        "2026-03-25 13:30:00 UTC",
        "2026-03-25 14:30",
        "2026/3/25 14:30:00 CET",
        "25.03.2026, 14:30",
        "3/25/26 2:30 PM",
        "March 25th, 2026 at 2:30 p.m.",
        "Wed, 25 Mar 2026 13:30:00 GMT",
        "Wed Mar 25 2026 14:30:00 GMT+0100 (Central European Standard Time)",
        "25-Mar-26 14:30",
        "2026年3月25日 14:30",
        "20260325T143000",
        "1774445400",
        "1774445400000",
    ],
)
def test_times(cell):
    moment = (microseconds("2026-03-25T13:30Z"), False)
    assert read_cells("time", cell, timezone="Europe/Berlin") == [moment]


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ("2026-03-04", {}, "2026-03-04T23:59:59.999999Z"),
        ("20260329", {"timezone": "Europe/Berlin"}, "2026-03-29T23:59:59.999999+02:00"),
        ("2026-04-04", {"timezone": "America/Santiago"}, "2026-04-04T23:59:59.999999-04:00"),
        ("2026-09-05", {"timezone": "America/Santiago"}, "2026-09-05T23:59:59.999999-04:00"),
        ("03/04/2026", {"day_first": True}, "2026-04-03T23:59:59.999999Z"),
        ("03/04/26", {"day_first": False}, "2026-03-04T23:59:59.999999Z"),
        ("04/04/2026", {}, "2026-04-04T23:59:59.999999Z"),
        ("1 Sept 2026", {}, "2026-09-01T23:59:59.999999Z"),
    ],
)
def test_a_bare_date_is_the_end_of_its_day(cell, options, expected):
    in_utc = microseconds(f"{expected[:26]}Z")
    assert read_cells("time", cell, **options) == [(microseconds(expected), in_utc)]


def test_times_on_the_days_that_the_clocks_change():
    cells = ["2026-03-29 01:59", "2026-03-29 03:00", "2026-10-25 02:30 CET", "2026-10-25 12:05 am"]
    utc = ["2026-03-29T00:59Z", "2026-03-29T01:00Z", "2026-10-25T01:30Z", "2026-10-24T22:05Z"]
    found = read_cells("time", *cells, timezone="Europe/Berlin")
    assert [time for time, _ in found] == list(map(microseconds, utc))


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("03/04/2026", {}, "could be 4 March 2026 or 3 April 2026. Set the option day_first"),
        ("25/03/26", {}, "day_first"),
        ("25/03/2026", {"day_first": False}, "day_first set to false"),
        ("2026-03-25T14:30:00", {}, "option timezone"),
        ("2026-03-29 02:30", {"timezone": "Europe/Berlin"}, "never happened"),
        ("2026-10-25 02:30", {"timezone": "Europe/Berlin"}, "Add +0200 to this time"),
        ("2026-03-25 14:30 EST", {"timezone": "Europe/Berlin"}, "which was on CET"),
        ("2026-03-25+01:00", {"timezone": "UTC"}, "is not a date"),
        ("0001-01-01T00:00:00Z", {}, "1970"),
        ("46106", {}, "Format the column as dates"),
        *((cell, {}, "is not a date") for cell in ["2026-02-30", "March 2026", "14:30", "2026-03"]),
    ],
)
def test_doubtful_times(cell, options, message):
    assert message in refusal(read_cells, "time", cell, **options)


def test_written_text_is_never_a_formula():
    row = ["=1+1", "+a", "-1", "@b", "\t=1", "'=1", "it's", -1.5, 1.234, 2.0, None, True]
    assert format_rows([row]) == "'=1+1,'+a,'-1,'@b,'\t=1',''=1,it's,-1.5,1.2340,2,,TRUE\r\n"


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.text("'\"=+-@ \t\r\n,;.0a春", min_size=1),
    st.text("'=-.0123E+", min_size=1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.integers(0, 2 * 10**15),
    st.sampled_from(",;\t"),
)
@example("Total", "1.23E+15", -1.234, 0, ",")
@example('="a"', "1001.0", 1e-7, 1, ";")
def test_what_is_written_reads_back_the_same(arm, event, value, at, separator):
    columns = [Column("arm"), Column("id", "id"), Column("value", "number"), Column("at", "time")]
    rows = [["arm", "id", "value", "at"], [arm, event, value, to_text(at)]]
    assert read(format_rows(rows, separator), columns) == [(2, arm, event, value, (at, False))]
