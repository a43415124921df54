"""The snippets of the Embed page, pasted into a site as they stand."""

import re
from html import unescape
from urllib.parse import parse_qs

import pytest

from tests.support.api import Api, eventually


@pytest.fixture
def dashboard(shop):
    with Api(shop.service.url) as client:
        client.post("/sign-in", data={"key": shop.service.key})
        yield client


@pytest.fixture
def paste(shop, dashboard):
    def publish(id, path="/", change=str):
        page = dashboard.get(f"/dashboard/experiments/{shop.name}/embed").text
        snippet = unescape(re.search(f'<pre id="{id}".*?>(.*?)</pre>', page, re.DOTALL)[1])
        patient = snippet.replace("></script>", " data-timeout=20000></script>")
        shop.site.pages[path] = f"<!doctype html>{change(patient)}", {}
        return shop.site.url + path

    return publish


def test_the_page_does_not_wait_for_a_service_that_hangs(shop, tab, paste):
    shop.create()
    shop.site.hold("/highdraw.js")
    own = '<script type="module">document.title = "ran"</script>'
    url = paste("snippet", change=lambda html: html.replace(shop.service.url, "") + own)
    tab.page.goto(url, wait_until="domcontentloaded")
    assert tab.page.title() == "ran"
    assert tab.run("return typeof highdraw") == "undefined"


@pytest.mark.parametrize("payload", ["Words", {"text": "Words", "image": "/banner.svg"}])
def test_the_snippet_reserves_its_space(shop, tab, paste, payload):
    shop.create([shop.arm("control", payload=None, state="paused"), shop.arm("a", payload=payload)])
    below = "<p id=below></p><script>before = below.offsetTop</script>"
    assert tab.open(paste("snippet", change=lambda html: html + below)) == ["Words"]
    assert tab.run("return below.offsetTop - before") == 0


def test_the_recipes_for_a_button_and_a_headline(shop, tab, paste):
    shop.create([shop.arm("Join", url=None)])
    assert tab.open(paste("button")) == ["Join"]
    tab.click("a.button")
    tab.page.wait_for_url("**/sign-up")
    shop.expect(successes=1)
    assert tab.open(paste("headline")) == ["Join"]
    tab.open(paste("converted", "/thanks"))
    shop.expect(impressions=2, successes=2)


def test_the_server_gets_the_decision_of_an_order(shop, tab, paste):
    shop.create(1, reward={"kind": "revenue", "cap": 500})
    tab.open(paste("snippet"))
    tab.open(paste("form", "/basket"))
    tab.click("button")
    [(_, form)] = eventually(lambda: shop.site.posted)
    assert shop.api.reward(decision=parse_qs(form)["decision"][0], value=78) == "counted"
    shop.expect(revenue=78)


def test_an_experiment_from_the_dashboard_does_not_count_an_ad_that_was_never_shown(
    shop, tab, dashboard, paste
):
    tab.page.context.add_cookies(
        [{"name": k, "value": v, "url": shop.service.url} for k, v in dashboard.cookies.items()]
    )
    tab.go(f"{shop.service.url}/dashboard/new")
    arms = f"broken\t{shop.site.url}\tWords\t{shop.site.url}/no-image"
    for field, text in {"name": shop.name, "arms": arms, "origins": shop.site.url}.items():
        tab.page.fill(f"form [name={field}]", text)
    for _ in ("preview", "create"):
        with tab.page.expect_navigation():
            tab.page.click("form.card button.primary")
    assert tab.open(paste("snippet")) == ["Your usual content"]
    assert shop.site.hits["/no-image"]
    assert shop.total("impressions") == 0
