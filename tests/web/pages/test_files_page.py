import re

from playwright.sync_api import expect

from tests.support.dashboard import ADS, press, sign_in, text_of
from tests.support.uploads import lines

REVENUE = {"kind": "revenue", "cap": 500}


def choose(page, content):
    file = {"name": "orders.csv", "mimeType": "text/csv", "buffer": content.encode()}
    page.get_by_label("File", exact=True).set_input_files(file)
    press(page, "Check the file")


def test_orders_are_mapped_by_menus_that_are_remembered(page, server, clock):
    api = server.api
    api.create("tills", ["Café"], reward=REVENUE)
    api.select("tills", visitor="ann@example.com")
    header, now = "No.,E-mail,<b>Paid</b>,When", clock.text()
    page.goto("/dashboard/experiments/tills/files")
    choose(page, lines(header, f"1,ann@example.com,30.50,{now}", f"2,ann@example.com,12,{now}"))
    steps = [
        ("Choose the columns in the menus", "Visitor", "E-mail"),
        ("taken for “Date or time”", "Date or time", "When"),
        ("taken for “Value”", "Value", "<b>Paid</b>"),
        ("in the menu “ID”", "ID", "No."),
    ]
    for complaint, menu, heading in steps:
        expect(page.get_by_role("alert")).to_contain_text(complaint)
        expect(page.get_by_role("alert")).not_to_contain_text(re.compile("columns=|observations"))
        page.get_by_label(menu, exact=True).select_option(heading)
    expect(page.locator("#sums tbody tr").first).to_have_text(re.compile(r"Café\s+2\s+42.50"))
    assert api.total("revenue", "tills") == 0
    press(page, "Upload 2 rows")
    expect(page.locator("#outcome")).to_contain_text("The file was uploaded")
    assert api.total("revenue", "tills") == 42.5

    page.reload()
    choose(page, lines(header, f"2,ann@example.com,10,{now}"))
    expect(page.locator("#outcome")).to_contain_text("tick “These rows correct earlier ones”")
    expect(page.get_by_label("Visitor", exact=True)).to_have_value("E-mail")
    choose(page, lines("visitor,id,value,at", f"ann@example.com,3,5,{now}"))
    expect(page.locator("#outcome")).to_contain_text("Upload 1 row")


def test_choices_are_kept_for_each_experiment_but_never_a_correction(worker, api):
    api.create()
    api.create("ads2")
    person = sign_in(worker)
    form = {"kind": "observations", "timezone": "Asia/Tokyo", "replace": "on", "at": "2026-05-04"}
    file = {"file": ("r.csv", lines("Ad,Impr.,Clicks", 'a,"1,200",7', "b,800,3", "Total,2000,10"))}
    checked = text_of(person.post(f"{ADS}/files", files=file, data=form))
    assert "a 1,200 7 b 800 3 All arms 2,000 10" in checked and "line 4" in checked
    again = person.get(f"{ADS}/files").text
    assert 'value="Asia/Tokyo"' in again and 'value="observations" checked' in again
    assert 'name="replace" checked' not in again and "2026-05-04" not in again
    assert "Asia/Tokyo" not in person.get(f"{ADS}2/files").text


def test_the_page_offers_metrics_and_says_how_to_choose_rows(worker, api):
    api.create(metrics={"bounced": {"kind": "binary"}})
    person = sign_in(worker)
    assert '<option value="bounced">' in person.get(f"{ADS}/files").text
    token = api.select()["decision"]
    file = {"file": ("r.csv", lines("decision,event", f"{token},click", f"{token},bounce"))}
    refusal = text_of(person.post(f"{ADS}/files", files=file), 422)
    assert "typing “event:click” under “Only these rows”" in refusal
    form = {"where": "event:bounce", "metric": "bounced", "apply": ""}
    assert "Counted 1" in text_of(person.post(f"{ADS}/files", files=file, data=form))
    assert api.total("successes") == 0


def test_an_unread_outcome_is_settled_in_the_menu(worker, api):
    api.create()
    person, file = sign_in(worker), f"decision,Mobile\n{api.select()['decision']},0\n"

    def check(**form):
        return person.post(f"{ADS}/files", data=form, files={"file": ("a.csv", file)})

    refusal = check()
    assert "“Each row is a success” in the menu “Value”" in text_of(refusal, 422)
    assert '<option value="-">Each row is a success' in refusal.text
    assert "Would count 1" in text_of(check(**{"column-value": "-"}))
