"""Large experiments and many heavy calls at once, on a real server whose memory is capped."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from highdraw.lab.server import temporary_server
from tests.support.api import Api, ok
from tests.support.commands import assert_adds_up, settings_of
from tests.support.processes import growing_at_most


@pytest.fixture(scope="module")
def server():
    with temporary_server() as server, Api(server.url, server.key) as server.api:
        server.api.create()
        server.api.select_many(300)
        server.api.report()
        yield server
        assert_adds_up(settings_of(server))


def observe(api, name, hours, arms_at, **options):
    start = datetime.now(UTC) - timedelta(hours=hours + 1)
    rows = [
        {"arm": arm, "impressions": 100, "successes": 3, "at": str(start + timedelta(hours=hour))}
        for hour in range(hours)
        for arm in arms_at(hour)
    ]
    path = f"/experiments/{name}/observations"
    assert ok(api.post(path, json={"observations": rows}, params=options))["counted"] == len(rows)


def test_a_long_past_and_then_forty_reports_on_ten_thousand_arms(server):
    api = server.api
    api.create("wide", list(range(10_000)))
    with growing_at_most(server, 150):
        observe(api, "wide", 1500, lambda hour: [hour])
    with growing_at_most(server, 200), ThreadPoolExecutor(40) as pool:
        answers = pool.map(api.get, ["/experiments/wide/report"] * 40)
        assert {b'"impressions":150000' in answer.content for answer in answers} == {True}


def test_forty_dry_runs_leave_selects_recorded(server):
    api = server.api
    with growing_at_most(server, 100), ThreadPoolExecutor(40) as pool:
        runs = [pool.submit(observe, api, "ads", 300, lambda _: "ab", dry_run=1) for _ in range(40)]
        while not all(run.done() for run in runs):
            assert api.select()["decision"]
        for run in runs:
            run.result()


def test_a_hundred_thousand_retired_arms_cost_little(server):
    api = server.api
    api.create("news", [f"live {i}" for i in range(20)])
    for start in range(0, 100_000, 10_000):
        old = [{"name": i, "state": "retired"} for i in range(start, start + 10_000)]
        ok(api.put("/experiments/news", json={"arms": old}))
    with growing_at_most(server, 100):
        observe(api, "news", 60, lambda hour: [hour * 1000, "live 0", "live 1"])
        assert {choice["arm"][:4] for choice in api.select_many(300, "news")} == {"live"}
        ok(api.post("/experiments/news/arms", json={"name": "live 20"}), 201)
        report = api.report("news")
    assert (len(report["arms"]), report["impressions"]) == (1021, 18_300)
