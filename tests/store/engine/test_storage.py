"""Storage that is full, locked, flooded or gone. Selects are served throughout."""

import asyncio
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

import pytest
from prometheus_client.parser import text_string_to_metric_families

from highdraw.store.engine.session import Refusal
from highdraw.store.engine.sqlite import WAL_BYTES
from highdraw.store.engine.statements import insert
from highdraw.store.tables import unrecorded
from tests.support.api import BROWSER, eventually, ok, refused
from tests.support.commands import (
    assert_adds_up,
    assert_nothing_lost,
    count_rows,
    execute,
    settings_of,
    traffic,
    wait_for_more,
)
from tests.support.storage import connect, held_lock


def metric(api, name):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return sum(each.value for family in families for each in family.samples if each.name == name)


def wait_until_queued(api, writes):
    """Behind a held lock. Writes that wait together are then committed as one group."""
    eventually(lambda: metric(api, "highdraw_queue_depth") == writes)


@contextmanager
def full_disk(server):
    """No file of the server's can be written past its first two pages."""
    before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, before[1]))
    yield
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)


def stopped(postgres):
    return postgres.stopped()


@contextmanager
def frozen(postgres):
    postgres.freeze()
    try:
        yield
    finally:
        postgres.thaw()


@pytest.mark.parametrize(
    ("database", "outage"),
    [("sqlite", held_lock), ("sqlite", full_disk), ("postgres", stopped), ("postgres", frozen)],
)
def test_an_outage_is_served_through_and_recovered_from(start_server, request, database, outage):
    server = start_server()
    api, linked = server.api, [{"name": n, "url": f"https://example.com/{n}"} for n in "ab"]
    api.create(arms=linked)
    api.create("untouched")
    api.create("prices", list("abcdef"), sticky=True, default_arm="c")
    api.create("class", policy="thompson", stream="sequential")
    earlier = api.select()
    writes = [
        ("/reward", {"decision": earlier["decision"]}),
        ("/select/batch", {"requests": [{"experiment": "ads"}]}),
        ("/select", {"experiment": "class"}),
        ("/experiments", {"name": "new", "arms": ["a"]}),
    ]
    with outage(server if database == "sqlite" else request.getfixturevalue("postgres")):
        served = [api.select(), api.select("untouched"), api.select("prices", visitor="v")]
        assert {(c["decision"], c["unrecorded"]) for c in served} == {(None, "storage")}
        assert served[2]["arm"] == "c"
        with ThreadPoolExecutor() as pool:
            for response in pool.map(lambda write: api.post(write[0], json=write[1]), writes):
                refused(response, 503, "storage")
                assert response.headers["retry-after"] == "1"
        assert (api.get("/healthz").status_code, api.get("/readyz").status_code) == (200, 503)
        assert api.total("successes") == 0
        click = api.get(f"/click/{earlier['decision']}", headers={"user-agent": BROWSER})
        assert click.headers["location"] == earlier["url"]
    eventually(lambda: api.get("/readyz").status_code == 200)
    assert api.select()["decision"]
    assert [api.total("impressions", name) for name in ("ads", "prices", "class")] == [2, 0, 0]
    assert api.report()["unrecorded"]["storage"] == 1
    refused(api.get("/experiments/new"), 404, "unknown_experiment")
    log = server.log_file.read_text()
    assert "Storage is failing" in log and "Storage has recovered" in log and "Traceback" not in log
    assert_adds_up(settings_of(server))


@pytest.mark.parametrize("database", ["postgres"])
def test_a_database_restart_under_load_loses_nothing(start_server, postgres):
    server = start_server()
    server.api.create()
    with traffic(server, clients=6) as seen:
        wait_for_more(seen, 100)
        with stopped(postgres):
            before = metric(server.api, "highdraw_unrecorded_selects_total")
            eventually(lambda: metric(server.api, "highdraw_unrecorded_selects_total") > before)
        wait_for_more(seen, 100)
    assert_nothing_lost(server, seen, in_doubt=6)


def test_a_flood_is_turned_away_and_keyless_calls_get_half_the_queue(start_worker):
    worker = start_worker(queue_limit=8)
    api, page = worker.api, worker.browser()
    api.create(origins=[page.headers["origin"]], policy="thompson")
    choices = api.select_many(20)
    with ThreadPoolExecutor(20) as pool, held_lock(worker.settings):
        keyless = [pool.submit(page.try_reward, choice) for choice in choices[:10]]
        eventually(lambda: sum(each.done() for each in keyless) >= 6)
        keyed = [pool.submit(api.try_reward, choice) for choice in choices[10:]]
        eventually(lambda: sum(each.done() for each in keyed) >= 6)
        assert api.select()["unrecorded"] == "storage"
        turned_away = [
            [each.result() for each in calls if each.done()] for calls in (keyless, keyed)
        ]
    for responses in turned_away:
        assert len(responses) == 6
        refused(responses[0], 503, "storage", "too many writes")
    assert api.select()["decision"]
    assert_adds_up(worker.settings)


def test_a_refused_change_fails_alone_in_its_group(worker, api):
    api.create()
    choices, commits = api.select_many(6), metric(api, "highdraw_commit_seconds_count")
    with ThreadPoolExecutor(8) as pool:
        with held_lock(worker.settings):
            taken = pool.submit(api.post, "/experiments", json={"name": "ads", "arms": ["x"]})
            rewards = [pool.submit(api.reward, choice) for choice in choices]
            wait_until_queued(api, 7)
        refused(taken.result(), 409, "name_taken")
        assert [reward.result() for reward in rewards] == ["counted"] * 6
    assert metric(api, "highdraw_commit_seconds_count") == commits + 1


@pytest.mark.both_databases
def test_a_refused_job_leaves_nothing_of_what_it_wrote(worker, api):
    def refuse(transaction):
        transaction.stamp_edit()
        transaction.write(insert(unrecorded, unrecorded.c.keys()), [(1, "bot", 1)])
        raise Refusal

    def edit(transaction):
        return transaction.stamp_edit()

    async def together():
        writer = worker.app.app.state.service.writer
        return await asyncio.gather(writer.run(refuse), writer.run(edit), return_exceptions=True)

    refusal, stamp = worker.portal.call(together)
    assert isinstance(refusal, Refusal) and count_rows(worker.settings, "unrecorded") == 0
    assert execute(worker.settings, "SELECT edited FROM head") == stamp


def test_asking_whether_it_is_ready_commits_at_most_once_a_second(api):
    before, started = metric(api, "highdraw_commit_seconds_count"), time.monotonic()
    for _ in range(50):
        ok(api.get("/readyz"))
    assert metric(api, "highdraw_commit_seconds_count") - before <= time.monotonic() - started + 1


def test_the_wal_stays_bounded_beside_readers_that_overlap(start_server):
    server = start_server()
    server.api.create(sticky=True, policy="uniform")
    wal, sizes, visitors = server.data_dir / "highdraw.db-wal", [], iter(range(10**9))
    done = False

    def read_in_turns():
        with connect(server.data_dir) as one, connect(server.data_dir) as two:
            while not done:
                for opening, ending in ((one, two), (two, one)):
                    opening.execute("BEGIN")
                    opening.execute("SELECT count(*) FROM counters").fetchall()
                    ending.rollback()
                    time.sleep(0.05)  # a slow reader

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read_in_turns)
        try:
            # Scattered visitors touch many pages, so these write several times the bound.
            for _ in range(250):
                requests = [{"experiment": "ads", "visitor": next(visitors)} for _ in range(300)]
                ok(server.api.post("/select/batch", json={"requests": requests}))
                sizes.append(wal.stat().st_size)
        finally:
            done = True
        reader.result()
    written = sum(max(0, after - before) for before, after in pairwise(sizes))
    assert max(sizes) < 5 * WAL_BYTES < written


def test_an_arm_added_while_its_experiment_is_deleted_is_no_fault(worker, api):
    api.create()
    with ThreadPoolExecutor() as pool:
        with held_lock(worker.settings):
            added = pool.submit(api.post, "/experiments/ads/arms", json={"name": "c"})
            wait_until_queued(api, 1)
            deleted = pool.submit(api.delete, "/experiments/ads")
            wait_until_queued(api, 2)
        ok(deleted.result(), 204)
        refused(added.result(), 404, "unknown_experiment")


def test_an_experiment_that_is_deleted_as_it_is_created_was_still_created(worker, api):
    with ThreadPoolExecutor() as pool:
        with held_lock(worker.settings):
            created = pool.submit(api.create)
            wait_until_queued(api, 1)
            deleted = pool.submit(api.delete, "/experiments/ads")
            wait_until_queued(api, 2)
        ok(deleted.result(), 204)
        assert [arm["name"] for arm in created.result()["arms"]] == ["a", "b"]
