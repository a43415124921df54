"""The dashboard in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.api import AWKWARD_NAMES, ok
from tests.support.browser import be_patient
from tests.support.dashboard import enter_key, observe, press
from tests.support.traffic import differing_tastes

SQUARE = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'


@pytest.fixture
def api(server):
    return server.api


def test_the_form_asks_for_the_settings_of_the_chosen_kind(page, api):
    press(page, "New experiment", "link")
    cap, sigma = page.get_by_label("Most that one visit"), page.get_by_label("Standard deviation")
    expect(cap).to_be_hidden()
    page.get_by_label("Revenue").check()
    expect(sigma).to_be_hidden()
    cap.fill("5")
    page.get_by_label("Any number, such as").check()
    expect(cap).to_be_hidden()
    sigma.fill("2.5")
    page.get_by_label("Name", exact=True).fill("ratings")
    page.get_by_label("Arms", exact=True).fill("a")
    press(page, "Create experiment")
    press(page, "Settings", "link")
    expect(page.locator(".facts")).to_contain_text("Standard deviation of a score2.5")
    assert ok(api.get("/experiments/ratings"))["reward"] == {"kind": "gaussian", "sigma": 2.5}


def test_creating_an_experiment_and_managing_its_arms(page, api):
    names = [name for name in AWKWARD_NAMES if "\n" not in name]
    press(page, "New experiment", "link")
    page.get_by_label("Name", exact=True).fill("spring sale")
    page.get_by_label("Arms", exact=True).fill("\n".join(names))
    press(page, "Create experiment")
    expect(page.get_by_role("alert")).to_be_focused()
    page.get_by_label("Name", exact=True).fill("spring")
    press(page, "Create experiment")
    expect(page.locator("#verdict")).to_contain_text("No traffic has been counted yet")
    assert list(api.arms("spring")) == names

    for name in names:
        press(page, f"Pause {name}")
        expect(page.get_by_role("button", name=f"Resume {name}", exact=True)).to_be_visible()
    press(page, "home/top", "link")
    press(page, "Retire arm")
    press(page, "Stop experiment")
    expect(page.locator("#state")).to_have_text("Stopped")
    press(page, "Resume experiment")
    expect(page.locator("#state")).to_have_text("Running")
    assert [arm["state"] for arm in api.arms("spring").values()] == ["retired"] + ["paused"] * 5


def test_an_arm_is_scheduled_in_local_time_and_previewed_without_loading_anything(page, api):
    api.create("later")
    image = "http://images.test/a.png"
    page.route(image, lambda route: route.fulfill(body=SQUARE, content_type="image/svg+xml"))
    page.goto("/dashboard/experiments/later/arms")
    page.get_by_label("Name", exact=True).fill("..")
    page.get_by_label("Text", exact=True).fill("<img src=x> & more")
    page.get_by_label("Image address").fill(image)
    page.get_by_label("Show from").fill("2099-01-01T09:00")
    press(page, "Add this arm")
    expect(page.locator(".preview .words")).to_have_text("<img src=x> & more")
    expect(page.get_by_label("Show from")).to_have_value("2099-01-01T09:00")
    page.get_by_label("Show until").fill("2099-01-02T12:30")
    press(page, "Save changes")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    arm = api.arms("later")[".."]
    assert (arm["starts_at"], arm["ends_at"]) == ("2099-01-01T00:00:00Z", "2099-01-02T03:30:00Z")
    assert not page.outside
    press(page, "Load the image from images.test", "link")
    expect(page.locator(".preview img")).to_have_js_property("naturalWidth", 9)
    assert page.outside == [image]


def test_charts_show_names_as_text_and_fit_a_dark_phone(page, api):
    names = [*AWKWARD_NAMES[:5], "W" * 200]
    api.create("awkward", names)
    observe(api, {name: (1000, 30 + i) for i, name in enumerate(names)}, "awkward")
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    page.goto("/dashboard/experiments/awkward")
    for chart in ("#beliefs", "#shares", "#rates"):
        expect(page.locator(f"{chart} .trace")).to_have_count(6)
    page.locator("#shares").hover()
    for name in names[:5]:
        expect(page.locator("#shares .hoverlayer")).to_contain_text(name)
    page.mouse.move(0, 0)
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 23)")
    for path in ("", "/embed", "/files", "/settings", "/arms/5", "/../../.."):
        if path:
            page.goto(f"/dashboard/experiments/awkward{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert not page.outside


def test_refreshing_leaves_typing_and_focus_alone(page, api):
    api.create("live", [f"Ad {i}" for i in range(30)])
    page.clock.install()
    page.goto("/dashboard/experiments/live")
    search = page.get_by_role("searchbox")
    search.fill("half typ")
    observe(api, {"Ad 3": (500, 50), "Ad 4": (500, 10)}, "live")
    page.clock.fast_forward(61_000)
    expect(page.locator("#verdict h2")).to_contain_text("Ad 3")
    expect(page.locator("#beliefs .scatterlayer .trace")).to_have_count(2)
    expect(search).to_be_focused()
    expect(search).to_have_value("half typ")

    button = page.get_by_role("button", name="Pause Ad 4")
    button.focus()
    observe(api, {"Ad 4": (1000, 900)}, "live")
    page.clock.fast_forward(61_000)
    expect(page.locator("#arm-4")).to_contain_text("1,500")
    expect(button).to_be_focused()

    ok(api.delete("/experiments/live"), 204)
    page.clock.fast_forward(61_000)
    expect(page.get_by_role("status")).to_have_text("This experiment has been deleted.")


def test_an_upload_is_checked_first_and_the_file_is_chosen_once(page, api):
    api.create("report", ["=1+1", "春のセール"])
    rows = "\ufeffDate;Ad;Impressions;Clicks\r\n03/04/2026;=1+1;900;9\r\n03/04/2026;春のセール;50;5"
    page.goto("/dashboard/experiments/report/files")
    page.get_by_label("Traffic from somewhere else").check()
    file = {"name": "report.csv", "mimeType": "text/csv", "buffer": rows.encode()}
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_label("Time zone").fill("Europe/Berlin")
    press(page, "Check the file")
    expect(page.get_by_role("alert")).to_contain_text("“Day comes first”")
    page.get_by_label("Day comes first").select_option("true")
    press(page, "Check the file")
    expect(page.locator("#outcome")).to_contain_text("nothing has changed yet")
    assert api.total("impressions", "report") == 0
    press(page, "Upload 2 rows")
    expect(page.locator("#outcome")).to_contain_text("The file was uploaded")
    assert api.total("impressions", "report") == 950
    with page.expect_download() as download:
        press(page, "Download CSV", "link")
    assert download.value.suggested_filename == "report-decisions.csv"


def test_the_copied_snippet_shows_an_ad(page, api, server):
    shop = "http://localhost:" + str(server.port)
    api.create("snippet", [{"name": "a", "payload": {"text": "Tents"}}], origins=[shop])
    page.context.grant_permissions(["clipboard-read", "clipboard-write", "local-network-access"])
    page.goto("/dashboard/experiments/snippet/embed")
    press(page, "Copy the snippet")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    snippet = page.evaluate("navigator.clipboard.readText()")
    page.route(f"{shop}/", lambda route: route.fulfill(body=snippet, content_type="text/html"))
    be_patient(page)
    page.goto(shop)
    expect(page.locator("[data-highdraw]")).to_have_text("Tents")


def test_a_new_key_signs_in_until_it_is_revoked(page, browser, server):
    press(page, "Keys", "link")
    page.get_by_label("Name", exact=True).fill("<b>Sales</b>")
    press(page, "Create key")
    # Here the browser sends no Sec-Fetch-Site, as on any plain http but loopback's.
    with browser.new_page(base_url=f"http://highdraw.test:{server.port}") as colleague:
        colleague.goto("/")
        enter_key(colleague, page.locator("#secret").inner_text())
        page.once("dialog", lambda dialog: dialog.accept())
        press(page, "Revoke <b>Sales</b>")
        expect(page.get_by_role("status")).to_have_text("The key was revoked.")
        colleague.reload()
        expect(colleague.get_by_role("heading")).to_have_text("Sign in")
    press(page, "Sign out")
    page.goto("/")
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_a_page_on_another_port_cannot_send_a_form(page, api, server):
    api.create("guarded")
    action = f"{server.url}/dashboard/experiments/guarded/state"
    form = (
        f'<form method=post action="{action}"><button name=state value=stopped>Go</button></form>'
    )
    neighbour = f"http://127.0.0.1:{server.port + 1}/"  # answered by the route, not by a server
    page.route(neighbour, lambda route: route.fulfill(body=form, content_type="text/html"))
    page.goto(neighbour)
    press(page, "Go")
    expect(page.get_by_role("alert")).to_contain_text("not sent from the dashboard")
    assert ok(api.get("/experiments/guarded"))["state"] == "running"


def test_personalising_by_device_and_reading_who_prefers_what(page, api):
    api.create("tastes", features={"plan": "category"}, seed=1)
    page.goto("/dashboard/experiments/tastes/embed")
    page.locator("#personalise").get_by_role("link", name="settings").click()
    page.get_by_label("Device").check()
    press(page, "Save settings")
    expect(page.get_by_label("Device")).to_be_checked()
    press(page, "Results", "link")
    expect(page.locator("#tastes")).to_contain_text("no results by device yet")
    differing_tastes(api, "tastes")
    # After a refresh that was slow, the page rests for up to a minute.
    expect(page.locator("#tastes")).to_contain_text(
        "a does best where device is phone.", timeout=90_000
    )
    press(page, "plan", "link")
    expect(page.locator("#grid tbody th")).to_contain_text(["paid"])
