"""A person at the dashboard, with and without a browser."""

import html
import re

from playwright.sync_api import expect

from .api import ok

ADS = "/dashboard/experiments/ads"


def sign_in(worker, key=None, **headers):
    """A client that holds the cookie, and sends the Origin that a browser would."""
    person = worker.client(None, {"origin": "http://highdraw.test", **headers})
    done(person.post("/sign-in", data={"key": key or worker.settings.current_admin_key()}))
    return person


def key_for(api, role):
    return ok(api.post("/keys", json={"name": f"{role} key", "role": role}), 201)


def done(response):
    """Asserts that a form was accepted, and returns where it leads."""
    assert response.status_code == 303, text_of(response, None)
    return response.headers["location"]


def text_of(response, status=200):
    """What a person would read."""
    assert status in (None, response.status_code), response.text
    assert response.headers["content-type"] == "text/html; charset=utf-8"
    tags = re.sub(r"(?s)<script.*?</script>|</?bdi>", "", response.text)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", tags)).split())


def filled_in(response):
    """A page's text fields, as a browser would send them."""
    inputs = re.findall(r'<input id="([\w:-]+)"[^>]* value="([^"]*)">', response.text)
    areas = re.findall(r'(?s)<textarea id="(\w+)"[^>]*>\n(.*?)</textarea>', response.text)
    return {name: html.unescape(value) for name, value in inputs + areas}


def enter_key(page, key):
    expect(page.get_by_label("Key")).to_be_focused()
    page.keyboard.insert_text(key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def observe(api, counts, experiment="ads"):
    """`counts` gives each arm's impressions and successes."""
    rows = [
        {"id": f"{shown} {arm}"[:200], "arm": arm, "impressions": shown, "successes": clicked}
        for arm, (shown, clicked) in counts.items()
    ]
    receipt = ok(api.post(f"/experiments/{experiment}/observations", json={"observations": rows}))
    assert receipt["counted"] == len(rows), receipt
