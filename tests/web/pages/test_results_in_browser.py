"""In Chromium, the results say only what is so."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support import traffic
from tests.support.api import eventually
from tests.support.dashboard import observe, press
from tests.support.traffic import change


@pytest.fixture
def api(server):
    return server.api


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat()


def drawn(page, chart, expression):
    expect(page.locator(f"#{chart} .trace").first).to_be_attached()
    return page.evaluate(f"document.getElementById('{chart}').{expression}")


def test_takings_the_cap_and_a_rare_large_order_are_all_accounted_for(page, api):
    api.create("prices", ["low", "high"], reward={"kind": "revenue", "cap": 600})
    low, high = (api.select_many(150, "prices", eligible=[arm]) for arm in ("low", "high"))
    page.goto("/dashboard/experiments/prices")
    assert drawn(page, "rates", "layout.yaxis.range[0]") == 0
    traffic.click(api, low[:30], value=20)
    traffic.click(api, high[:10], value=30)
    traffic.click(api, high[10:11], value=4000)
    page.reload()
    expect(page.locator("#arm-0")).to_contain_text("150 30 600.00 4.00")
    expect(page.locator("#arm-1")).to_contain_text("11 900.00and 3,400.00 above the cap 6.00")
    verdict = page.locator("#verdict")
    expect(verdict).to_contain_text("so the full revenue is 4,900.00")
    expect(verdict).to_contain_text("A rare large order lifts the plain average of the arm high.")


def test_the_words_stay_current_under_the_pointer_and_no_row_moves(page, api):
    api.create("current", [f"Ad {i}" for i in range(30)])
    page.clock.install()
    page.goto("/dashboard/experiments/current")
    verdict = page.locator("#verdict")
    verdict.locator("h2").dblclick(position={"x": 9, "y": 9})
    observe(api, {"Ad 0": (1500, 50), "Ad 1": (1500, 10)}, "current")
    page.clock.fast_forward(61_000)
    expect(verdict).to_contain_text("Ad 0 is ahead")

    page.get_by_role("button", name="Pause Ad 0").hover()
    change(api, "Ad 0", "current", state="paused")  # which ranks it on the second page
    page.clock.fast_forward(61_000)
    expect(page.locator("#rows tr").first.get_by_role("button")).to_have_text("Resume")
    page.mouse.move(0, 0)
    page.clock.fast_forward(61_000)
    expect(page.locator("#arm-0")).to_have_count(0)


@pytest.mark.parametrize("trouble", [lambda route: route.abort(), lambda route: None])
def test_a_server_that_stops_or_hangs_is_announced_in_view(page, api, request, trouble):
    name = f"silent-{request.node.callspec.indices['trouble']}"
    api.create(name, list(range(25)))
    page.clock.install(time="2029-12-31T23:00:00Z")
    page.clock.pause_at("2030-01-01T00:00:00Z")
    page.goto(f"/dashboard/experiments/{name}")
    page.locator("#unrecorded").scroll_into_view_if_needed()
    page.route("**", trouble)
    page.clock.run_for(15_000)
    warning = page.locator("#out-of-date")
    expect(warning).to_contain_text("last updated at 9:00:00")
    assert 0 <= warning.bounding_box()["y"] < 50


def test_headlines_are_shown_searched_and_readable_on_a_phone(page, api):
    long = "Half-price crème brûlée for everyone who comes by the café before noon on a weekday"
    texts = {"h001": {"text": long}, "h002": {"headline": "Tea by e-mail"}, "h003": "Scones"}
    api.create("news", [{"name": name, "payload": text} for name, text in texts.items()])
    observe(api, {"h001": (9000, 900), "h002": (9000, 90), "h003": (9000, 90)}, "news")
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/?q=news")
    expect(page.locator("#rows")).to_contain_text(long)
    for search, found in {
        "EMAIL tea": "h002",
        "scones": "h003",
        "brulee half price": "h001",
    }.items():
        page.goto(f"/dashboard/experiments/news?q={search}")
        expect(page.locator("#rows a")).to_have_text([found])
    expect(page.locator("#rows .badge")).to_have_text("Winner so far")
    for part in ("#verdict h2", "#legend", "#rows"):
        expect(page.locator(part).get_by_text(long)).to_be_visible()
    is_cut = "e => e.scrollWidth > e.clientWidth || e.scrollHeight > e.clientHeight + 2"
    assert page.locator("#rows th *, #legend *").evaluate_all(f"all => !all.some({is_cut})")
    press(page, "h001", "link")
    expect(page.locator(".tiles")).to_contain_text("Successes900 Success rate10.00%")


def test_a_long_silence_is_a_gap(page, api):
    api.create("gap")
    for days in (27, 26, 1, 0):
        traffic.observe(api, ago(days=days), "gap", a=(1, 10 + days), b=(1, 10))
    page.goto("/dashboard/experiments/gap")
    expect(page.locator("#shares")).to_contain_text("No traffic")
    assert drawn(page, "rates", "data[0].y").count(None) == 1
    assert sum(drawn(page, "shares", "data[0].width")) < timedelta(days=8).total_seconds() * 1000


def test_a_change_of_the_best_ad_is_told_and_charted_period_by_period(page, api):
    api.create("faded", ["old", "new"])
    for day in range(20, 0, -1):
        old, new = ((400, 4000), (25, 500)) if day > 10 else ((20, 1000), (100, 2000))
        traffic.observe(api, ago(days=day), "faded", old=old, new=new)
    page.goto("/dashboard/experiments/faded")
    expect(page.get_by_label("Period by period")).to_be_checked()
    # Another sentence has a time too, if the old ad was noted as the winner while it led.
    fading = page.locator("#verdict p", has_text="old did best until about")
    expect(fading).to_contain_text("faded: its success rate fell from 10.00% to 2.00%")
    assert fading.locator("time").get_attribute("datetime")[:10] == ago(days=10)[:10]
    assert drawn(page, "rates", "data.map(each => each.y.at(-1))") == [0.02, 0.05]
    expect(page.locator("#shares")).not_to_contain_text("No traffic")


def test_the_charts_come_after_their_library_has_failed_once(page, api):
    api.create("retry", reward={"kind": "gaussian"})
    api.reward(api.select("retry", eligible=["a"]), value=3)
    api.select("retry", eligible=["b"])
    page.clock.install()
    page.route("**/plotly.min.js*", lambda route: route.abort(), times=1)
    page.goto("/dashboard/experiments/retry")
    expect(page.locator("#verdict")).to_contain_text("1 arm has been shown, but has no scores yet")
    expect(page.locator("#no-charts")).to_be_visible()
    page.clock.fast_forward(6000)
    expect(page.locator("#shares .trace")).to_have_count(2)
    expect(page.locator("#no-charts")).to_be_hidden()


def test_a_holdout_and_a_guardrail_from_the_settings_to_the_conclusion(page, api):
    api.create("earns", ["old", "new", "bad"], policy="uniform", seed=1)
    page.goto("/dashboard/experiments/earns/settings")
    page.get_by_label("Traffic held out").fill("30")
    page.get_by_label("What the holdout sees").select_option(label="old")
    page.get_by_text("Add a metric").click()
    metric = page.get_by_role("group", name="New metric 1")
    metric.get_by_label("name").fill("refund")
    metric.get_by_label("above").fill("3")
    press(page, "Save settings")
    expect(page.get_by_label("Pause an arm above (%)")).to_have_value("3")

    choices = api.select_many(1200, "earns")
    traffic.click(api, [choice for choice in choices if choice["arm"] != "old"][::2])
    traffic.click(api, [choice for choice in choices if choice["arm"] == "bad"], metric="refund")
    eventually(lambda: api.arms("earns")["bad"]["paused_by"])
    press(page, "Results", "link")
    expect(page.locator("#earned")).to_contain_text("more clicks than old; between")
    lift = api.report("earns")["lift"]
    assert drawn(page, "lifts", "data[2].y.at(-1)") == pytest.approx(lift["total"])
    expect(page.locator("#warnings")).to_contain_text("The guardrail on refund paused bad")
    expect(page.locator("#metrics tr").last).to_contain_text("100.00% past the limit")

    press(page, "Conclude", "link")
    press(page, "Conclude experiment")
    expect(page.locator("#verdict h2")).to_contain_text("concluded. Everyone sees new.")
    assert api.select("earns")["arm"] == "new"
    press(page, "Reopen experiment")
    expect(page.locator("#state")).to_have_text("Running")
