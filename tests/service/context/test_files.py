"""Context in observations and in lists of recipients."""

import csv

import pytest

from tests.support.api import ok
from tests.support.audiences import (
    FAVOURITES,
    FEATURES,
    REWARDS,
    favourites_served,
    leaders,
    segments,
    teach,
)
from tests.support.commands import assert_adds_up, run_beside
from tests.support.dashboard import key_for
from tests.support.traffic import change
from tests.support.uploads import OBSERVATIONS, lines, tally, upload

ROWS = [("a", "phone", 500), ("b", "phone", 100), ("a", "desktop", 100), ("b", "desktop", 500)]
REPORT = lines(
    "Date,Ad,Device,Impressions,Clicks",
    *(f"2026-06-01,{arm},{device.title()},1000,{clicks}" for arm, device, clicks in ROWS),
)


def observe(api, rows):
    return tally(ok(api.post(OBSERVATIONS, json={"observations": rows})))


@pytest.mark.both_databases
def test_a_report_split_by_device_is_a_warm_start_and_counts_once(worker, api):
    api.create(features=FEATURES)
    assert tally(upload(api, REPORT, OBSERVATIONS, dry_run=True)) == (4, 0, {})
    assert tally(upload(api, REPORT, OBSERVATIONS)) == (4, 0, {})
    assert (favourites_served(api), leaders(api)) == (FAVOURITES, FAVOURITES)
    change(api, features={"city": "category"} | FEATURES)
    assert tally(upload(api, REPORT, OBSERVATIONS)) == (0, 4, {})
    restated = REPORT.replace("a,Phone,1000,500", "a,Phone,1000,10")
    assert tally(upload(api, restated, OBSERVATIONS)) == (0, 3, {"conflict": 1})
    assert tally(upload(api, restated, OBSERVATIONS, replace=True)) == (1, 3, {})
    assert (leaders(api)["phone"], api.total("impressions")) == ("b", 4000 + len(FAVOURITES))
    assert_adds_up(worker.settings)


@pytest.mark.parametrize(("first", "then"), [(FEATURES, {}), ({}, FEATURES)])
def test_the_same_file_read_with_other_features_is_not_counted_again(api, first, then):
    api.create(features=first)
    upload(api, REPORT, OBSERVATIONS)
    counted = api.total("impressions")
    change(api, features=then)
    assert upload(api, REPORT, OBSERVATIONS)["counted"] == 0
    assert api.total("impressions") == counted > 0


def test_json_rows_take_a_context_and_a_wrong_one_rejects_its_row(api):
    api.create(features=FEATURES)
    rows = [
        {"arm": arm, "at": "2026-06-01T00:00:00Z", "impressions": 10**6, "successes": clicks * 100}
        | {"context": {"device": device}}
        for arm, device, clicks in ROWS
    ]
    assert observe(api, rows) == (4, 0, {})
    wrong = rows[0] | {"context": {"age": "old"}}
    assert observe(api, [*rows, wrong]) == (0, 4, {"invalid_request": 1})
    means = [arm["mean"] for arm in segments(api)["phone"]["arms"]]
    assert means == pytest.approx([0.05, 0.01], rel=0.1)


@pytest.mark.parametrize("kind", ["gaussian", "revenue"])
def test_single_visits_take_a_context_in_a_long_body(api, kind):
    api.create(features=FEATURES, reward=REWARDS[kind])
    rows = [
        {"id": i, "arm": arm, "value": i % 3 * worth, "context": {"device": device}}
        for i, (arm, device, worth) in enumerate(ROWS * 300)
    ]
    assert observe(api, rows) == (1200, 0, {})
    means = [arm["mean"] for arm in segments(api)["desktop"]["arms"]]
    assert means == pytest.approx([100, 500], rel=0.15)


def test_assign_with_a_serve_key_reads_features_and_leaves_out_placeholders(start_server, tmp_path):
    server, file = start_server(), tmp_path / "list.csv"
    server.api.create(features=FEATURES, sticky=True, seed=1)
    teach(server.api)
    devices = [*FAVOURITES] * 10
    rows = [f"r{i}@example.com,{device},{i or ''}" for i, device in enumerate(devices)]
    file.write_text(lines("E-mail,Device,Age", *rows, "undefined,phone,"))
    server.environment["HIGHDRAW_KEY"] = key_for(server.api, "serve")["key"]
    done = run_beside(server, "assign", "ads", file, "--url", server.url)
    assert done.returncode == 1 and "'undefined' is a placeholder" in done.stderr, done.stderr
    arms = [row["arm"] for row in csv.DictReader(done.stdout.splitlines())]
    assert arms == [*(FAVOURITES[device] for device in devices), ""]
