"""What the script says about a visitor."""

from datetime import datetime

import pytest

from highdraw.web.script.features import PAGE_FEATURES

SLOT = '<div data-highdraw="NAME" {}></div>'
MAC = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) Version/18.0 Safari/605.1.15"


def contexts(tab):
    return [body["context"] for path, body in tab.calls if path.startswith("/select")]


def test_a_page_sends_what_the_dashboard_offers(shop, tab):
    shop.create(features={name: each.type for name, each in PAGE_FEATURES.items()})
    tab.page.clock.set_fixed_time(datetime(2027, 1, 3, 21, 30).astimezone())
    tab.page.add_init_script("Object.defineProperty(navigator, 'language', {value: 'de-AT'})")
    tab.page.goto(shop.publish(SLOT.format("")), referer="http://news.test:81/story?secret")
    tab.settle()
    values = ["desktop", "de", "news.test", "sunday", 21]
    assert contexts(tab) == [dict(zip(PAGE_FEATURES, values, strict=True))]
    shop.api.select(shop.name, context=contexts(tab)[0])  # with a key, a wrong type is refused


@pytest.mark.parametrize(
    ("agent", "touch_points", "device"),
    [
        ("Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) Mobile/15E148", 5, "phone"),
        ("Mozilla/5.0 (Linux; Android 10; K) Chrome/150.0.0.0 Mobile Safari/537.36", 5, "phone"),
        ("Mozilla/5.0 (Linux; Android 10; K) Chrome/150.0.0.0 Safari/537.36", 5, "tablet"),
        ("Mozilla/5.0 (iPad; CPU OS 12_0 like Mac OS X) Mobile/15E148", 5, "tablet"),
        ("Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/150.0.0.0", 10, "desktop"),
        (MAC, 5, "tablet"),
        (MAC, 0, "desktop"),
    ],
)
def test_devices(shop, new_tab, agent, touch_points, device):
    shop.create()
    tab = new_tab(agent)
    touch = f"Object.defineProperty(navigator, 'maxTouchPoints', {{value: {touch_points}}})"
    tab.page.add_init_script(touch)
    tab.open(shop.publish(SLOT.format("")))
    assert [(each["device"], each["referrer"]) for each in contexts(tab)] == [(device, None)]


@pytest.mark.parametrize("sticky", [False, True])
def test_a_page_adds_its_own_context_and_a_mistake_costs_no_ad(shop, tab, sticky):
    shop.create(features={"plan": "category", "age": "number"}, sticky=sticky)
    added = ['{"plan": "paid", "device": "tv"}', "{plan", '{"age": "old"}']
    marks = (f"data-highdraw-context='{each}'" + " data-highdraw-sticky" * sticky for each in added)
    tag = """data-highdraw-context='{"plan": "free", "shop": 7}'"""
    assert all(tab.open(shop.publish("".join(map(SLOT.format, marks)), tag=tag)))
    assert any("is not JSON" in warning for warning in tab.warnings)
    call = f"highdraw.select('{shop.name}', {{sticky: {int(sticky)}, context: {{age: 30}}}})"
    assert tab.page.evaluate(call)["decision"]
    of_slots, of_call = contexts(tab)
    assert {"plan": "paid", "device": "tv", "age": "old", "shop": 7}.items() <= of_slots.items()
    assert {"plan": "free", "device": "desktop", "age": 30}.items() <= of_call.items()
