"""Views and clicks."""

import pytest

from tests.support.api import eventually

SLOT = '<div data-highdraw="NAME">fallback</div>'
STAY = "<script>addEventListener('click', event => event.preventDefault())</script>"


def placed(name, style, tag="div"):
    return f'<{tag} data-highdraw="NAME" id="{name}" style="position:absolute;{style}"></{tag}>'


def arms_of(tab, *ids):
    return {tab.page.get_attribute(f"#{id}", "data-highdraw-arm"): 1 for id in ids}


def test_an_ad_is_seen_when_half_of_it_has_been_in_view_for_a_second(shop, tab):
    shop.create(8, exposure="view")
    styles = {  # the window is 600 high
        "half": "top:500px;height:200px",
        "tall": "top:0;height:5000px",
        "less": "top:504px;height:200px",
        "tall-but-low": "top:320px;height:5000px",
        "below": "top:3000px",
        "none": "top:0;display:none",
        "hidden": "top:0;visibility:hidden",
        "clear": "top:0;opacity:0",
    }
    tab.open(shop.publish("".join(placed(*item) for item in styles.items())))
    shop.expect(impressions=arms_of(tab, "half", "tall"))
    waited = tab.page.evaluate(
        """() => new Promise(done => {
            const started = performance.now(), send = fetch;
            fetch = (...call) => (done(performance.now() - started), send(...call));
            document.getElementById("hidden").style.visibility = "";
        })"""
    )
    assert waited >= 1290  # a second, and the moment for which views wait for each other
    shop.expect(impressions=arms_of(tab, "half", "tall", "hidden"))
    assert tab.paths() == ["/select/slate", "/impression/batch", "/impression"]
    tab.page.evaluate("scrollTo(0, 2900)")
    shop.expect(impressions=arms_of(tab, "half", "tall", "hidden", "below", "tall-but-low"))


def test_glimpses_do_not_add_up_to_a_view(shop, tab):
    shop.create(1, exposure="view")
    tab.page.clock.install(time=0)
    tab.open(shop.publish(placed("below", "top:3000px")))
    tab.page.clock.pause_at(3600)

    def look(at, milliseconds):
        # Observers are told in the order of their making, so the script's knows by then.
        tab.page.evaluate(
            """top => new Promise(done => {
                scrollTo(0, top);
                new IntersectionObserver(done).observe(document.getElementById("below"));
            })""",
            at,
        )
        tab.page.clock.run_for(milliseconds)

    for _ in range(3):
        look(2900, 900)
        look(0, 100)
    look(0, 500)
    assert "/impression" not in tab.paths()
    look(2900, 1500)
    shop.expect(impressions=1)


def test_an_inline_slot_is_judged_by_its_image(shop, tab):
    shop.create([shop.arm("a", payload={"image": "/200-high.svg"})], exposure="view")
    tab.open(shop.publish('<div style="margin-top:450px"><a data-highdraw="NAME"></a></div>'))
    shop.expect(impressions=1)


@pytest.mark.parametrize("how", ["left", "middle", "control", "keyboard"])
def test_a_click_that_leaves_at_once_for_another_origin_counts(shop, tab, how):
    elsewhere = shop.site.url.replace("shop", "elsewhere")
    shop.create([shop.arm("a", url=f"{elsewhere}/landing")], exposure="view")
    tab.open(shop.publish(SLOT, headers={"Referrer-Policy": "no-referrer"}))
    link = tab.page.locator("a")
    {
        "left": link.click,
        "middle": lambda: link.click(button="middle"),
        "control": lambda: link.click(modifiers=["Control"]),
        "keyboard": lambda: link.press("Enter"),
    }[how]()
    eventually(lambda: tab.paths() and shop.site.hits["/landing"])
    shop.expect(successes=1, impressions=1)


def test_a_click_outlives_its_page_on_a_slow_network(shop, tab):
    shop.create(1)
    shop.through_site()
    tab.open(shop.publish(SLOT))
    shop.site.passing_calls_on.clear()
    tab.page.click("a")
    tab.page.wait_for_url("**/to/ad0")
    assert shop.total("successes") == 0
    shop.site.passing_calls_on.set()
    shop.expect(successes=1)


def test_only_a_click_on_the_link_counts_and_it_is_sent_once(shop, tab):
    shop.create(1)
    tab.open(shop.publish(STAY + SLOT))
    tab.page.click("div", position={"x": 500, "y": 5})
    tab.page.click("a", button="right")
    assert "/reward" not in tab.paths()
    tab.page.dblclick("a")
    shop.expect(successes=1)
    assert tab.paths().count("/reward") == 1


def test_a_label_within_a_button_counts_the_buttons_keyboard_click(shop, tab):
    shop.create([shop.arm("a", url=None)])
    tab.open(shop.publish('<button><span data-highdraw="NAME">Buy</span></button>'))
    tab.page.press("button", "Space")
    shop.expect(successes=1)


def test_a_crawler_that_runs_scripts_is_served_but_not_counted(shop, new_tab):
    shop.create(1)
    crawler = new_tab("Mozilla/5.0 (compatible; Googlebot/2.1)")
    assert crawler.open(shop.publish(STAY + SLOT)) == ["ad0"]
    crawler.page.click("a")
    assert (
        crawler.page.evaluate("name => highdraw.select(name).then(highdraw.seen)", shop.name)
        is None
    )
    assert crawler.paths() == ["/select/slate", "/select"]
    shop.expect(impressions=0)
    assert shop.api.report(shop.name)["unrecorded"]["bot"] == 2


def test_a_strict_policy_is_enough_and_nothing_is_stored_or_preflighted(shop, tab):
    shop.create([shop.arm("a", payload={"text": "Hi", "image": "/a.svg"})], exposure="view")
    service = shop.service.url
    headers = {
        "Content-Security-Policy": f"default-src 'none'; script-src {service}; connect-src "
        f"{service}; img-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'",
        "Cross-Origin-Embedder-Policy": "require-corp",
        "Referrer-Policy": "no-referrer",
    }
    shop.publish(SLOT, headers=headers)
    assert tab.open(shop.site.secure_url) == ["Hi"]
    eventually(lambda: "/impression" in tab.paths())
    shop.expect(impressions=1)
    tab.page.click("a", button="middle")
    shop.expect(successes=1)
    assert tab.warnings == []
    assert tab.stored() == []
    metrics = shop.api.get("/metrics").text
    assert 'method="POST"' in metrics
    assert 'method="OPTIONS"' not in metrics


def test_a_person_in_an_apps_browser_counts_and_can_read_about_a_dead_link(shop, new_tab):
    shop.create(1)
    tab = new_tab(
        "Mozilla/5.0 (Linux; Android 15; Pixel 9 Build/AP3A.240617.008; wv) AppleWebKit/537.36 "
        "(KHTML, like Gecko) Chrome/150.0.0.0 Mobile Safari/537.36 MetaIAB Facebook"
    )
    tab.open(shop.publish(SLOT))
    link = f"{shop.service.url}/click/{shop.api.select(shop.name)['decision']}"
    tab.go(f"{link}.")
    shop.expect(impressions=2, successes=1)
    tab.go(link[:-9])
    assert tab.page.text_content("h1") == "This link does not work"
