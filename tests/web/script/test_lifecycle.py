"""Prerendering, prefetching, hidden tabs and the back button.

Playwright switches these off, so here Chromium runs alone and the pages drive themselves.
"""

import os
import signal
import subprocess

import pytest

from tests.support.api import eventually
from tests.support.browser import AGENT, ARGUMENTS, UNUSED_FEATURES

SLOT = '<div data-highdraw="NAME">fallback</div>'
HELPERS = """<script>
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
const until = async (test) => { while (!await test()) await sleep(50) };
const told = () => until(async () => await (await fetch("/orders")).text() === "go");
const filled = () => until(() => document.querySelector("[data-highdraw-arm]"));
// Until a page has loaded, leaving it replaces its entry in the history.
const loaded = () => until(() => performance.getEntriesByType("navigation")[0].loadEventEnd);
let posts = 0;
const send = fetch;
fetch = (url, options) => (posts += options?.method === "POST", send(url, options));
</script>"""


@pytest.fixture
def visit(chromium, shop, tmp_path):
    processes = []

    def start(body):
        shop.publish(HELPERS + body)
        options = ["--headless", "--no-sandbox", "--disable-popup-blocking", "--no-first-run"]
        options += ["--disable-background-timer-throttling"]  # or a hidden view would take long
        options += [f"--user-agent={AGENT}", f"--user-data-dir={tmp_path}", *ARGUMENTS]
        options += [f"--disable-features={UNUSED_FEATURES}"]
        # Without something to keep it open, the headless browser may leave after the first page.
        command = [chromium, *options, "--remote-debugging-port=0", shop.site.secure_url]
        processes.append(
            subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
        )

    yield start
    for process in processes:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(shop, path):
    eventually(lambda: shop.site.hits[path])


def go_on(shop):
    shop.site.pages["/orders"] = "go", {}


def test_a_prerendered_page_counts_nothing_until_it_is_shown(shop, visit):
    shop.create()
    shop.publish(
        HELPERS + SLOT + "<script>highdraw.select('NAME', {sticky: true}).then(highdraw.reward);"
        "loaded().then(() =>"
        "fetch(`/ran/${document.prerendering}/${localStorage.length}/${posts}`))"
        "</script>",
        "/next",
    )
    visit(
        '<script type="speculationrules">{"prerender": [{"urls": ["/next"]}]}</script>'
        "<script>told().then(() => location = '/next')</script>"
    )
    wait_for(shop, "/ran/true/0/0")
    shop.expect(impressions=0)
    go_on(shop)
    shop.expect(impressions=2, successes=1)
    assert shop.site.hits["/next"] == 1
    assert not any(shop.api.report(shop.name)["unrecorded"].values())


@pytest.mark.parametrize(
    "hint",
    [
        '<link rel="prefetch" href="LINK">',
        '<script type="speculationrules">{"prefetch": [{"urls": ["LINK"]}]}</script>',
    ],
    ids=["link", "rules"],
)
def test_a_prefetch_of_a_click_link_is_declined_so_that_the_click_arrives(shop, visit, hint):
    def answered():
        lines = shop.api.get("/metrics").text.splitlines()
        return [line for line in lines if "_count" in line and "/click" in line]

    shop.create(1)
    link = f"{shop.service.url}/click/{shop.api.select(shop.name)['decision']}"
    before = answered()
    visit(f'{hint}<script>told().then(() => location = "LINK")</script>'.replace("LINK", link))
    eventually(lambda: answered() != before)
    shop.expect(successes=0)
    go_on(shop)
    wait_for(shop, "/to/ad0")
    shop.expect(successes=1)


def test_an_ad_in_a_hidden_tab_is_not_seen(shop, visit):
    shop.create(exposure="view")
    visit(
        SLOT
        + """<script>(async () => {
            document.body.style.opacity = 0;
            // How long the script has been watching, by its own timer.
            let watched = 0;
            const every = setInterval;
            setInterval = (tick, ms) => every(() => { tick(); watched += ms }, ms);
            await until(() => watched);
            const cover = open("about:blank");
            await until(() => document.hidden);
            document.body.style.opacity = 1;
            watched = posts = 0;
            await until(() => watched > 1400 || posts);
            fetch(`/hidden/${posts}`);
            await told();
            cover.close();
        })()</script>"""
    )
    wait_for(shop, "/hidden/0")
    shop.expect(impressions=0)
    go_on(shop)
    shop.expect(impressions=1)


def test_a_page_restored_by_the_back_button_keeps_its_ads_and_their_clicks(shop, visit):
    shop.create(2)
    for arm in ("ad0", "ad1"):
        shop.publish(HELPERS + "<script>loaded().then(() => history.back())</script>", f"/to/{arm}")
    visit(
        SLOT * 2
        + """<script>
        onpageshow = async ({persisted}) => {
            await filled();
            await loaded();
            await fetch("/shown/" + persisted);
            const links = [...document.querySelectorAll("a")];
            window.turn = (window.turn ?? -1) + 1;
            links[turn]?.click();
        }</script>"""
    )
    eventually(lambda: shop.site.hits["/shown/true"] == 2)
    shop.expect(impressions=2, successes=2)


@pytest.mark.parametrize("host", ["localhost", "elsewhere.test"])
def test_a_view_that_waits_for_others_outlives_its_page(shop, visit, host):
    shop.create(1, exposure="view")
    visit(
        f"""<script>loaded().then(() => highdraw.select("NAME")).then((choice) => {{
            setTimeout = () => {{}};  // so only leaving can send it
            highdraw.seen(choice);
            location = "//{host}:{shop.site.server_port}/next";
        }})</script>"""
    )
    wait_for(shop, "/next")
    shop.expect(impressions=1)
