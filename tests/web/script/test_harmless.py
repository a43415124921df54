"""The script must not hold up, break or move the page."""

import pytest

from tests.support.api import eventually

WRAPPED = '<div data-highdraw="NAME">{}</div>'
STICKY = '<p data-highdraw="NAME" data-highdraw-sticky>usual</p>'


def test_ready_callbacks_run_whichever_comes_first_and_one_that_fails_stops_no_other(shop, any_tab):
    push = "(window.highdrawReady ||= []).push"
    early = f"""<script>ran = []; onunhandledrejection = (event) => event.preventDefault();
        {push}(() => {{ throw Error() }}); {push}((api) => ran.push(api === highdraw))</script>"""
    shop.site.pages["/"] = f'{early}<script src="{shop.script_url}" async></script>', {}
    any_tab.open(shop.site.url)
    any_tab.run(f"{push}((api) => ran.push(api === highdraw))")
    assert any_tab.run("return ran") == [True, True]


def test_a_text_arm_relabels_a_button_or_headline_and_leaves_the_rest(shop, any_tab):
    shop.create([shop.arm("a", payload={"text": "Join"}, url=None)], sticky=True)
    icon = '<svg width="9" height="9"><title>Arrow</title></svg>'
    cases = [
        '<a class="btn" href="/form">@</a>',
        f'<button class="btn" type="button">{icon}<b>@</b></button>',
        '<p><input type="submit" value="@"></p>',
        "\n <h2><em>@</em></h2>\n",
    ]
    slot = '<div data-highdraw="NAME" data-highdraw-sticky>{}</div>'
    any_tab.open(shop.publish("".join(slot.format(case.replace("@", "Old")) for case in cases)))
    shown = any_tab.run("return [...document.querySelectorAll('div')].map(slot => slot.innerHTML)")
    assert shown == [case.replace("@", "Join") for case in cases]

    rewrite = (
        "document.querySelector('b').textContent = '{}'; await 0; return document.body.innerText"
    )
    assert "Sending" in any_tab.run(rewrite.format("Sending"))
    assert "Old" not in any_tab.run(rewrite.format("Old"))
    any_tab.click("a")
    eventually(lambda: shop.site.hits["/form"])
    shop.expect(successes=1)


def test_an_arm_with_a_link_takes_over_a_plain_link_and_nothing_else(shop, tab):
    shop.create([shop.arm(name, payload="Ad", url="https://a.test/") for name in "abc"])
    fallbacks = ['<a class="btn" href="/">Old</a>', '<a><img src="/a.svg"></a>', "See <a>terms</a>"]
    tab.open(shop.publish("".join(map(WRAPPED.format, fallbacks))))
    ad = 'href="https://a.test/"><span>Ad</span></a>'
    shown = [slot.inner_html() for slot in tab.page.locator("div").all()]
    assert shown == [f'<a class="btn" {ad}', f"<a {ad}", f"<a {ad}"]


@pytest.mark.parametrize("url", [None, "https://a.test/"])
def test_another_script_that_rewrites_the_words_is_not_fought(shop, tab, url):
    shop.create([shop.arm("a", payload="Hi :)", url=url)])
    emoji = """<script>rounds = 0; new MutationObserver(() => {
        const words = document.querySelector("a span") ?? document.querySelector("a");
        if (words?.textContent.includes(":)") && rounds++ < 99) words.innerHTML = "Hi <img>";
    }).observe(document, {subtree: true, childList: true, characterData: true})</script>"""
    assert tab.open(shop.publish(emoji + WRAPPED.format("<a>Old</a>"))) == ["Hi "]
    assert tab.run("return rounds") == 1


def test_a_late_ad_is_shown_only_where_it_moves_nothing(shop, any_tab):
    shop.create([shop.arm(name, payload={"image": "/late.svg"}) for name in "abc"], exposure="view")
    image = shop.site.hold("/late.svg")
    slots = [
        '<div data-highdraw="NAME" style="min-height: 210px">reserved</div>',
        '<div data-highdraw="NAME">not reserved</div><button>Pay</button>',
        '<div data-highdraw="NAME" style="margin-top: 3000px">out of sight</div><p>End',
    ]
    any_tab.open(shop.publish("<p>"))  # loaded first, since a held image would delay that
    any_tab.run(f"document.body.innerHTML = `{''.join(slots).replace('NAME', shop.name)}`")
    where = "return document.querySelector('button').offsetTop"
    before = any_tab.run(where)
    eventually(lambda: shop.site.hits["/late.svg"])
    any_tab.run("const now = Date.now; Date.now = () => now() + 10_001")  # half of the timeout
    image.set()
    assert any_tab.settle() == ["", "not reserved", ""]
    assert any_tab.run(where) == before
    shop.expect(impressions=1)


def test_a_returning_visitor_sees_their_label_before_the_service_answers(shop, any_tab):
    shop.create(20, sticky=True)
    shop.through_site()
    url = shop.publish(STICKY)
    [label] = any_tab.open(url)
    shop.site.passing_calls_on.clear()
    first_frame = "<script>requestAnimationFrame(() => first = document.body.innerText)</script>"
    any_tab.go(shop.publish(STICKY + first_frame, "/again"))
    assert any_tab.wait_for("window.first").strip() == label

    shop.api.patch(f"/experiments/{shop.name}/arms/{label}", json={"state": "paused"})
    shop.site.passing_calls_on.set()
    [moved_to] = any_tab.settle()
    assert moved_to not in (label, "usual")
    shop.api.delete(f"/experiments/{shop.name}")
    assert [any_tab.open(url), any_tab.open(url)] == [[moved_to], ["usual"]]


def test_nothing_newer_than_the_oldest_browsers_is_needed(shop, tab):
    shop.create([shop.arm("a", payload={"text": "Hi", "image": "/a.svg"})], exposure="view")
    tab.page.add_init_script(
        """delete AbortSignal.timeout, delete AbortSignal.any, delete Promise.withResolvers,
        delete Element.prototype.checkVisibility, delete Array.prototype.at, delete Object.hasOwn,
        delete Array.prototype.findLast, delete window.structuredClone"""
    )
    assert tab.open(shop.publish(WRAPPED.format(""))) == ["Hi"]
    shop.expect(impressions=1)
