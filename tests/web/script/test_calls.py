"""Pages that render for themselves, sticky visitors and later conversions."""

from unittest.mock import ANY
from uuid import UUID

import pytest

from tests.support.api import eventually

STICKY = '<p data-highdraw="NAME" data-highdraw-sticky data-highdraw-goal="conversion"></p>'
LEADS_ON = '<p data-highdraw="NAME" data-highdraw-goal="conversion"></p>'
THANKS = '<p data-highdraw-converted="NAME">Thank you</p>'


def run(shop, tab, code):
    return tab.page.evaluate(f"async (name) => {{ {code} }}", shop.name)


@pytest.mark.parametrize("argument", ["choice", "choice.decision", "name"])
def test_select_and_reward(shop, tab, argument):
    shop.create()
    tab.open(shop.publish(""))
    choice = run(shop, tab, "return window.choice = await highdraw.select(name)")
    assert choice["payload"] == {"text": choice["arm"]}
    run(shop, tab, f"await highdraw.reward({argument}, 0)")
    shop.expect(successes=0)
    assert run(shop, tab, f"return highdraw.reward({argument})") == "counted"
    shop.expect(successes={choice["arm"]: 1}, impressions=1)
    assert tab.stored() == []


def test_a_page_can_draw_its_own_slate_and_have_it_watched(shop, tab):
    shop.create(exposure="view")
    tab.open(shop.publish("<button>Own</button>"))
    code = """
        const choices = await highdraw.slate(name, 50);
        highdraw.watch(document.querySelector("button"), choices[0]);
        await highdraw.seen(choices[1]);
        return choices.map(choice => choice.arm)"""
    watched, confirmed, _ = run(shop, tab, code)
    shop.expect(impressions={watched: 1, confirmed: 1})
    tab.page.click("button")
    shop.expect(successes={watched: 1})


def test_calls_with_nothing_to_count_do_nothing(shop, tab):
    tab.open(shop.publish(THANKS))
    code = """return Promise.all([highdraw.reward(null), highdraw.reward(name), highdraw.seen(null),
        highdraw.reward({decision: null}), highdraw.watch(document.body, null)])"""
    assert run(shop, tab, code) == [None] * 5
    assert tab.paths() == []
    assert tab.stored() == []


def test_a_sticky_visitor_keeps_one_arm_on_every_slot_and_page(shop, new_tab):
    shop.create(50, sticky=True, policy="uniform")
    tab, url = new_tab(), shop.publish(STICKY * 2)
    shown = [text for _ in range(3) for text in tab.open(url)]
    assert tab.page.evaluate("crypto.randomUUID") is None  # as on any plain http site
    assert shown == [shown[0]] * 6
    visitor = run(shop, tab, "return highdraw.visitor()")
    assert UUID(visitor).version == 4
    selects = [call for call in tab.calls if call[0].startswith("/select")]
    body = {"experiment": shop.name, "visitor": visitor, "context": ANY}
    assert selects == [("/select", body)] * 3
    shop.expect(impressions={shown[0]: 1})
    new_tab().open(url)
    shop.expect(impressions=2)


def test_a_conversion_goes_to_the_clicked_ad_and_the_click_does_not_take_its_place(shop, tab):
    shop.create(2, exposure="view")
    clicked, _ = tab.open(shop.publish(LEADS_ON + "<p style='height: 3000px'></p>" + LEADS_ON))
    tab.page.click("a")
    shop.expect(impressions={clicked: 1})
    # Ads that are merely seen afterwards do not take the credit.
    tab.open(shop.publish(LEADS_ON * 2, "/both"))
    shop.expect(impressions=3, successes=0)
    for _ in range(2):
        tab.open(shop.publish(THANKS, "/thanks"))
        shop.expect(successes={clicked: 1})
    assert len(tab.rewarded()) == 1
    eventually(lambda: tab.stored() == [])


def test_a_conversion_without_a_click_goes_to_what_was_seen(shop, tab):
    shop.create(exposure="view", sticky=True)
    [shown] = tab.open(shop.publish(STICKY))
    shop.expect(impressions=1)
    tab.open(shop.publish(THANKS, "/thanks"))
    shop.expect(successes={shown: 1})


def test_a_conversion_on_a_later_page_from_code(shop, tab):
    shop.create()
    tab.open(shop.publish(""))
    choice = run(shop, tab, "return highdraw.select(name, {goal: 'signup'})")
    tab.open(shop.publish("", "/thanks"))
    assert run(shop, tab, "return highdraw.reward(name)") == "counted"
    shop.expect(successes={choice["arm"]: 1})


BROKEN_STORAGE = {
    "blocked": "Object.defineProperty(window, 'localStorage', {get() { throw Error('denied') }})",
    "full": "for (let size = 1 << 23; size; size >>= 1)"
    "try { localStorage[size] = 'x'.repeat(size) } catch {}",
    "garbled": "localStorage['highdraw:visitor'] = '{'",
}


@pytest.mark.parametrize("trouble", BROKEN_STORAGE)
def test_broken_storage_still_gives_a_page_one_visitor_and_its_conversion(shop, tab, trouble):
    shop.create(sticky=True)
    tab.page.add_init_script(BROKEN_STORAGE[trouble])
    [shown] = tab.open(shop.publish(STICKY))
    run(shop, tab, "await highdraw.select(name, {sticky: true, goal: 'conversion'})")
    assert run(shop, tab, "return highdraw.reward(name)") == "counted"
    shop.expect(impressions={shown: 1}, successes={shown: 1})


def test_clicks_count_for_a_click_metric_and_the_conversion_is_the_reward(shop, any_tab):
    def clicks():
        return shop.api.report(shop.name)["arms"][0]["metrics"]["click"]

    shop.create(1, exposure="view", metrics={"click": {"kind": "binary"}})
    any_tab.open(shop.publish('<p data-highdraw="NAME"></p>'))
    any_tab.click("a")
    eventually(lambda: clicks()["successes"] == 1)
    shop.expect(impressions=1, successes=0)
    any_tab.open(shop.publish(THANKS, "/thanks"))
    shop.expect(impressions=1, successes=1)


def test_a_visitor_who_has_signed_in_still_counts_their_click(shop, tab):
    shop.create(sticky=True)
    url = shop.publish('<p data-highdraw="NAME" data-highdraw-sticky></p>')
    [shown] = tab.open(url)
    shop.api.select(shop.name, visitor="ann", previous_visitor=tab.run("return highdraw.visitor()"))
    assert tab.open(url) == [shown]
    assert shop.api.report(shop.name)["unrecorded"]["linked"] == 1
    tab.click("a")
    shop.expect(impressions=1, successes={shown: 1})


def test_a_stopped_experiment_shows_its_arm_and_counts_nothing(shop, tab):
    shop.create(1, sticky=True)
    shop.api.patch(f"/experiments/{shop.name}", json={"state": "stopped"})
    assert tab.open(shop.publish(STICKY)) == ["ad0"]
    tab.click("a")
    tab.open(shop.publish(THANKS, "/thanks"))
    assert tab.paths() == ["/select"]
