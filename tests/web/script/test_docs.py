"""The examples of docs/web-pages.md, run as they stand."""

import json
import os
import re
import shutil
import subprocess

import pytest

from highdraw.settings import Settings
from scripts.build_script import OLDEST
from tests.support.docs import ROOT, blocks

PAGE = (ROOT / "docs" / "web-pages.md").read_text(encoding="utf-8")


def examples(shop, language):
    return [
        code.replace("https://highdraw.example.com", shop.service.url).replace(
            "https://shop.example.com", shop.site.url
        )
        for code in blocks("docs/web-pages.md", language)
    ]


def run(shop, command):
    if not shutil.which("curl"):
        pytest.skip("curl is not on PATH")
    environment = {"PATH": os.environ["PATH"], "KEY": shop.service.key}
    return json.loads(
        subprocess.run(command, shell=True, env=environment, capture_output=True).stdout
    )


def test_from_an_empty_site_to_learning_ads(shop, tab):
    create, read = examples(shop, "sh")[:2]
    first_page, button, leads_on, thanks = examples(shop, "html")
    [code], [policy] = examples(shop, "js"), examples(shop, "http")
    shop.name = run(shop, create)["name"]
    shop.site.pages["/"] = first_page, dict([policy.strip().split(": ", 1)])
    tab.open(shop.site.url)
    clicked = tab.page.locator("div").first.get_attribute("data-highdraw-arm")
    tab.page.click("a")
    tab.page.wait_for_url(f"{shop.site.url}/{clicked}s")
    shop.expect(successes={clicked: 1})
    assert sum(arm["successes"] for arm in run(shop, read)["arms"]) == 1

    tab.open(shop.publish(leads_on))
    tab.page.click("a")
    shop.expect(successes=1)
    tab.open(shop.publish(thanks, "/thanks"))
    shop.expect(successes=2)

    tab.open(shop.publish(f'<script type="module">{code}</script>'))
    tab.page.click("button")
    shop.expect(successes=3)

    tab.open(shop.publish(button))
    tab.page.click("a.button")
    shop.expect(successes=4)


def test_the_pricing_recipe(shop):
    create, select, order, refund = examples(shop, "sh")[2:]
    run(shop, create)
    choice = run(shop, select)
    assert run(shop, select) == choice
    assert [run(shop, order)["status"] for _ in range(2)] == ["counted", "duplicate"]
    assert shop.api.arms("price")[choice["arm"]]["revenue"] == 78
    run(shop, refund)
    arm = shop.api.arms("price")[choice["arm"]]
    assert (arm["impressions"], arm["revenue"]) == (1, 39)


def test_the_limits_shown_are_the_defaults():
    assert f"past {Settings().decisions_per_minute} decisions a minute" in PAGE
    assert f"past {Settings().rewards_per_hour} rewards an hour" in PAGE


def test_the_oldest_browsers_are_those_that_the_script_is_built_for():
    assert "".join(f"| {name} | {version} |\n" for name, version in OLDEST.items()) in PAGE


def test_each_call_is_described(shop, tab):
    tab.open(shop.publish(""))
    described = re.findall(r"^\| `highdraw\.(\w+)\(", PAGE, re.MULTILINE)
    assert described == tab.page.evaluate("Object.keys(highdraw)")
