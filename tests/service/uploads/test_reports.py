"""Reports as ad servers export them."""

import random

import pytest

from tests.support.api import ok, refused
from tests.support.commands import assert_adds_up
from tests.support.uploads import OBSERVATIONS, counts, lines, send, tally, upload

DAILY = "Date,Ad,Impressions,Clicks"
SPLIT = "Date,Ad,Slot,Impressions,Clicks,CTR"
DAY = "2026-05-04"
FEED, STORY = f"{DAY},a,Feed,700,7,1%", f"{DAY},a,Story,300,5,1.67%"

# The rows, the options, arm a's impressions and successes, and the lines that are skipped.
REPORTS = {
    "split": ([SPLIT, FEED, f"{DAY},b,Feed,5,1,20%", STORY], {}, (1000, 12), []),
    "another case": ([SPLIT, FEED, STORY.replace(",a,", ",A,")], {}, (1000, 12), []),
    "split equally": ([SPLIT, FEED, FEED.replace("Feed", "Story")], {}, (1400, 14), []),
    "repeated": ([SPLIT, FEED, STORY, FEED.replace("Feed", "feed")], {}, (1000, 12), []),
    "split by an id": (
        [SPLIT.replace("Slot", "Ad set ID"), f"{DAY},a,1,9,1,", f"{DAY},a,2,9,1,"],
        {},
        (18, 2),
        [],
    ),
    "subtotal": ([SPLIT, FEED, STORY, f"{DAY},a,Total,1001,12,1.2%"], {}, (1000, 12), [4]),
    "blank subtotal": ([SPLIT, f"{DAY},a,,1000,12,1.2%", FEED, STORY], {}, (1000, 12), [2]),
    "subtotal of all": ([SPLIT, FEED, STORY, f"{DAY},a,All,1000,12,"], {}, (1000, 12), [4]),
    "blank part": ([SPLIT, FEED, STORY, f"{DAY},a,,10,1,10%"], {}, (1010, 13), []),
    "two levels": (
        [
            "Ad,Site,Slot,Impressions,Clicks",
            "a,x,top,5,1",
            "a,x,side,3,1",
            "a,x,,8,2",
            "a,y,top,2,0",
            "a,,,10,2",
        ],
        {"at": DAY},
        (10, 2),
        [4, 6],
    ),
    "totals of days and arms": (
        [
            DAILY,
            f"{DAY},a,7,1",
            f"{DAY},b,3,1",
            f"{DAY},,10,2",
            "2026-05-05,a,2,0",
            ",a,9,1",
            f"{DAY},--,12,2",
        ],
        {},
        (9, 1),
        [4, 6, 7],
    ),
    "summary first": (["Ad name,Day,Impressions,Clicks", ",,9,1", f"a,{DAY},9,1"], {}, (9, 1), [2]),
    "named totals": (
        [
            "Ad,Day,Impr.,Clicks",
            f"a,{DAY},9,1",
            "Total: Account, --,90,4",
            "a,Total,9,1",
            f"Total,{DAY},9,1",
        ],
        {},
        (9, 1),
        [3, 4, 5],
    ),
    "footer": (
        [
            '"Report: ads"',
            "",
            "TimePeriod,AdTitle,Impressions,Clicks",
            f"{DAY},a,9,1",
            "",
            '"© Ads Inc. "',
        ],
        {},
        (9, 1),
        [6],
    ),
    "an ad's id": (
        [f"ID,{DAILY}", *(f"5,2026-05-0{day},a,10,1" for day in "123")],
        {},
        (30, 3),
        [],
    ),
    "an ad's id, hourly": (
        [f"ID,{DAILY}", *(f"5,{DAY}T0{h}:00Z,a,10,1" for h in "12")],
        {},
        (20, 2),
        [],
    ),
    "an ad's id, split": ([f"ID,{SPLIT}", f"5,{FEED}", f"5,{STORY}"], {}, (1000, 12), []),
    "no clicks": (
        [DAILY, f"{DAY},a,10,2", "2026-05-05,a,10,", "2026-05-06,a,10, --"],
        {},
        (30, 2),
        [],
    ),
    "thousands": ([DAILY, f'{DAY},a,"3,000",4'], {}, (3000, 4), []),
    "a row for each visitor": (
        ["who,variant,bought", "x,a,TRUE", "y,a,0", "z,a,"],
        {"columns": "id:who,successes:bought"},
        (3, 1),
        [],
    ),
    "no date": (["Ad,Impressions,Clicks", "a,9,1", "Total,9,1"], {"at": DAY}, (9, 1), [3]),
    "weekdays": (["id,arm,day,impressions,successes", "x,a,Friday,1,1"], {}, (1, 1), []),
    "chosen rows": ([SPLIT, FEED, STORY], {"where": "slot:story"}, (300, 5), []),
}


def report(api, *rows, **options):
    return upload(api, lines(*rows), OBSERVATIONS, **options)


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_loads_whole_and_once(api, name):
    rows, options, expected, skipped = REPORTS[name]
    api.create()
    rehearsed = report(api, *rows, **options, dry_run=True)
    receipt = report(api, *rows, **options)
    assert (receipt, receipt["problems"], receipt.get("skipped", [])) == (rehearsed, [], skipped)
    again = report(api, *rows, **options, timezone="Asia/Kolkata")
    assert tally(again) == (0, receipt["counted"] + receipt["duplicate"], {})
    assert counts(api)["a"] == expected


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (["who,ad,won", "x,a,2"], {"columns": "id:who,successes:won"}, "with 0 or 1"),
        (["id,ad,clicks", "x,a,1"], {}, "'impressions'"),
        (["Ad,Impressions,Clicks", "a,9,1"], {}, "option at"),
        ([DAILY, "4. Mai 2026,a,9,1"], {}, "under 'Date' are not dates"),
        ([f"ID,{DAILY}", "5,4. Mai 2026,a,9,1", "5,5. Mai 2026,a,9,1"], {}, "more than once"),
        ([f"ID,{DAILY}", "5,03/04/2026,a,9,1"], {}, "day_first"),
    ],
)
def test_a_report_that_cannot_be_counted_once_is_refused(api, rows, options, words):
    api.create()
    refused(send(api, lines(*rows), OBSERVATIONS, **options), 422, "invalid_file", words)


def test_a_part_that_comes_again_with_other_numbers_conflicts(api):
    api.create()
    receipt = report(api, SPLIT, FEED, STORY, f"{DAY},a,Feed,800,4,0.5%")
    assert (tally(receipt), receipt["problems"][0]["row"]) == ((1, 0, {"conflict": 1}), 4)
    assert counts(api)["a"] == (1000, 12)


def test_parts_meet_however_far_apart_they_are(api):
    api.create()
    rows = [f"2026-05-{1 + i % 28:02},{'ab'[i % 3 > 0]},slot {i},10,1," for i in range(12_000)]
    assert tally(report(api, SPLIT, *rows)) == (56, 0, {})
    assert counts(api) == {"a": (40_000, 4000), "b": (80_000, 8000)}


def test_a_subtotal_is_no_context_and_an_ads_id_may_have_several(api):
    api.create(features={"slot": "category", "ctr": "number"})
    rows = [f"ID,{SPLIT}", *(f"5,{row}" for row in (FEED, STORY, f"{DAY},a,Total,1000,12,"))]
    rows = [row.replace("%", " or so") for row in rows]
    receipt = report(api, *rows)
    assert (tally(receipt), receipt["skipped"]) == ((2, 0, {}), [4])
    assert "'CTR' was ignored" in receipt["note"]
    assert report(api, f"ID,{DAILY}", f"5,{DAY},a,1000,12")["counted"] == 0
    assert counts(api)["a"] == (1000, 12)


ZONES = {
    "America/Los_Angeles": "-07:00",
    "Asia/Kathmandu": "+05:45",
    "Pacific/Honolulu": "-10:00",
    "Pacific/Tongatapu": "+13:00",
    "Pacific/Pago_Pago": "-11:00",
    "Pacific/Kiritimati": "+14:00",
}


@pytest.mark.both_databases
def test_a_day_that_was_keyed_by_its_end_in_a_zone_is_still_that_day(worker, api):
    """The first release stored a bare date as this JSON is stored."""
    api.create(arms=list(ZONES))
    for zone, offset in ZONES.items():
        ends = {day: f"2026-05-0{day}T23:59:59.999999{offset}" for day in (2, 3)}
        stored = [
            {"arm": zone, "at": at, "impressions": n, "successes": 0} for n, at in ends.items()
        ]
        ok(api.post(OBSERVATIONS, json={"observations": stored}))
        rows = [DAILY, *(f"2026-05-0{day},{zone},{day},0" for day in (1, 2, 3, 4))]
        assert tally(report(api, *rows, timezone=zone)) == (2, 2, {})
        if offset not in ("-11:00", "+14:00"):
            assert tally(report(api, *rows)) == (0, 4, {})
        restated = report(api, DAILY, f"2026-05-02,{zone},12,1", timezone=zone, replace=True)
        assert (restated["counted"], counts(api)[zone]) == (1, (20, 1))
    assert_adds_up(worker.settings)


def test_an_ads_id_counts_day_by_day_and_a_rows_id_once(api, clock):
    api.create()
    today, tomorrow = (f"5,{clock.text(days=ahead)[:10]},a,10,1" for ahead in (0, 1))
    assert tally(report(api, f"ID,{DAILY}", today)) == (1, 0, {})
    clock.skip(days=1)
    assert tally(report(api, f"ID,{DAILY}", tomorrow)) == (1, 0, {})
    assert tally(report(api, f"ID,{DAILY}", today, tomorrow)) == (0, 2, {})
    assert tally(report(api, f"ID,{DAILY}", f"5,{DAY},a,10,1", columns="id:ID")) == (0, 1, {})
    restated = {"id": 5, "arm": "a", "impressions": 30, "successes": 1, "replace": True}
    ok(api.post(OBSERVATIONS, json={"observations": [restated]}))
    assert counts(api)["a"] == (40, 2)


def test_fractions_keep_each_arms_total_and_an_overlapping_report_repeats_them(api):
    api.create()
    rng = random.Random(1)
    credited = [(day, arm, rng.randrange(60) / 100) for day in range(1, 29) for arm in "ab"]
    rows = [f"2026-05-{day:02},{arm},100,{credit}" for day, arm, credit in credited]
    assert tally(report(api, DAILY, *rows)) == (56, 0, {})
    assert tally(report(api, DAILY, *rows[13:])) == (0, 43, {})
    for name, (_, successes) in counts(api).items():
        assert abs(successes - sum(credit for _, arm, credit in credited if arm == name)) < 1


def test_visits_need_ids_if_they_share_a_time_and_one_currency(api):
    api.create(reward={"kind": "revenue", "cap": 100})
    visits = lines("user,ad,date,value,Currency", f"x,a,{DAY},5,EUR", f"y,a,{DAY},5,eur")
    refused(send(api, visits, OBSERVATIONS), 422, "invalid_file", "Line 3", "columns=id:")
    mixed = send(api, visits.replace("eur", "SEK"), OBSERVATIONS, columns="id:user")
    refused(mixed, 422, "invalid_file", "'Currency'")
    assert tally(upload(api, visits, OBSERVATIONS, columns="id:user")) == (2, 0, {})
