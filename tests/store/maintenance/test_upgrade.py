"""Data that a release wrote open whole in this version. scripts/record_release.py records them."""

import csv
import gzip
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from highdraw.clock import SECOND, system_clock
from highdraw.settings import Settings
from tests.support.api import ok, refused
from tests.support.commands import assert_adds_up, execute
from tests.support.uploads import CSV, tally

RELEASES = Path(__file__).parents[1] / "releases"
COUNTS = {"name", "state", "impressions", "successes", "observations", "purchases", "revenue"}

pytestmark = pytest.mark.both_databases


@pytest.fixture(params=sorted(folder.name for folder in RELEASES.glob("[0-9]*")))
def release(request, database, database_url, tmp_path, clock):
    """Restores the release's database, turns the clock back to then, and gives its record."""
    sql, record = (
        gzip.decompress((RELEASES / request.param / f"{database}.{part}.gz").read_bytes()).decode()
        for part in ("sql", "json")
    )
    if database_url:
        with psycopg.connect(database_url) as connection:
            connection.execute(sql)
    else:
        (tmp_path / "data").mkdir()
        with closing(sqlite3.connect(tmp_path / "data/highdraw.db")) as connection:
            connection.executescript(sql)
    record = json.loads(record)
    clock.offset = record["recorded_at"] + SECOND - system_clock()
    return record


@pytest.fixture
def worker(release, start_worker):
    worker = start_worker()
    yield worker
    assert_adds_up(worker.settings)


def assert_holds(found, then, place=""):
    """Later versions may add fields, and add floats up in another order."""
    if isinstance(then, dict):
        # The size of a purchase is an estimate, which a later version may make in a better way.
        estimates = {"mean", "sd"} if "revenue" in then else set()
        for field, value in then.items():
            assert field in found, f"{place}.{field}"
            if field not in estimates:
                assert_holds(found[field], value, f"{place}.{field}")
    elif isinstance(then, list):
        assert len(found) == len(then), place
        for index, pair in enumerate(zip(found, then, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert found == (pytest.approx(then, rel=1e-12) if isinstance(then, float) else then), place


def assert_unchanged(api, release):
    for path, answer in release["answers"].items():
        assert_holds(ok(api.get(path)), answer, path)
    for name, rows in release["exports"].items():
        export = io.StringIO(api.get(f"/experiments/{name}/decisions").text)
        assert_holds(list(csv.DictReader(export)), rows, f"the export of {name}")


def test_the_data_open_whole_and_again_after_a_restart(worker, api, release):
    assert_unchanged(api, release)
    worker.restart()
    assert_unchanged(api, release)


def test_reports_have_the_same_counts(api, release):
    for name, report in release["reports"].items():
        arms = [{field: arm[field] for field in COUNTS & arm.keys()} for arm in report["arms"]]
        counts = {field: report[field] for field in ("impressions", "unrecorded")}
        assert_holds(api.report(name), counts | {"arms": arms}, name)


def test_tokens_still_earn_rewards_in_their_own_periods(api, release):
    for name, late in release["late_rewards"].items():
        assert api.reward_many(late["rewards"])["counted"] == late["receipt"]["counted"] > 0
        assert_holds(ok(api.get(f"/experiments/{name}/history")), late["history"], name)


def test_tokens_still_confirm_views_and_lead_to_their_links(api, release):
    unseen = next(row for row in release["exports"]["views"] if row["seen"] == "0")
    seen = api.total("impressions", "views")
    ok(api.post("/impression", json={"decision": unseen["decision"]}))
    assert api.total("impressions", "views") == seen + 1
    shown = next(row for row in release["exports"]["clicks"] if row["arm"] == "plain")
    assert api.get(f"/click/{shown['decision']}").headers["location"] == "https://example.com/plain"


def test_tokens_that_were_deleted_or_pruned_stay_so(api, release):
    for token in release["gone"]:
        refused(api.try_reward(decision=token, value=1), 404, "unknown_decision")


def test_sticky_visitors_keep_their_arms(api, release, clock):
    for visitor, choice in release["visitors"].items():
        assert_holds(api.select("orders", visitor=visitor), choice, visitor)
    clock.skip(days=8)
    for visitor, choice in release["visitors"].items():
        again = api.select("orders", visitor=visitor)
        assert again["arm"] == choice["arm"]
        assert again["decision"] not in (None, choice["decision"])


def test_arms_keep_their_states_and_schedules(api, clock):
    def served():
        slate = ok(api.post("/select/slate", json={"experiment": "clicks", "slots": 6}))
        return {choice["arm"] for choice in slate["choices"]}

    always = set(api.arms("clicks")) - {"paused", "retired", "coming", "over"}
    assert served() == always
    clock.skip(days=2)
    assert served() == always | {"coming"}


def test_keys_keep_their_roles_or_stay_revoked(worker, release):
    def statuses(key):
        client = worker.client(key)
        select = client.post("/select", json={"experiment": "clicks"})
        edit = client.patch("/experiments/clicks", json={"explore": 0.1})
        answers = select, client.get("/experiments"), edit, client.get("/keys")
        return [answer.status_code for answer in answers]

    assert {role: statuses(key) for role, key in release["keys"].items()} == {
        "serve": [200, 403, 403, 403],
        "read": [403, 200, 403, 403],
        "edit": [403, 200, 200, 403],
        "admin": [200, 200, 200, 200],
    }
    assert statuses(release["revoked_key"]) == [401] * 4
    page = "/dashboard/experiments/clicks"
    assert worker.client(None, {"cookie": release["cookie"]}).get(page).status_code == 200
    assert worker.client().get(page).status_code != 200


def test_streams_go_on_with_the_draws_that_the_release_made_next(api, release):
    for name, arms in release["next_draws"].items():
        for turn, arm in enumerate(arms):
            choice = api.select(name)
            assert choice["arm"] == arm, (name, turn)
            if arm in "ab" and turn % 3 == 0:
                api.reward(choice)


def test_files_sent_again_count_nothing(api, release):
    for file in release["files"]:
        receipt = ok(api.post(file["path"], content=file["text"], headers=CSV))
        assert receipt["counted"] == 0
        assert tally(receipt) == tally(file["receipt_when_sent_again"])
    assert_unchanged(api, release)


def test_ids_that_were_stored_as_1001_point_0_lose_the_ending(
    release, start_worker, database_url, tmp_path
):
    settings = Settings(data_dir=tmp_path / "data", database_url=database_url)
    ids = {"order0": "7.0", "old1": "v7.0"}
    for old, new in ids.items():
        execute(settings, f"UPDATE events SET key = '#{new}' WHERE key = '#{old}'")
    start_worker()
    for key, count in {"7": 1, "7.0": 0, "v7.0": 1}.items():
        assert execute(settings, f"SELECT count(*) FROM events WHERE key = '#{key}'") == count
