"""Slots and the manual's component in real React, in strict mode."""

import subprocess

import pytest

from scripts.build_script import ESBUILD, ROOT
from tests.support.api import eventually
from tests.support.docs import blocks

APP = """
import { StrictMode } from "react";
import { flushSync } from "react-dom";
import { createRoot, hydrateRoot } from "react-dom/client";

const children = [
  <><b>one</b> two {0}</>,
  <><i>new</i><b>one</b> two {1}</>,
  "only text",
  "other text",
  <a href="/x">a link</a>,
  [<u key="1">1</u>, <u key="2">2</u>],
  [<u key="2">2</u>, <u key="1">1</u>, <u key="3">3</u>],
];
const apps = {
  slot: (name, step) => <p data-highdraw={name}>{children[step]}</p>,
  label: (name, step) => <p data-highdraw={name}><button key={step}>Buy {"now"}</button></p>,
  hydrated: (name) => <p data-highdraw={name}>usual</p>,
  component: (name) => <p><Ad experiment={name}>usual</Ad></p>,
};
const page = (app, ...props) => <StrictMode><main>{apps[app](...props)}</main></StrictMode>;
const element = document.getElementById("root");
let root;
window.render = async (...props) => {
  flushSync(() => (root ??= createRoot(element)).render(page(...props)));
  await new Promise((done) => setTimeout(done));
  return element.textContent;
};
window.hydrate = (...props) =>
  new Promise((done) => hydrateRoot(element, page(...props), { onRecoverableError: () => done() }));
"""


@pytest.fixture(scope="module")
def bundle():
    if not ESBUILD.exists():
        pytest.skip("needs esbuild and React, which scripts/setup installs if it finds Node.js")
    [component] = blocks("docs/web-pages.md", "jsx")
    command = [ESBUILD, "--bundle", "--loader=jsx", "--jsx=automatic"]
    return subprocess.check_output(command, input=component + APP, text=True, cwd=ROOT)


@pytest.fixture
def app(shop, bundle):
    shop.site.pages["/app.js"] = bundle, {"Content-Type": "text/javascript; charset=utf-8"}
    shop.through_site()
    stay = "<script>addEventListener('click', event => event.preventDefault())</script>"
    return lambda html="", tag="": shop.publish(
        f'{stay}<div id="root">{html}</div><script src="/app.js"></script>', tag=tag
    )


def test_react_goes_on_rendering_the_children_of_a_filled_slot(shop, any_tab, app):
    shop.create(1)
    any_tab.open(app())
    any_tab.run(f"await render('slot', '{shop.name}', 0)")
    any_tab.settle()
    for step in range(7):
        assert any_tab.run(f"return render('slot', '{shop.name}', {step})") == "ad0", step
    any_tab.click("a")
    shop.expect(impressions=1, successes=1)
    assert any_tab.run("return render('slot', undefined, 6)") == "213"
    assert any_tab.run("return render('slot', undefined, 1)") == "newone two 1"


def test_a_button_that_react_makes_anew_keeps_its_label(shop, tab, app):
    shop.create([shop.arm("Join", url=None)])
    tab.open(app())
    tab.run(f"await render('label', '{shop.name}', 0)")
    tab.settle()
    assert tab.run(f"return render('label', '{shop.name}', 1)") == "Join"
    tab.click("button")
    shop.expect(impressions=1, successes=1)


def test_a_slot_filled_before_hydration_is_served_once(shop, tab, app):
    shop.create(20)
    shown = tab.open(app('<main><p data-highdraw="NAME">usual</p></main>'))
    tab.run(f"await hydrate('hydrated', '{shop.name}')")
    assert tab.settle() == shown
    tab.click("a")
    shop.expect(impressions={shown[0]: 1}, successes={shown[0]: 1})
    assert all("not match" in str(error) or "ydrat" in str(error) for error in tab.errors)
    tab.errors.clear()  # React's development build also throws the mismatch that it recovers from


@pytest.mark.parametrize("script", ["first", "last"])
def test_the_manuals_component_selects_once_and_follows_its_experiment(shop, tab, app, script):
    other = f"{shop.name}.other"
    shop.create([shop.arm("old")])
    shop.create([shop.arm("new")], other)
    arrival = shop.site.hold(shop.script_url)
    if script == "first":
        arrival.set()
    tab.page.goto(app(tag="async"), wait_until="load" if script == "first" else "domcontentloaded")
    tab.run(f"await render('component', '{shop.name}')")
    arrival.set()
    tab.wait_for("root.textContent === 'old'")
    tab.run(f"await render('component', '{other}')")
    tab.wait_for("root.textContent === 'new'")
    tab.click("a")
    eventually(lambda: shop.counts("successes", other))
    shop.expect(impressions=1, successes=0)
    assert shop.counts("impressions", other) == {"new": 1}
