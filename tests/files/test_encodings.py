"""Finding a file's encoding, and the option that names it."""

import gzip
import io
import json
import tracemalloc

import pytest
from click.testing import CliRunner

from highdraw.cli import main
from highdraw.files import Column, Options, Table
from tests.files.reading import read, refusal
from tests.support.api import refused
from tests.support.dashboard import ADS, sign_in, text_of
from tests.support.uploads import OBSERVATIONS, send, upload

ARM = [Column("arm")]
REPORT = "id,arm,impressions,clicks\n1,Łódź,10,3\n".encode("cp1250")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_is_found_after_a_million_lines_in_little_memory(encoding):
    source = io.BytesIO(("arm\n" + "an ordinary name\n" * 10**6 + "José\n").encode(encoding))
    Table(source, ARM)  # chardet loads its models once
    tracemalloc.start()
    try:
        table = Table(source, ARM)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [chunk["arm"][-1] for chunk in table][-1] == "José"
    assert peak < len(source.getvalue()) / 10


@pytest.mark.parametrize(
    ("name", "text"),
    [("windows-1250", "Łódź"), ("KOI8-R", "Жук"), ("Shift JIS", "表示"), ("utf-32", "春")],
)
def test_the_option_names_any_other_encoding(name, text):
    assert read(f"arm\n{text}\n".encode(name), ARM, encoding=name) == [(2, text)]


@pytest.mark.parametrize("name", ["utf-8", "utf-16-le"])
def test_a_byte_order_mark_is_no_part_of_the_text(name):
    assert read('\ufeff"arm"\na\n'.encode(name), ARM, encoding=name) == [(2, "a")]


def test_a_letter_that_holds_the_byte_of_a_line_end_is_no_row():
    content = ("arm\n" + "\u610a" * 50).encode("utf-32")
    assert len(read(content, ARM, max_rows=1, encoding="utf-32")) == 1


@pytest.mark.parametrize("name", ["klingon", "hex", "undefined", "unicode_escape", "utf7", "a\0"])
def test_a_wrong_name_is_explained(name):
    assert f"The option encoding cannot be {name!r}. Give" in refusal(Options, encoding=name)


@pytest.mark.parametrize(("name", "line"), [("utf-8", 9002), ("ascii", 9002), ("utf-16", 1)])
def test_text_in_another_encoding_than_the_one_named_is_refused(name, line):
    content = b"arm\n" + b"abc\n" * 9000 + b"\xe9ab\n"
    assert f"Line {line}: this is not {name} text" in refusal(read, content, ARM, encoding=name)


def test_the_api_takes_the_option(api):
    api.create(arms=["Łódź"])
    receipt = upload(api, REPORT, OBSERVATIONS)
    assert (receipt["counted"], "the option encoding" in receipt["note"]) == (0, True)
    assert upload(api, REPORT, OBSERVATIONS, encoding="cp1250")["counted"] == 1
    refused(send(api, REPORT, OBSERVATIONS, encoding="x"), 422, "invalid_file", "option encoding")


@pytest.mark.parametrize(("name", "text"), [("cp1251", "Москва"), ("shift_jis", "表示")])
def test_letters_that_may_be_garbled_are_never_stored(api, name, text):
    api.create(features={"city": "category"})
    for row in (f"{text},a,10,3,Rome", f"1,a,10,3,{text}"):
        file = f"id,arm,impressions,clicks,city\n{row}\n".encode(name)
        refused(send(api, file, OBSERVATIONS), 422, "invalid_file", "Line 2", "option encoding")
        assert upload(api, file, OBSERVATIONS, encoding=name)["counted"] == 1
    file = f"decision,id\n{api.select()['decision']},{text}\n".encode(name)
    refused(send(api, file), 422, "invalid_file", "option encoding")
    file = f"{text},arm,impressions,clicks\n2,a,10,3\n".encode(name)
    refused(send(api, file, OBSERVATIONS, columns=f"id:{text}"), 422, "invalid_file", "encoding")


def test_windows_1252_needs_no_option_where_names_are_only_matched(api):
    api.create(arms=["Café"])
    file = "id,arm,impressions,clicks,Région\n1,Café,10,3,Liège\n".encode("cp1252")
    receipt = upload(api, file, OBSERVATIONS)
    assert (receipt["counted"], "note" in receipt) == (1, False)


def test_the_dashboard_takes_the_option(worker, api):
    api.create(arms=["Łódź"])
    person = sign_in(worker)
    assert 'name="encoding"' in person.get(f"{ADS}/files").text

    def check(encoding):
        form = {"kind": "observations", "encoding": encoding}
        return person.post(f"{ADS}/files", data=form, files={"file": ("a.csv", REPORT)})

    assert "Would count 1" in text_of(check("cp1250"))
    assert "“Encoding” cannot be 'x'" in text_of(check("x"), 422)


def test_the_commands_take_the_option(start_server, tmp_path):
    server, file = start_server(), tmp_path / "file"
    server.api.create(arms=["Łódź"], sticky=True)

    def run(content, *arguments, encoding="cp1250", status=0):
        file.write_bytes(content)
        arguments = [*arguments, str(file), "--encoding", encoding, "--url", server.url]
        result = CliRunner().invoke(main, arguments, env={"HIGHDRAW_ADMIN_KEY": server.key})
        assert result.exit_code == status, result.output
        return result

    run(gzip.compress(REPORT), "upload", "--observations", "--experiment=ads")
    assert server.api.total("successes") == 3
    assigned = run("visitor\nśliwa\n".encode("cp1250"), "assign", "ads").stdout_bytes
    decision = server.api.select(visitor="śliwa")["decision"]
    assert f"śliwa,Łódź,{decision}" in assigned.decode("cp1250")
    table = "Łódź,Płock\n1,0\n0,1\n".encode("cp1250")
    scores = json.loads(run(table, "replay", "--policies=ucb", "--json").stdout)
    assert "Płock" in str(scores)
    for unnamed in ("visitor\nśliwa\n", "visitor,name\nann,Michał\n"):
        result = run(unnamed.encode("cp1250"), "assign", "ads", encoding="", status=1)
        assert ("option encoding" in result.stderr, result.stdout) == (True, "")
    assert "option encoding" in run(table, "replay", "--policies=ucb", encoding="").stderr
    for command in (["upload"], ["assign", "ads"], ["replay"]):
        assert "encoding cannot be 'x'" in run(table, *command, encoding="x", status=1).stderr
