"""The manual's examples for web pages, run as they stand."""

import re

from highdraw.settings import Settings
from scripts.build_script import OLDEST
from tests.support.browser import be_patient
from tests.support.docs import ROOT, blocks, run_shell

PAGE = (ROOT / "docs" / "web-pages.md").read_text(encoding="utf-8")


def examples(shop, page, language):
    return [
        code.replace("http://127.0.0.1:8000", shop.service.url)
        .replace("https://highdraw.example.com", shop.service.url)
        .replace("http://localhost:8080", shop.site.url)
        for code in blocks(f"docs/{page}.md", language)
    ]


def test_a_banner(shop, tab):
    create, read, personalise = examples(shop, "guides/banner", "sh")[:3]
    [page] = examples(shop, "guides/banner", "html")
    [code], [policy] = (examples(shop, "web-pages", language) for language in ("js", "http"))
    shop.name = "ads"
    run_shell(create, shop.service)
    be_patient(tab.page)
    shop.site.pages["/"] = page, dict([policy.strip().split(": ", 1)])
    tab.open(shop.site.url)
    clicked = tab.page.locator("div").first.get_attribute("data-highdraw-arm")
    tab.page.click("a")
    tab.page.wait_for_url(f"{shop.site.url}/{clicked}s")
    shop.expect(successes={clicked: 1})
    run_shell(read + personalise, shop.service)

    tab.open(shop.publish(f'<script type="module">{code}</script>'))
    tab.page.click("button")
    shop.expect(successes=2)


def test_a_button(shop, tab):
    create, read = examples(shop, "guides/button", "sh")
    button, welcome = examples(shop, "guides/button", "html")
    shop.name = "sign-up"
    run_shell(create, shop.service)
    be_patient(tab.page)
    shop.site.pages.update({"/": (button, {}), "/welcome": (welcome, {})})
    [words] = tab.open(shop.site.url)
    arm = tab.page.locator("[data-highdraw]").get_attribute("data-highdraw-arm")
    payload = shop.api.arms(shop.name)[arm]["payload"]
    assert words.strip() == (payload["text"] if payload else "Sign up")
    tab.page.click("a.button")
    tab.page.wait_for_url(f"{shop.site.url}/sign-up")
    shop.expect(impressions={arm: 1}, successes=0)
    tab.open(f"{shop.site.url}/welcome")
    shop.expect(successes={arm: 1})
    run_shell(read, shop.service)


def test_the_limits_shown_are_the_defaults():
    assert f"past {Settings().decisions_per_minute} decisions a minute" in PAGE
    assert f"past {Settings().rewards_per_hour} rewards an hour" in PAGE


def test_the_oldest_browsers_are_those_that_the_script_is_built_for():
    assert "".join(f"| {name} | {version} |\n" for name, version in OLDEST.items()) in PAGE


def test_each_call_is_described(shop, tab):
    tab.open(shop.publish(""))
    described = re.findall(r"^\| `highdraw\.(\w+)\(", PAGE, re.MULTILINE)
    assert described == tab.page.evaluate("Object.keys(highdraw)")
