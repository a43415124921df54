import random
from collections import Counter

import pytest

from tests.support.api import AWKWARD_NAMES, ok, refused
from tests.support.commands import assert_adds_up
from tests.support.uploads import OBSERVATIONS, counts, lines, send, tally, upload

HEADER = "Date,Ad,Impressions,Clicks"


def observe(api, *rows, **options):
    return ok(api.post(OBSERVATIONS, json={"observations": rows}, params=options))


def periods(api):
    return ok(api.get("/experiments/ads/history"))["periods"]


@pytest.mark.both_databases
def test_a_daily_report_counts_once_and_can_be_restated(worker, api):
    api.create()
    report = lines(HEADER, "2026-06-02,a,100,2", "2026-06-01,a,900,90", "2026-06-01,b,100,11")
    assert tally(upload(api, report, OBSERVATIONS)) == (3, 0, {})
    assert tally(upload(api, report, OBSERVATIONS)) == (0, 3, {})
    restated = report.replace("900,90", "880,70")
    assert tally(upload(api, restated, OBSERVATIONS)) == (0, 2, {"conflict": 1})
    assert tally(upload(api, restated, OBSERVATIONS, replace=True)) == (1, 2, {})
    assert counts(api) == {"a": (980, 72), "b": (100, 11)}
    days = {p["end"][:10]: [arm["successes"] for arm in p["arms"]] for p in periods(api)}
    assert days == {"2026-06-01": [70, 11], "2026-06-02": [2]}
    assert_adds_up(worker.settings)


def test_arms_are_compared_within_their_days(api):
    api.create()
    days = [
        "2026-06-01,a,900,90",
        "2026-06-01,b,100,11",
        "2026-06-02,a,100,2",
        "2026-06-02,b,900,27",
    ]
    upload(api, lines(HEADER, *days), OBSERVATIONS)
    assert api.report()["leader"] == "b"


def test_rows_that_differ_only_in_numbers_are_not_reduced_to_the_last(api):
    api.create()
    report = lines(HEADER, "2026-06-01,a,900,90", "2026-06-01,a,100,5")
    for replace in (False, True):
        assert upload(api, report, OBSERVATIONS, replace=replace)["by_code"] == {"conflict": 1}
    assert counts(api)["a"] == (900, 90)


def test_a_restatement_may_move_an_id_to_another_arm(worker, api):
    api.create(arms=AWKWARD_NAMES)
    for arm in AWKWARD_NAMES:
        observe(api, {"id": 1, "arm": arm, "impressions": 10, "successes": 3, "replace": True})
    assert counts(api) == dict.fromkeys(AWKWARD_NAMES, (0, 0)) | {AWKWARD_NAMES[-1]: (10, 3)}
    assert_adds_up(worker.settings)


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"successes": 11}, "invalid_request", "more than"),
        ({"successes": None}, "invalid_request", "successes"),
        ({"value": 1}, "invalid_request", "no value"),
        ({"id": None}, "invalid_request", "id or at"),
        ({"at": "2999-01-01T00:00:00Z"}, "invalid_request", "future"),
        ({"at": "1969-01-01T00:00:00Z"}, "invalid_request", "1970"),
        ({"arm": "c"}, "unknown_arm", "'c'"),
    ],
)
def test_an_impossible_row_is_rejected(api, change, code, words):
    api.create()
    row = {"id": "x", "arm": "a", "impressions": 10, "successes": 1} | change
    [problem] = observe(api, row)["problems"]
    assert (problem["row"], problem["code"], words in problem["detail"]) == (1, code, True)
    assert api.report()["impressions"] == 0


def test_malformed_observations_are_refused_whole(api):
    api.create()
    for count in (-1, 1.5, "1", 10**12 + 1):
        body = {"observations": [{"id": 1, "arm": "a", "impressions": count, "successes": 0}]}
        refused(api.post(OBSERVATIONS, json=body), 422, "invalid_request", "impressions")
    for content, words in [
        ("ad,impressions,clicks\na,1,1\n", "'at' or 'id'"),
        ("date,ad,clicks\n2026-06-01,a,1\n", "'impressions'"),
        (lines(HEADER, "2026-06-01,a,-1,0"), "not a count"),
        (lines(HEADER, "2026-06-01,a,5,1", "2026-06-01,,4,1"), "Line 3"),
    ]:
        refused(send(api, content, OBSERVATIONS), 422, "invalid_file", words)
    refused(send(api, HEADER, "/experiments/none/observations"), 404, "unknown_experiment")


@pytest.mark.both_databases
def test_no_arm_passes_1e15_impressions_even_in_a_dry_run(api):
    api.create()
    rows = [{"id": i, "arm": "a", "impressions": 10**12, "successes": 1} for i in range(1002)]
    rehearsed = observe(api, *rows, rows[0], dry_run=True)
    assert (api.total("impressions"), periods(api)) == (0, [])
    assert rehearsed == observe(api, *rows, rows[0])
    assert tally(rehearsed) == (1000, 1, {"invalid_request": 2})
    assert api.report()["impressions"] == 10**15


def test_todays_report_does_not_open_a_period_in_the_future(api, clock):
    api.create()
    upload(api, lines(HEADER, f"{clock.text()[:10]},a,10,1"), OBSERVATIONS)
    assert periods(api)[-1]["end"] <= clock.text(seconds=1)


def test_gaussian_and_revenue_rows_are_one_visit_each(worker, api):
    api.create(reward={"kind": "gaussian", "sigma": 1})
    content = lines("id,arm,value", "1,a,4", "2,a,-1", "3,a,0")
    upload(api, content, OBSERVATIONS)
    assert (api.arms()["a"]["observations"], api.arms()["a"]["mean"]) == (3, pytest.approx(1))
    api.create("shop", reward={"kind": "revenue", "cap": 3})
    assert upload(api, content, "/experiments/shop/observations")["rejected"] == 1
    arm = api.arms("shop")["a"]
    assert (arm["impressions"], arm["purchases"], arm["revenue"]) == (2, 1, 3)
    assert_adds_up(worker.settings)


@pytest.mark.both_databases
def test_years_of_rows_in_any_order_keep_the_periods_few_and_right(worker, api, clock):
    api.create()
    api.select_many(300)
    rng = random.Random(1)
    times = [clock.text(minutes=-rng.randrange(10 ** rng.randint(1, 6))) for _ in range(1200)]
    for clicks in (1, 2):
        rows = (f"{i},{at},{'ab'[i % 2]},10,{clicks}" for i, at in enumerate(times))
        upload(api, lines(f"id,{HEADER}", *rows), OBSERVATIONS, replace=True)
        times.reverse()
    found = periods(api)
    cells = [arm for period in found for arm in period["arms"]]
    assert len(found) < 100
    assert all(0 <= cell["successes"] <= cell["impressions"] for cell in cells)
    assert sum(cell["impressions"] for cell in cells) == 12_300
    assert sum(cell["successes"] for cell in cells) == 2400
    assert_adds_up(worker.settings)


def test_the_next_select_has_learned_from_the_upload(api):
    api.create(seed=1)
    api.select()
    upload(api, lines(HEADER, "2026-06-01,a,9000,90", "2026-06-01,b,9000,900"), OBSERVATIONS)
    assert Counter(api.select()["arm"] for _ in range(20))["b"] >= 19
