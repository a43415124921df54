"""In Chromium, the forms lose nothing, do things once, and say what they did."""

import pytest
from playwright.sync_api import expect

from tests.support.api import ok
from tests.support.dashboard import enter_key, observe, press
from tests.support.traffic import change


@pytest.fixture
def api(server):
    return server.api


def test_pasted_ads_are_previewed_and_a_double_click_creates_them_once(page, api):
    page.goto("/dashboard/new")
    page.get_by_label("Name", exact=True).fill("pasted")
    arms = page.get_by_label("Arms", exact=True)
    arms.fill('Name\tText\tImage\nh1\t"Tents,\nhalf ""price"""\t\nh2\tBoots\tsoon')
    press(page, "Create experiment")
    expect(page.get_by_role("alert")).to_contain_text("entry 2, image address: 'soon' is no")
    arms.fill(arms.input_value().removesuffix("soon"))
    page.get_by_label("Time to wait").fill("99999999")
    press(page, "Create experiment")
    expect(page.get_by_role("alert")).to_contain_text("must be at most 11,574,074 days")
    page.get_by_label("Time to wait").fill("7")
    press(page, "Create experiment")
    expect(page.locator("#pasted tbody tr")).to_have_text(['h1 Tents, half "price"', "h2 Boots"])
    assert api.get("/experiments/pasted").status_code == 404
    page.get_by_role("button", name="Create it with these arms").dblclick()
    expect(page.get_by_role("status")).to_have_text("The experiment is ready.")
    assert api.arms("pasted")["h1"]["payload"] == {"text": 'Tents,\nhalf "price"'}
    press(page, "h2", "link")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete arm")
    expect(page.locator("#rows a")).to_have_text(["h1"])
    page.goto("/dashboard/new")
    expect(arms).to_be_empty()


def test_every_screen_names_the_arm_that_a_stop_really_serves(page, api):
    api.create("halt", ["first", "chosen", "best"], state="stopped")
    home = "/dashboard/experiments/halt"
    page.goto(f"{home}/arms/1")
    press(page, "Show this arm instead")
    expect(page.locator("#while-stopped")).to_contain_text("Everyone sees this arm")
    for fields, why, served in [
        ({"state": "paused"}, "is paused", "first"),
        ({"state": "active", "starts_at": "2099-01-01T00:00:00Z"}, "has yet to start", "best"),
    ]:
        change(api, "chosen", "halt", **fields)
        assert api.select("halt")["arm"] == served
        for path, part, words in [
            ("", "#verdict", "everyone sees "),
            ("/arms/1", "#while-stopped", "Everyone sees "),
            ("/settings", ".facts", "Shown while stopped "),
        ]:
            page.goto(home + path)
            expect(page.locator(part)).to_contain_text(words + served)
            expect(page.locator(part)).to_contain_text(f"chosen, {why}")
        if served == "first":
            observe(api, {"first": (100, 1), "best": (100, 9)}, "halt")


def test_only_what_was_changed_is_saved_and_a_clash_is_shown(page, api):
    kept = {"tags": {"note": "two\nlines", "q": '"x"'}, "ends_at": "2099-01-01T00:00:30Z"}
    api.create("shared", [{"name": "a", "payload": {"text": "Old"}, **kept}])
    page.goto("/dashboard/experiments/shared/arms/0")
    change(api, "a", "shared", url="https://b.example/", payload={"text": "Old", "alt": "Theirs"})
    page.get_by_label("Text", exact=True).fill("Mine")
    page.get_by_label("Tags").fill(page.get_by_label("Tags").input_value() + "\nnew: 1")
    press(page, "Save changes")
    expect(page.get_by_label("Link")).to_have_value("https://b.example/")
    kept["tags"]["new"] = "1"
    saved = kept | {"payload": {"text": "Mine", "alt": "Theirs"}}
    assert saved.items() <= api.arms("shared")["a"].items()

    change(api, "a", "shared", url="https://c.example/", payload={"text": "Newer"})
    page.get_by_label("Link").fill("https://mine.example/")
    press(page, "Save changes")
    expect(page.get_by_role("alert")).to_contain_text(
        "Link: someone else changed it to “https://c."
    )
    assert api.arms("shared")["a"]["url"] == "https://c.example/"
    press(page, "Save changes")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    arm = api.arms("shared")["a"]
    assert (arm["url"], arm["payload"]) == ("https://mine.example/", {"text": "Newer"})


def test_typing_outlasts_another_button_and_an_expired_sign_in(page, api, server):
    api.create("draft")
    page.goto("/dashboard/experiments/draft/arms/0")
    text, unsaved = page.get_by_label("Text", exact=True), page.locator("#unsaved")
    text.fill("Careful words")
    page.get_by_label("Show until").fill("2020-01-01T09:00")
    press(page, "Pause arm")
    expect(unsaved).to_be_visible()
    page.context.clear_cookies()
    press(page, "Save changes")
    enter_key(page, server.key)
    expect(text).to_have_value("Careful words")
    press(page, "Save changes")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    expect(unsaved).to_be_hidden()
    arm = api.arms("draft")["a"]
    assert (arm["payload"], arm["ends_at"]) == ({"text": "Careful words"}, "2020-01-01T00:00:00Z")
    text.fill("Second thoughts")
    press(page, "Resume arm")
    expect(page.get_by_role("status")).to_contain_text("not shown, since its schedule has ended")
    press(page, "Discard it", "link")
    expect(text).to_have_value("Careful words")


def test_a_key_is_created_once_and_told_apart_from_its_namesake(page, api):
    page.goto("/dashboard/keys")
    page.get_by_label("Name", exact=True).fill("Twin")
    page.get_by_role("button", name="Create key").dblclick()
    expect(page.locator("#secret")).to_be_visible()
    assert page.reload().request.method == "GET"
    ok(api.post("/keys", json={"name": "Twin", "role": "read"}), 201)
    ids = [key["id"] for key in ok(api.get("/keys"))["items"] if key["name"] == "Twin"]
    page.reload()
    expect(page.locator("th", has_text="Twin")).to_contain_text(ids)
    assert len(ids) == 2


def test_addresses_that_are_nearly_right_lead_to_a_page(page, api):
    api.create("near")
    home = "/dashboard/experiments/near"
    for typed, reached in {
        f"{home}/?q=a": f"{home}?q=a",
        f"{home}/arms/0/state": f"{home}/arms/0",
        f"{home}/delete/": home,
        "/dashboard/keys/revoke": "/dashboard/keys",
        "/dashboard/": "/",
        "/sign-out": "/",
    }.items():
        page.goto(typed)
        expect(page).to_have_url(reached)
    page.goto(f"{home}/nothing")
    expect(page.get_by_role("alert")).to_have_text("There is no page at this address.")
    with page.context.new_page() as docs:
        docs.goto("/docs/")
        expect(docs.get_by_role("link", name="Back to the dashboard")).to_have_attribute(
            "href", "/"
        )
