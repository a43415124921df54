"""What slots show, and when they keep their fallback."""

from unittest.mock import ANY

import pytest

from tests.support.api import eventually
from tests.support.browser import TIMEOUT

SLOT = '<div data-highdraw="NAME">fallback</div>'


def test_each_experiment_fills_its_slots_from_one_slate(shop, tab):
    other = f"{shop.name}.other"
    shop.create(5)
    shop.create([shop.arm("other")], other)
    *ads, last = tab.open(shop.publish(SLOT * 3 + SLOT.replace("NAME", other)))
    requests = [
        {"experiment": shop.name, "slots": 3, "context": ANY},
        {"experiment": other, "slots": 1, "context": ANY},
    ]
    assert tab.calls[0] == ("/select/batch", {"requests": requests})
    assert last == "other"
    assert len(set(ads)) == 3
    shop.expect(impressions=dict.fromkeys(ads, 1))


@pytest.mark.parametrize(("arms", "slots", "filled"), [(2, 3, 2), (30, 23, 20)])
def test_slots_beyond_the_slate_keep_their_fallback(shop, tab, arms, slots, filled):
    shop.create(arms)
    texts = tab.open(shop.publish(SLOT * slots, tag="defer"))
    assert len(set(texts[:filled]) - {"fallback"}) == filled
    assert texts[filled:] == ["fallback"] * (slots - filled)
    assert tab.page.locator("[data-highdraw-state=filled]").count() == filled
    shop.expect(impressions=filled)


def test_each_kind_of_element_and_payload(shop, tab):
    url, picture, markup = f"{shop.site.url}/to", f"{shop.site.url}/p.svg", "<img src=x> & more"
    full = {"text": "Hi", "image": "/p.svg", "alt": '"><b>'}
    image = f'<img alt="&quot;&gt;&lt;b&gt;" src="{picture}">'
    cases = [  # the page, with @ for the attribute; the payload; the url; the result
        ("<div @>old</div>", full, url, f'<div><a href="{url}">{image}<span>Hi</span></a></div>'),
        ("<a @>old</a>", full, url, f'<a href="{url}">{image}<span>Hi</span></a>'),
        ('<a @ href="/x">old</a>', "Hi", None, '<a href="/x"><span>Hi</span></a>'),
        ("<a><b @>old</b></a>", "Hi", url, f'<a href="{url}"><b><span>Hi</span></b></a>'),
        ("<p @>old</p>", {"text": 0}, None, "<p><span>0</span></p>"),
        ("<p @>old</p>", markup, None, "<p><span>&lt;img src=x&gt; &amp; more</span></p>"),
        ("<p @><b>control</b></p>", None, None, "<p><b>control</b></p>"),
        ("<a @>control</a>", None, url, f'<a href="{url}">control</a>'),
        (
            '<img @ src="/old.svg">',
            {"image": picture, "alt": "A"},
            None,
            f'<img src="{picture}" srcset="" alt="A">',
        ),
    ]
    body = ""
    for number, (html, payload, link, _) in enumerate(cases):
        shop.create([{"name": "x", "payload": payload, "url": link}], f"{shop.name}.{number}")
        body += "<section>" + html.replace("@", f'data-highdraw="NAME.{number}"') + "</section>"
    tab.open(shop.publish(body))
    marked = tab.page.locator("[data-highdraw-state=filled][data-highdraw-arm=x]")
    assert marked.count() == len(cases)
    shown = tab.page.locator("section").evaluate_all(
        """all => all.map(section => section.innerHTML.replace(/ data-[^=]*="[^"]*"/g, ""))"""
    )
    assert shown == [case[-1] for case in cases]


def test_an_ad_that_cannot_be_shown_leaves_the_fallback_and_is_not_counted(shop, tab):
    payloads = [
        *(None, "", True, ["a"], {}, {"title": "a"}, {"text": {"en": "a"}}, {"image": {"a": 1}}),
        {"text": "a", "image": "/not-a-picture"},
        {"text": "a", "image": "/slow.svg"},
        {"text": "a", "image": "http://["},
        {"text": "a", "image": " JavaScript:alert(1)"},
        {"text": "a", "image": "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg'/>"},
    ]
    shop.create([shop.arm(str(n), payload=p) for n, p in enumerate(payloads)], exposure="view")
    held = []
    tab.page.route("**/slow.svg", lambda route: held.append(route))
    tab.page.clock.install()
    tab.page.goto(shop.publish(SLOT * len(payloads)), wait_until="commit")
    eventually(lambda: tab.paths() and held)
    tab.page.clock.fast_forward(TIMEOUT)
    tab.settle()
    with tab.page.expect_request_finished(lambda request: request.url.endswith("/slow.svg")):
        held[0].continue_()
    tab.page.click("div")
    # By the time that a later ad has been seen, these would have been too.
    later = f"{shop.name}.later"
    shop.create([shop.arm("later")], later, exposure="view")
    tab.add_slot(later)
    eventually(lambda: "/impression" in tab.paths() and shop.counts("impressions", later))
    assert tab.settle() == ["fallback"] * len(payloads) + ["later"]
    assert tab.paths() == ["/select/slate", "/select/slate", "/impression"]
    assert sum(warning.startswith("highdraw:") for warning in tab.warnings) == len(payloads)


def test_a_link_must_be_http_whatever_the_service_says(shop, tab):
    choices = [{"arm": "a", "payload": "ad", "url": "javascript:alert(1)", "decision": "d"}]
    tab.page.route("**/select/slate", lambda route: route.fulfill(json={"choices": choices}))
    assert tab.open(shop.publish('<a data-highdraw="NAME" href="/x">fallback</a>')) == ["fallback"]
    assert tab.page.get_attribute("a", "href") == "/x"


def test_a_slot_inside_a_fallback_is_filled_only_if_that_fallback_stays(shop, tab):
    shop.create([shop.arm("inner")])
    shop.create([shop.arm("outer")], f"{shop.name}.outer")
    body = f'<div data-highdraw="NAME.outer">{SLOT}</div><div data-highdraw="gone">{SLOT}</div>'
    assert tab.open(shop.publish(body)) == ["outer", "inner", "inner"]
    shop.expect(impressions=1)


def test_slots_added_later_share_a_slate_and_a_second_tag_changes_nothing(shop, tab):
    shop.create(4)
    again = f'<script src="{shop.service.url}/highdraw.js"></script>'
    [first] = tab.open(shop.publish(SLOT + again))
    added = SLOT.replace("NAME", shop.name) * 2
    tab.page.evaluate("html => document.body.insertAdjacentHTML('beforeend', html)", added)
    texts = tab.settle()
    assert texts[0] == first
    assert "fallback" not in texts
    assert [body["slots"] for _, body in tab.calls if "slots" in body] == [1, 2]


FAILURES = {
    "blocked": lambda route: route.abort("blockedbyclient"),
    "down": lambda route: route.fulfill(status=502, body="<h1>Bad gateway"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_blocker_or_an_outage_leaves_the_fallback_without_a_retry_storm(shop, tab, failure):
    shop.create()
    tab.page.clock.install()
    tab.page.route("**/select**/**", FAILURES[failure])
    # Settling at all shows that the script did not wait for its timeout.
    assert tab.open(shop.publish(SLOT, tag="data-timeout=600000")) == ["fallback"]
    add_slot = "document.body.append(document.querySelector('div').cloneNode(true))"
    for _ in range(10):
        tab.page.evaluate(add_slot)
    assert tab.page.evaluate("name => highdraw.select(name)", shop.name) is None
    tab.page.unroute_all()
    tab.page.clock.run_for(31_000)
    assert tab.paths() == ["/select/slate"]
    assert tab.page.evaluate("name => highdraw.select(name)", shop.name)["decision"]


def test_a_late_answer_does_not_replace_the_fallback(shop, tab):
    shop.create(exposure="view")
    shop.create([shop.arm("later")], f"{shop.name}.later")
    held = []
    tab.page.route("**/select/slate", lambda route: held.append(route))
    tab.page.clock.install()
    tab.go(shop.publish(SLOT, tag="data-timeout=600000"))
    eventually(lambda: tab.paths() and held)
    tab.page.clock.fast_forward(600_000)
    assert tab.settle() == ["fallback"]
    held[0].fulfill(json={"choices": [{"arm": "a", "payload": "late", "decision": "d"}]})
    tab.page.unroute_all()
    assert tab.add_slot(f"{shop.name}.later")[0] == "fallback"


@pytest.mark.parametrize(
    ("fields", "hint"), [({"origins": []}, "origins"), ({"sticky": True}, "sticky")]
)
def test_a_refusal_leaves_the_fallback_and_the_console_says_why(shop, tab, fields, hint):
    shop.create(**fields)
    assert tab.open(shop.publish(SLOT)) == ["fallback"]
    assert [w for w in tab.warnings if w.startswith("highdraw:") and hint in w]
