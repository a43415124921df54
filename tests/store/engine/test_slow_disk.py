"""A disk whose commits take long, and now and then longer than a page will wait."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import eventually
from tests.support.commands import assert_adds_up, count_rows, settings_of
from tests.support.processes import SLOW_DISK, running_first
from tests.support.storage import held_lock


@pytest.fixture
def server(start_server, tmp_path):
    return start_server(**running_first(tmp_path, SLOW_DISK))


def test_recording_resumes_in_full_after_a_stall_and_counts_only_tokens(server, tmp_path):
    api, delay = server.api, tmp_path / "delay"
    api.create(holdout={"share": 0.5}, metrics={"signup": {"kind": "binary"}})
    api.create("prices", sticky=True, holdout={"share": 0.5})

    def visit(number):
        name, fields = ("prices", {"visitor": number}) if number % 2 else ("ads", {})
        return name, time.monotonic(), api.select(name, **fields)["decision"]

    with ThreadPoolExecutor(40) as pool:
        visits = []
        for number in range(180):
            if number in (0, 15):
                delay.write_text("0.15" if number else "1.2")
            visits.append(pool.submit(visit, number))
            time.sleep(0.025)
    visits = [each.result() for each in visits]
    tokenless = [at for _, at, token in visits if token is None]
    assert tokenless and max(tokenless) - min(tokenless) < 3
    assert visits[-1][2]
    delay.unlink()
    tokens = [name for name, _, token in visits if token]
    eventually(lambda: count_rows(settings_of(server), "decisions") == len(tokens))
    for name in ("ads", "prices"):
        assert api.report(name)["impressions"] == tokens.count(name)
    assert sum(
        arm["metrics"]["signup"]["impressions"] for arm in api.report()["arms"]
    ) == tokens.count("ads")
    assert_adds_up(settings_of(server))


def test_a_late_decision_stays_once_its_visitor_has_been_given_it(server, tmp_path):
    api = server.api
    api.create(sticky=True)
    (tmp_path / "delay").write_text("1.1")
    with ThreadPoolExecutor() as pool:
        with held_lock(server):  # so that the two share a group, and one decision
            hasty = pool.submit(api.select, visitor="ann")
            time.sleep(0.1)
            patient = pool.submit(api.select_many, 1, visitor="ann")
            time.sleep(0.2)
        assert hasty.result()["unrecorded"] == "storage"
        (tmp_path / "delay").write_text("0")
        assert api.reward(*patient.result()) == "counted"
    assert (api.total("impressions"), api.total("successes")) == (1, 1)
    assert_adds_up(settings_of(server))
