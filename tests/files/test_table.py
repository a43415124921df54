import doctest
import io
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import highdraw.files
from highdraw.files import OBSERVATION_COLUMNS, REWARD_COLUMNS, Column, FileError, Options, Table
from tests.files.reading import read, read_cells, refusal

CLEAN = "visitor,value\nJosé,1.5\nann,0\n"
SAME_AS_CLEAN = {
    "semicolons": "visitor;value\nJosé;1,5\nann;0\n",
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "declared separator": "sep=;\nvisitor;value\nJosé;1,5\nann;0\n",
    "title": "Orders, all shops\nExperiment,ads\n\n" + CLEAN,
    "empty rows and columns": "visitor,value,,\n,,,\nJosé,1.5,,\n\n  \nann,0,,\n,,,\n",
    "headings": CLEAN.replace("visitor,value", " VISITOR ,Value "),
    "padded and quoted": '"visitor", "value"\n "José" , " 1.5"\n  ann  ,0 \n',
    "index": ",visitor,value\n0,José,1.5\n1,ann,0\n",
    "other columns": 'note,value,note,visitor\n"a,\nb",1.5,,José\n5" disk,FALSE,x,ann\n',
    "short rows": "visitor,value,note\nJosé,1.5\nann,0,x\n",
    "totals": CLEAN + "Total,1.5\nGrand total:,1.5\n",
    "footer": CLEAN + "\nMade by the shop,\n© 2026",
    "joined files": "visitor,value\nJosé,1.5\nvisitor,value\nann,0\n",
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def test_the_example_in_the_package_runs():
    assert doctest.testmod(highdraw.files) == (0, 4)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_ordinary_forms_read_as_the_clean_file(form, encoding):
    found = read(SAME_AS_CLEAN[form].encode(encoding), REWARD_COLUMNS)
    assert [row[1:] for row in found] == [("José", 1.5), ("ann", 0)]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("rows_before", [0, 16_381, 40_000])  # 16,381 splits a letter over blocks.
@pytest.mark.parametrize("name", ["abcdefgë", "€5", "Søren"])
def test_a_lone_accent_is_read_wherever_it_comes(name, rows_before, encoding):
    content = "arm\n" + "abc\n" * rows_before + name
    assert read(content.encode(encoding), [Column("arm")])[-1] == (rows_before + 2, name)


def test_lines_are_the_files_own():
    content = 'sep=,\nTitle\n\nvisitor,note\nann,"two\nlines"\n\nbob,\n'
    assert read(content, REWARD_COLUMNS) == [(5, "ann"), (8, "bob")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "The file is empty"),
        (b"PK\x03\x04\x14\x00\x00\x00", "not a text file"),
        ("who,what\nann,1\n", "Line 1: no column is headed 'decision' or"),
        ("visitor,value,Value\nann,1,2\n", "Line 1: 'value', 'Value' could each be value"),
        ("visitor,value\nann,1\nbob,1,5\n", "Line 3: '5' lies beyond the header's 2"),
        ("visitor,value,\nann,1,5\n", "Line 2: '5' lies beyond"),
        ('visitor,note\nann,"oops\nbob,x\n', "Line 2: a quote"),
        ('visitor,note\nann,"oops\nbob,"x"\n', "Line 2: a quote"),
        ("visitor,value,id\nann,12.5,1\nbob,1", "Line 3: the file ends after 2 of this row's 3"),
        ("ann,1\nvisitor,value\nzoe,2\n", "Line 1: this looks like data"),
        ("visitor,id\nann,1.23E+15\n", "Line 2: '1.23E+15' under 'id' is a long number"),
        ("visitor;id\nann;1,23457E+17\n", "formatted as text"),
        ("visitor\n" + "a\n" * 40_000 + "b\0\n", "Line 40002: 'b\\x00'"),
        ("visitor\né\n".encode() + b"a\n" * 40_000 + b"\xe9\n", "Line 40003: this is not utf-8"),
        ("visitor\na\n" + "b," * 600_000, "Line 3: the row is longer"),
        ("visitor\na\n" + '"b\n",' * 300_000, "Line 3: the row is longer"),
        ("visitor" + ",x" * 20_000, "Line 1: there are over 16,384 columns"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_faults_are_named_with_their_line(content, message):
    assert message in refusal(read, content, REWARD_COLUMNS)


def test_ids_survive_what_tools_do_to_them():
    cells = ["1001.0", "007", "12e34", '=""007""', "1.05"]
    assert read_cells("id", *cells) == ["1001", "007", "12e34", "007", "1.05"]


def test_columns_point_to_the_files_headings():
    content = "E-mail;ID;Order;Total, net\nann;7;1001;5\n"
    found = read(content, REWARD_COLUMNS, columns="visitor:email, id:Order,value:Total, net")
    assert found == [(2, "ann", "1001", 5)]
    assert read("id\n7\n", REWARD_COLUMNS, columns="visitor:id") == [(2, "7")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "visitor:Mail"}, "no column is headed 'Mail'; the headings are 'visitor'"),
        ({"columns": "caller:visitor"}, "names 'caller'"),
        ({"columns": "visitor"}, "visitor:E-mail"),
        ({"columns": "id:a,id:b"}, "each column once"),
        ({"timezone": "Berlin"}, "IANA"),
        ({"timezone": "Europe"}, "IANA"),
        ({"timezone": "../x"}, "IANA"),
        ({"decimal": ";"}, "option decimal"),
        ({"where": "click"}, "event:click"),
        ({"where": "event:click"}, "one column headed 'event'"),
        ({"at": "soon"}, "The option at, 'soon', is not a date"),
    ],
)
def test_bad_options_are_explained(options, message):
    assert message in refusal(read, CLEAN, REWARD_COLUMNS, **options)


def test_synonyms_serve_only_when_there_is_no_doubt():
    assert read("Ad,Impr.,Clicks\nTotal,9,2\n", OBSERVATION_COLUMNS) == [(2, "Total", 9, 2)]
    assert read("arm,ad,successes,clicks\na,b,1,2\n", OBSERVATION_COLUMNS) == [(2, "a", 1)]
    message = refusal(read, "ad,clicks,conversions\na,2,1\n", OBSERVATION_COLUMNS)
    assert "columns=successes:HEADING" in message


def test_a_lone_cell_after_a_gap_is_a_row_if_it_may_be_an_id():
    assert read("visitor,note\nann,x\n\nbob,\n", REWARD_COLUMNS) == [(2, "ann"), (4, "bob")]
    assert read("visitor\nann\n\nBob Lee\n", REWARD_COLUMNS) == [(2, "ann"), (4, "Bob Lee")]


def test_a_footer_is_known_at_the_start_of_a_chunk():
    content = "visitor,value\n" + "a,1\n" * 1999 + ",\nThe end,\n"
    assert len(read(content, REWARD_COLUMNS)) == 1999


def test_where_takes_any_value_of_one_heading_and_all_headings():
    content = "id,Event Type,Shop\n1,Click,x\n2,open,x\n3,tap,x\n4,click,y\n"
    found = read(content, REWARD_COLUMNS, where="event_type:click,event_type:TAP, shop: x")
    assert found == [(2, "1"), (4, "3")]


def test_a_guess_can_be_turned_off_and_gives_way_to_one_that_fits():
    content = "ID,Ad,Day,Date\n7,a,Monday,1970-01-01\n"
    end = 86_400 * 10**6 - 1
    assert read(content, OBSERVATION_COLUMNS, columns="id:-") == [(2, "a", (end, end))]


def test_a_caller_can_see_and_demand_columns():
    table = Table(io.BytesIO(b"Amount\n1\n"), REWARD_COLUMNS, Options(columns="value:amount"))
    assert table.found == {"value": "Amount"}
    assert [chunk["id"] for chunk in table] == [[None]]
    assert "'decision' or 'visitor'" in refusal(table.require, "decision", "visitor")


@pytest.mark.parametrize(
    "content",
    [
        "A;B;C\n1,0;0,0;1,0\n0,0;0,0;1,0\n",
        "Clicks, by user\n\n,A,B,C\n0,TRUE,FALSE,TRUE\n1,0,0,1.0\n",
        "Unnamed: 0\tA\tB\tC\n0\t1\t0\t1\n1\t0\t0\t1\n",
        "User ID,A,B,C\nu7,1,0,1\nu8,0,0,1\n",
        ",A,B,C\n0,1,0,1\n1,0,0,1\nSum,1,0,2\n",
        "0,1,2\n1,0,1\n0,0,1\n",
    ],
)
def test_every_column_can_be_read_as_one_kind(content):
    assert [row[1:] for row in read(content, "flag")] == [(1, 0, 1), (0, 0, 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,0\n0,1\n", "Line 1: the file starts with values"),
        (",B,C\n1,0,0\n0,1,0\n0,0,1\n", "Line 1: column 1 has values but no heading"),
        ("A,A\n0,1\n", "Line 1: 2 columns are headed 'A'"),
        ("A,B\nx,y\n0,1\n", "Line 2: 'x' under 'A'"),
        ("A,B\n1,1\n1,0\n2,1\n", "Line 4: '2' under 'A' is not 0, 1"),
    ],
)
def test_faults_in_a_table_of_flags(content, message):
    assert message in refusal(read, content, "flag")


def test_added_cells_leave_the_others_untouched():
    content = 'List\nvisitor; Phone;Note;\nann; +49 1;"a;\nb" ;\n\nbob;=A1\n'
    table = Table(io.BytesIO(content.encode()), REWARD_COLUMNS)
    (chunk,) = table
    assert table.extended_header(["arm"]) + table.extended_rows(chunk, [["=1+1"], ["x;y"]]) == (
        'visitor; Phone;Note;arm\r\nann; +49 1;"a;\nb" ;\'=1+1\r\nbob;=A1;;"x;y"\r\n'
    )


@pytest.mark.parametrize("flood", ["a\n" * 11, "\n" * 5000])
def test_the_row_limit(flood):
    assert len(read("visitor\n" + "a\n\n" * 10, REWARD_COLUMNS, max_rows=10)) == 10
    with pytest.raises(FileError, match="more than 10 rows") as caught:
        read("visitor\n" + flood, REWARD_COLUMNS, max_rows=10)
    assert caught.value.too_large


def test_memory_does_not_grow_with_the_file():
    def peak(count):
        source = io.BytesIO(b"id,value\n" + b"".join(b"e%d,%d\n" % (n, n) for n in range(count)))
        tracemalloc.start()
        try:
            assert sum(map(len, Table(source, REWARD_COLUMNS))) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(100_000) < 1.5 * peak(10_000)


PIECES = [*",;\t\"\n\r -.:/='0159é\0", "2026", "03", "Total", "sep=", "E+400", "Z", "pm", "€", "²"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.sampled_from(["", "value\n", "at\n", "id,replace\n"]),
    st.lists(st.sampled_from(PIECES)).map("".join),
    st.sampled_from([REWARD_COLUMNS, "count"]),
)
def test_any_text_is_read_or_refused_with_a_message(header, body, columns):
    try:
        lines = [row[0] for row in read(header + body, columns, timezone="Europe/Berlin")]
    except FileError as error:
        assert str(error).endswith(".")
    else:
        assert lines == sorted(set(lines))
