import errno
import gzip
import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import SpooledTemporaryFile

import httpx
import pytest

from tests.support.api import eventually, ok, refused
from tests.support.commands import assert_adds_up, execute, settings_of
from tests.support.processes import SLOW_DISK, running_first
from tests.support.uploads import lines, send, tally, tokens, upload

REVENUE = {"kind": "revenue", "cap": 5000}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_from_excel_sent_twice_counts_once(api, pack):
    api.create()
    a, b = tokens(api, 2)
    text = f"Clicks\r\n Value ;DECISION;Note;\r\nTRUE;{a};café;\r\n;;;\r\n1,0;{b};;\r\n"
    assert tally(upload(api, pack(text.encode("utf-8-sig")))) == (2, 0, {})
    assert tally(upload(api, pack(text.encode("utf-16")))) == (0, 2, {})
    assert api.total("successes") == 2


def test_rejected_rows_are_named_by_their_line_and_the_rest_count(api):
    api.create()
    a, b = tokens(api, 2)
    receipt = upload(api, lines("decision,value", "", f"{a},2", f"{b},1", *["dnone,1"] * 150))
    assert tally(receipt) == (1, 0, {"invalid_request": 1, "unknown_decision": 150})
    assert [problem["row"] for problem in receipt["problems"]] == [3, *range(5, 104)]


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ("x,many,", "not a number"),
        ('x,"1,234",', "decimal"),
        ("x,2e12,", "1e12"),
        (f"x,1,{'i' * 201}", "200 characters"),
    ],
)
def test_a_fault_on_the_last_line_changes_nothing(api, last, words):
    api.create()
    rows = [f"{token},1," for token in tokens(api, 2)] * 1200
    response = send(api, lines("decision,value,id", *rows, last))
    refused(response, 422, "invalid_file", "Line 2402", words)
    assert api.total("successes") == 0


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("arm,value\na,1\n", {}, "observations"),
        ("visitor,at\nann,2026-01-01\n", {}, "option experiment"),
        ("visitor,id\nann,1\n", {"experiment": "ads"}, "'at'"),
        ("visitor,at\nann,2026-01-01\n", {"experiment": "ads"}, "revenue reward needs its amount"),
        ("decision\nTOKEN\n", {}, "revenue reward needs its amount"),
        ("decision,value\nTOKEN,1\n", {"replace": True}, "Corrections need their time"),
        ("decision,value\nTOKEN,1\n", {"timezone": "Mars"}, "IANA"),
        ("", {}, "empty"),
    ],
)
def test_a_file_that_no_row_could_save_is_one_refusal(api, content, options, words):
    api.create(reward=REVENUE)
    content = content.replace("TOKEN", api.select()["decision"])
    refused(send(api, content, **options), 422, "invalid_file", words)


def test_wrong_options_and_types_are_explained(api):
    refused(send(api, "decision\n", experiment="none"), 404, "unknown_experiment")
    refused(send(api, "decision\n", dryrun=True), 422, "invalid_request", "dry_run")
    refused(api.post("/reward/batch", content="decision\n"), 422, "invalid_json", "text/csv")
    refused(send(api, gzip.compress(b"decision\n")[:-5]), 422, "invalid_file", "gzip")
    assert tally(upload(api, "decision\n")) == tally(api.reward_many([])) == (0, 0, {})


def test_an_empty_value_is_a_silence_and_never_a_click_or_a_refund(api, clock):
    api.create(exposure="view")
    [a] = tokens(api, 1)
    assert tally(upload(api, lines("decision,value", f"{a},"))) == (0, 1, {})
    assert (api.total("impressions"), api.total("successes")) == (0, 0)
    api.create("shop", reward=REVENUE)
    b, now = api.select("shop")["decision"], clock.text()
    content = lines("decision,value,id,at,replace", f"{b},,7,{now},", f"{b},,,{now},yes")
    assert tally(upload(api, content)) == (0, 0, {"invalid_request": 2})


def test_the_decision_is_used_where_a_row_also_has_a_visitor(api):
    api.create()
    token = api.select(visitor="ann")["decision"]
    assert tally(upload(api, lines("visitor,decision", f"ann,{token}"))) == (1, 0, {})


def test_todays_bare_date_is_not_in_the_future(api, clock):
    api.create()
    api.select(visitor="ann")
    days = (f"ann,{clock.text(days=ahead)[:10]}" for ahead in (0, 2))
    receipt = upload(api, lines("visitor,at", *days), experiment="ads")
    assert tally(receipt) == (1, 0, {"invalid_request": 1})


def test_options_apply_to_json_too(api, clock):
    api.create(reward=REVENUE)
    api.select(visitor="ann")

    def post(value, **options):
        rewards = [{"visitor": "ann", "id": 1, "value": value, "at": clock.text()}]
        body = gzip.compress(json.dumps({"rewards": rewards}).encode())
        return ok(api.post("/reward/batch", content=body, params={"experiment": "ads", **options}))

    assert "note" not in post(30, dry_run=True)
    assert tally(post(30)) == (1, 0, {})
    assert tally(post(10)) == (0, 0, {"conflict": 1})
    assert "new total" in post(10, replace=True, dry_run=True)["note"]
    assert api.total("revenue") == 30
    assert tally(post(10, replace=True)) == (1, 0, {})
    assert api.total("revenue") == 10


def test_long_json_is_read_in_pieces_with_the_same_result(api):
    api.create()
    rewards = [
        {"decision": token, "id": f'{i} "}},{{\\'} for i, token in enumerate(tokens(api, 2500))
    ]
    wrong = api.post("/reward/batch", json={"rewards": [*rewards, {"value": "1"}]})
    refused(wrong, 422, "invalid_request", "rewards[2500].value")
    text = json.dumps({"rewards": rewards}, indent=1)
    last_line = text.count("\n") + 1
    refused(api.post("/reward/batch", content=f"{text}]"), 422, "invalid_json", f"line {last_line}")
    assert api.total("successes") == 0
    receipt = api.reward_many([*rewards, {"decision": "dnone"}])
    assert (receipt["counted"], receipt["problems"][0]["row"]) == (2500, 2501)


@pytest.mark.both_databases
@pytest.mark.parametrize("reward", [{"kind": "binary"}, REVENUE])
def test_a_dry_run_gives_the_real_receipt_and_changes_nothing(
    worker, api, clock, reward, monkeypatch
):
    api.create(reward=reward, policy="uniform")
    requests = [{"experiment": "ads", "visitor": f"v{i}"} for i in range(300)]
    choices = ok(api.post("/select/batch", json={"requests": requests}))["results"]
    pick, times = random.Random(1).choice, [clock.text(seconds=s) for s in (1, 2, 3)]

    def row():
        i = pick(range(300))
        who = pick([f"{choices[i]['decision']},", f",v{i}"])
        order = pick(["", f"{i}a", f"{i}b"])
        return f"{who},{pick('0112')},{order},{pick(times)},{pick('0001')}"

    header = "decision,visitor,value,id,at,replace"
    upload(api, lines(header, *(row() for _ in range(200))), experiment="ads")
    content = lines(header, *(row() for _ in range(3000)))
    before = api.arms(), api.get("/experiments/ads/decisions").text
    rehearsed = upload(api, content, experiment="ads", dry_run=True)
    assert (api.arms(), api.get("/experiments/ads/decisions").text) == before
    assert rehearsed.pop("note")
    monkeypatch.setattr("highdraw.service.uploads.run.MOST_SLICE", 100)  # which must not matter
    assert rehearsed == upload(api, content, experiment="ads")
    assert min(rehearsed["counted"], rehearsed["duplicate"], rehearsed["by_code"]["conflict"]) > 0
    assert_adds_up(worker.settings)


def test_rows_in_a_scattered_order_keep_their_order_for_each_decision(api):
    api.create(reward={"kind": "gaussian"}, policy="uniform")
    backwards = tokens(api, 6000)[::-1]
    rows = [f"{token},{value}" for value in (2, 1) for token in backwards]
    receipt = upload(api, lines("decision,value", *rows))
    assert tally(receipt) == (6000, 0, {"conflict": 6000})
    assert [problem["row"] for problem in receipt["problems"]] == list(range(6002, 6102))
    assert [arm["mean"] for arm in api.arms().values()] == pytest.approx([2, 2])


def test_thousands_of_empty_lines_are_no_rows(api):
    api.create()
    assert tally(upload(api, lines("decision", *[""] * 5000, *tokens(api, 1)))) == (1, 0, {})


def test_files_past_a_limit_are_refused(api):
    bomb = gzip.compress(b"\n" * (1 << 20)) * 257
    refused(send(api, bomb), 413, "too_large", "256 MiB")
    refused(api.post("/reward/batch", content=bomb), 413, "too_large", "16 MiB")
    refused(send(api, b"decision\n" + b"d\n" * 2_001_000), 413, "too_large", "2,000,000 rows")


def test_a_full_disk_is_a_503(api, monkeypatch):
    def full(self):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(SpooledTemporaryFile, "rollover", full)
    refused(send(api, b"decision\n" + b"d\n" * 600_000), 503, "storage", "No space left")


def test_an_upload_killed_halfway_and_sent_again_counts_once(start_server, tmp_path):
    server = start_server(**running_first(tmp_path, SLOW_DISK))
    server.api.create(reward=REVENUE, policy="uniform")
    orders = enumerate(tokens(server.api, 10_000) * 3)
    content = lines("decision,id,value", *(f"{token},{i},2.5" for i, token in orders))

    def stored():
        return execute(settings_of(server), "SELECT count(*) FROM events")

    (tmp_path / "delay").write_text("0.5")  # or the upload might end before the kill
    with ThreadPoolExecutor() as pool, suppress(httpx.TransportError):
        sending = pool.submit(upload, server.api, content)
        eventually(stored)
        server.kill()
        sending.result()
    kept = stored()
    assert 0 < kept < 30_000
    (tmp_path / "delay").unlink()
    server.start()
    assert tally(upload(server.api, content)) == (30_000 - kept, kept, {})
    assert (server.api.total("purchases"), server.api.total("revenue")) == (10_000, 75_000)
    assert_adds_up(settings_of(server))


def test_a_receipt_warns_of_a_file_with_no_values_or_no_rows(api):
    api.create()
    file = f"decision,Name\n{api.select()['decision']},Ann\n"
    for content, words in ((file, "each row is a click"), ("decision,value\n", "--data-binary")):
        response = api.post(
            "/reward/batch?dry_run=true", content=content, headers={"content-type": "text/csv"}
        )
        assert words in ok(response)["note"]


@pytest.mark.parametrize(
    "cells", [("1", "0"), ("yes", "No"), ("Y", "N"), ("TRUE", ""), ("$12.50", "$0.00"), ("20", "-")]
)
def test_an_outcome_that_would_not_be_read_is_named(api, cells):
    api.create()
    file = lines("decision,Bought", *map(",".join, zip(tokens(api, 2), cells, strict=True)))
    refused(send(api, file), 422, "invalid_file", "Line 3", "'Bought'", "columns=value:-")
    assert api.total("successes") == 0
    assert upload(api, file, where=f"Bought:{cells[0]}")["counted"] == 1
    assert tally(upload(api, file, columns="value:-")) == (1, 1, {})


def test_other_columns_leave_each_row_a_click(api):
    api.create(features={"member": "number"})
    first, second = tokens(api, 2)
    header = "decision,Row,Hour,Member,Total,Clicked,Country,Note"
    file = lines(header, f"{first},0,0,0,12.50,yes,NO,", f"{second},1,13,1,8,yes,SE,")
    assert upload(api, file)["counted"] == 2
