import json
import re
from itertools import pairwise

import pytest

from tests.support import traffic
from tests.support.api import eventually, ok
from tests.support.dashboard import ADS, observe, sign_in, text_of


@pytest.fixture
def person(worker):
    return sign_in(worker)


def charts(response):
    return json.loads(re.search(r'id="chart-data" data-live>(.*?)</script>', response.text)[1])


def test_the_sentence_follows_an_experiment_through_its_life(worker, api, person, clock):
    def says(sentence, in_the_list):
        assert f"Settings {sentence}" in text_of(person.get(ADS))
        assert in_the_list in text_of(person.get("/"))

    assert "No experiments yet" in text_of(person.get("/"))
    api.create(policy="uniform")
    says("No traffic has been counted yet.", "0 Waiting for traffic")
    observe(api, {"a": (10, 0), "b": (10, 0)})
    says("It is too early to tell", "20 No results yet")
    observe(api, {"a": (1000, 50), "b": (1000, 51)})
    says("b leads for now, but it is too close to call.", "b Too close to call")
    observe(api, {"a": (100, 5), "b": (100, 15)})
    says("b is ahead, but it is too early to call a winner.", "b Ahead")
    observe(api, {"a": (9000, 450), "b": (9000, 720)})
    says("b is the winner so far.", "b Winner so far")
    clock.skip(days=8)
    person = sign_in(worker)
    says("b is the winner.", "b Winner >99%")
    ok(api.patch("/experiments/ads", json={"state": "stopped", "default_arm": "a"}))
    says("This experiment is stopped, and everyone sees a. b is the winner.", "Stopped")
    ok(api.patch("/experiments/ads", json={"state": "running"}))
    ok(api.patch("/experiments/ads/arms/b", json={"state": "paused"}))
    says("b is the winner.", "b Winner")
    ok(api.patch("/experiments/ads/arms/b", json={"state": "retired"}))
    says("a is the only live arm,", "a The only live arm")
    ok(api.post("/experiments/ads/arms", json={"name": "c"}), 201)
    says("a is the only live arm that has been tried,", "a The only live arm")
    ok(api.patch("/experiments/ads/arms/c", json={"state": "retired"}))
    ok(api.patch("/experiments/ads/arms/a", json={"state": "retired"}))
    says("No arm can be shown right now.", "No arm can be shown")


def test_a_paused_arm_that_was_never_beaten_is_named_beside_the_winner(api, person):
    api.create(arms=list("abc"))
    observe(api, {"a": (5000, 501), "b": (5000, 500), "c": (5000, 100)})
    ok(api.patch("/experiments/ads/arms/b", json={"state": "paused"}))
    assert "b is no longer shown, and may be as good" in text_of(person.get(ADS))
    ok(api.patch("/experiments/ads/arms/b", json={"state": "retired"}))
    ok(api.patch("/experiments/ads/arms/c", json={"state": "paused"}))
    page = text_of(person.get(ADS))
    assert "a is the winner" in page and "may be as good" not in page


def test_the_table_and_charts_hold_the_reports_figures(api, person, worker):
    api.create(arms=["a", "b", "new"], origins=["https://shop.example"])
    observe(api, {"a": (3000, 90), "b": (1000, 40)})
    worker.browser(user_agent="Googlebot/2.1").select()
    response = person.get(ADS)
    page, (a, b, _) = text_of(response), api.report()["arms"]
    for row, arm in {"a 3,000 90": a, "b Leader 1,000 40": b}.items():
        assert f"{row} {arm['mean']:.2%} {{:.2%}} to {{:.2%}}".format(*arm["interval"]) in page
    assert "new 0 0 Not yet tried" in page and "1 arm has yet to be tried" in page
    assert "Impressions 4,000 Successes 130 Success rate 3.25%" in page
    assert "Bots and link previews 1" in page
    drawn = [(s["name"], s["share"][-1], s["running"][-1]) for s in charts(response)["series"]]
    assert drawn == [("b", 0.25, 0.04), ("a", 0.75, 0.03)]


@pytest.mark.parametrize(
    ("reward", "values", "words"),
    [
        (
            {"kind": "revenue", "cap": 50},
            [0, 0, 30, 900],
            "Revenue 80.00 and 850.00 above the cap Revenue per impression 16",
        ),
        ({"kind": "gaussian"}, [-1, -2, -6], "Scores 3 Average score -3.00"),
        ({"kind": "gaussian"}, [1e9, 1e9], "Average score 1,000,000,000.00"),
        ({"kind": "gaussian"}, [7], "Scores 1 Average score 7.00"),
        ({"kind": "gaussian"}, [], "no scores yet"),
    ],
)
def test_other_kinds_of_reward(api, person, reward, values, words):
    api.create(reward=reward)
    for value in values:
        api.reward(api.select(eligible=["a"]), value=value)
    api.select(eligible=["b"])
    response = person.get(ADS)
    assert words in text_of(response)
    assert not re.search(r"\b(nan|inf|infinity)\b", response.text, re.IGNORECASE)


@pytest.mark.both_databases
def test_what_the_cap_left_out_of_each_visit_adds_up_to_the_full_revenue(api, person, clock):
    api.create(reward={"kind": "revenue", "cap": 50}, sticky=True, reward_window=60)
    for value in (40, 70, 55):
        api.reward(api.select(visitor="ann"), value=value)
        clock.skip(hours=1)
    assert "25.00 above it, so the full revenue is 165.00" in text_of(person.get(ADS))


@pytest.mark.both_databases
def test_a_silence_within_a_merged_period_is_found(api, person, clock):
    api.create()
    for hour in range(120):
        at = clock.text(days=-25 * (hour < 3), hours=hour - 120)
        traffic.observe(api, at, a=(1, 10 + hour**2))
    history = "/experiments/ads/history"
    eventually(lambda: ok(api.get(history))["periods"][0]["end"] > clock.text(days=-6))
    spans = charts(person.get(ADS))["spans"]
    silences = [later[0] - earlier[1] for earlier, later in pairwise(spans)]
    assert [round(silence / 86_400_000) for silence in silences if silence] == [24]


def test_many_arms_are_paged_searched_and_pooled(api, person):
    api.create(arms=[f"Ad {i}" for i in range(1001)])
    observe(api, {f"Ad {i}": (2000, i) for i in range(1001)})
    response = person.get(ADS)
    assert "1 to 25 of 1,001" in text_of(response) and len(response.content) < 100_000
    series = charts(response)["series"]
    assert (series[0]["name"], series[-1]["name"]) == ("Ad 1000", "995 other arms")
    assert len({each["colour"] for each in series}) == 7
    assert sum(each["share"][-1] for each in series) == pytest.approx(1, abs=0.001)
    assert "1,001 to 1,001 of 1,001" in text_of(person.get(f"{ADS}?page=999"))
    assert "Ad 77 2,000 77" in text_of(person.get(f"{ADS}?q=ad+77"))
    assert "Working it out" in text_of(person.get("/"))
    assert "Ad 1000 Too close" in text_of(person.get("/", headers={"x-refresh": "1"}))


def test_among_many_arms_a_proven_one_comes_before_those_barely_tried(api, person):
    api.create(arms=["best", "proven", *range(30)], policy="uniform")
    observe(api, {"best": (1000, 500), "proven": (9000, 540)} | dict.fromkeys(range(30), (5, 0)))
    assert re.findall(r'id="arm-(\d+)"', person.get(ADS).text)[:3] == ["0", "1", "2"]


def test_the_list_and_the_page_name_the_reports_leader_when_lifetime_rates_mislead(
    api, person, clock
):
    api.create()
    observe(api, {"a": (900, 90), "b": (100, 11)})
    clock.skip(days=1)
    observe(api, {"a": (100, 2), "b": (900, 27)})
    assert api.report()["leader"] == "b"
    assert "2,000 b " in text_of(person.get("/"))
    page = text_of(person.get(ADS))
    assert "b Leader" in page and "compare arms over the same periods" in page


@pytest.mark.parametrize(("later", "faded"), [((0.03, 0.05), True), ((0.04, 0.025), False)])
def test_an_arm_that_the_bandit_has_left_is_said_to_have_faded_unless_all_fell(
    api, person, clock, later, faded
):
    api.create()
    days = [((0.08, 0.05), (3000, 40))] * 5 + [(later, (1500, 100)), (later, (300, 300))]
    for day, (rates, shown) in enumerate(days + [(later, (0, 3000))] * 4):
        a, b = ((round(rate * n), n) for rate, n in zip(rates, shown, strict=True))
        traffic.observe(api, clock.text(days=day - 11), a=a, b=b)
    page = text_of(person.get(ADS))
    assert ("faded: its success rate fell from 8.00% to 3.00%" in page) == faded
    assert ("did best until" in page) == faded and ("a is ahead" not in page or not faded)


def test_the_list_is_paged_and_searched(api, person):
    for i in range(27):
        api.create(f"test-{i}")
    ok(api.patch("/experiments/test-26", json={"state": "stopped"}))
    assert re.findall(r"test-\d+", text_of(person.get("/?page=2"))) == ["test-0", "test-26"]
    assert re.findall(r"test-\d+", text_of(person.get("/?q=T-13"))) == ["test-13"]
    assert "Nothing matches “<i>”" in text_of(person.get("/?q=<i>"))
