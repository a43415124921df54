import re

import pytest

from tests.support.api import ok
from tests.support.dashboard import ADS, done, filled_in, observe, sign_in, text_of
from tests.support.traffic import change


@pytest.fixture
def person(worker):
    return sign_in(worker)


def create(person, form):
    preview = person.post("/dashboard/new", data=form)
    assert "Nothing is created yet" in text_of(preview)
    return done(person.post("/dashboard/new", data=form | filled_in(preview)))


def test_creating_from_cells_pasted_from_a_spreadsheet(api, person):
    form = {
        "name": " ads ",
        "arms": 'red\thttps://a.example/r\t"Red" ones\thttps://a.example/r.png\r\n\r\n blue \t\r\n',
        "kind": "revenue",
        "cap": "250",
        "origins": "https://A.example/, https://b.example",
        "explore": "7",
        "reward_window": "1.5",
        "unit": "hour",
        "sticky": "on",
    }
    assert create(person, form) == f"{ADS}?done=created"
    made = ok(api.get("/experiments/ads"))
    assert [(arm["name"], arm["url"], arm["payload"]) for arm in made["arms"]] == [
        ("red", "https://a.example/r", {"text": '"Red" ones', "image": "https://a.example/r.png"}),
        ("blue", None, None),
    ]
    assert made["origins"] == ["https://a.example", "https://b.example"]
    assert made["reward"] == {"kind": "revenue", "cap": 250}
    assert (made["explore"], made["reward_window"], made["sticky"]) == (0.07, 5400, True)


LINK = "https://a.example/"


@pytest.mark.parametrize(
    ("pasted", "arms"),
    [
        (
            f'a\t{LINK}\t"Two\r\nlines, ""quoted"""\r\nb',
            [("a", LINK, 'Two\nlines, "quoted"'), ("b", None, None)],
        ),
        (
            'a\t\t"Just do it"\nb\t\t"Best ever\nc\t\t"Yes" or "no"',
            [("a", None, '"Just do it"'), ("b", None, '"Best ever'), ("c", None, '"Yes" or "no"')],
        ),
        (f"Spring\n\nHEADLINE\tNotes\tAd name\tURL\nHi\tx\tTotal\t{LINK}", [("Total", LINK, "Hi")]),
        (f'name,link,text\na,{LINK},"Hi, you"', [("a", LINK, "Hi, you")]),
        ("Name;Text\na;Hi, you", [("a", None, "Hi, you")]),
        (
            'Headline\n"Two\nlines"\nImage',
            [("Two lines", None, "Two\nlines"), ("Image", None, "Image")],
        ),
        ("Text\t\tWords\nImage", [("Text", None, "Words"), ("Image", None, None)]),
    ],
)
def test_pasted_cells_are_read_as_the_sheet_showed_them(api, person, pasted, arms):
    create(person, {"name": "ads", "arms": pasted})
    made = api.arms().values()
    assert [(a["name"], a["url"], (a["payload"] or {}).get("text")) for a in made] == arms


def test_an_experiment_for_a_website_counts_views_unless_told_otherwise(api, person):
    for name, fields in {
        "select": {},
        "view": {"origins": LINK},
        "select.chosen": {"origins": LINK, "exposure": "select"},
        "view.chosen": {"exposure": "view"},
    }.items():
        done(person.post("/dashboard/new", data={"name": name, "arms": "a"} | fields))
        assert ok(api.get(f"/experiments/{name}"))["exposure"] == name.partition(".")[0]


def test_a_form_that_arrives_twice_creates_once(api, person):
    form = filled_in(person.get("/dashboard/new")) | {"name": "ads", "arms": "a, b"}
    assert len({done(person.post("/dashboard/new", data=form)) for _ in range(2)}) == 1
    assert "is taken" in text_of(person.post("/dashboard/new", data=form | {"arms": "c"}), 409)
    key = {"name": "Ann", "role": "read"}
    assert [person.post("/dashboard/keys", data=key).status_code for _ in range(2)] == [200, 409]


def test_settings_that_someone_else_changed_meanwhile_stand(api, person):
    api.create(features={"plan": "category"})
    form = filled_in(person.get(f"{ADS}/settings")) | {"unit": "day", "policy": "auto"}
    theirs = {
        "reward_window": 3600,
        "origins": ["https://b.example"],
        "features": {"age": "number"},
    }
    change(api, **theirs)
    done(person.post(f"{ADS}/settings", data=form | {"explore": "5", "feature-hour": "on"}))
    both = theirs | {"explore": 0.05, "features": {"age": "number", "hour": "number"}}
    assert both.items() <= ok(api.get("/experiments/ads")).items()
    clash = person.post(f"{ADS}/settings", data=form | {"reward_window": "2"})
    assert "Time to wait for a result: someone else changed it to “1 hour”" in text_of(clash, 409)


def test_a_refused_form_names_the_field_and_keeps_what_was_typed(api, person):
    api.create()
    new, arm = "/dashboard/new", f"{ADS}/arms"
    for path, wrong, words in [
        (new, {"name": "ads"}, "Name: 'ads' is taken"),
        (new, {"arms": "a\nb\na"}, "Arms, entry 3, name: 'a' is given twice"),
        (new, {"arms": "a\tshop"}, "Arms, entry 1, link: must be a full http"),
        (new, {"arms": "a\n" * 10_001}, "list 1 to 10,000 arms"),
        (new, {"arms": "a\t\tHi\ttent.jpg"}, "entry 1, image address: 'tent.jpg' is no address"),
        (new, {"reward_window": "0", "unit": "day"}, "must be more than 0"),
        (new, {"reward_window": "1e9", "unit": "day"}, "at most 11,574,074 days"),
        (arm, {"image": "www.shop.example/a.png"}, "is no address"),
        (new, {"origins": "shop.example"}, "Websites, entry 1: must start with https://"),
        (new, {"explore": "101"}, "between 0 and 100"),
        (new, {"cap": "", "kind": "revenue"}, "“Most that one visit can count for” is required"),
        (new, {"cap": "x", "kind": "revenue"}, "Most that one visit can count for: must be"),
        (new, {"prior_mean": "3", "kind": "gaussian"}, "“Expected average” needs “Doubt about"),
        (arm, {"url": 'javascript:"</form>'}, "Link: must be a full http"),
        (arm, {"payload": "</textarea>"}, "is not valid JSON"),
        (arm, {"payload": "1", "text": "Hello"}, "Clear one or the other"),
        (arm, {"timezone": "Mars", "ends_at": "2030-01-01T00:00"}, "'Mars' is unknown"),
        (arm, {"ends_at": "2030-03-31T02:30", "timezone": "Europe/Berlin"}, "clocks change"),
        (arm, {"ends_at": "2030-01-01T00:00", "starts_at": "2031-01-01T00:00"}, "than “Show from”"),
    ]:
        form = {"name": "fine", **({"arms": "a"} if path == new else {}), **wrong}
        response = person.post(path, data=form)
        assert words in text_of(response, 409 if "taken" in words else 422)
        assert re.search(f'id="{next(iter(wrong))}"[^>]* aria-invalid="true"', response.text)
        form = {field: text for field, text in form.items() if field not in ("kind", "unit")}
        assert form.items() <= filled_in(response).items()
    assert len(ok(api.get("/experiments"))["items"]) == 1 and len(api.arms()) == 2


def test_saving_a_creative_unchanged_changes_nothing(api, person):
    payloads = [None, "Hi", 0, {}, {"text": "a"}, {"text": "a\nb"}, {"text": 5}, {"price": [1.5]}]
    api.create(arms=[{"name": i, "payload": payload} for i, payload in enumerate(payloads)])
    for i in range(len(payloads)):
        done(person.post(f"{ADS}/arms/{i}", data=filled_in(person.get(f"{ADS}/arms/{i}"))))
    assert [arm["payload"] for arm in api.arms().values()] == payloads


def test_a_creative_with_results_changes_only_for_a_typo(api, person):
    api.create()
    observe(api, {"a": (10, 1)})
    response = person.post(f"{ADS}/arms/0", data={"text": "Sale"})
    assert "Add a new arm for a new creative" in text_of(response, 409)
    done(person.post(f"{ADS}/arms/0", data={"text": "Sale", "keep_counts": "on"}))
    assert (api.arms()["a"]["payload"], api.arms()["a"]["impressions"]) == ({"text": "Sale"}, 10)


def test_settings_the_default_arm_and_deleting(api, person):
    api.create(reward_window=90, explore=0.07)
    form = filled_in(person.get(f"{ADS}/settings")) | {"unit": "second", "policy": "ucb"}
    done(person.post(f"{ADS}/settings", data=form))
    done(person.post(f"{ADS}/arms/1/default", data={"default": "yes"}))
    expected = {"reward_window": 90, "explore": 0.07, "policy": "ucb", "default_arm": "b"}
    assert expected.items() <= ok(api.get("/experiments/ads")).items()
    assert "type ads exactly" in text_of(person.post(f"{ADS}/delete", data={"confirm": "ad"}), 422)
    done(person.post(f"{ADS}/delete", data={"confirm": "ads"}))
    assert "It may have been deleted" in text_of(person.get(ADS), 404)


def test_a_change_shows_at_once_on_whichever_worker_answers_next(api, person, start_worker):
    api.create()
    elsewhere = sign_in(start_worker())
    for state in ("stopped", "running") * 3:
        page = elsewhere.get(done(person.post(f"{ADS}/state", data={"state": state})))
        assert f"ads {state.capitalize()}" in text_of(page)


def test_the_log_can_be_downloaded_and_sent_back_as_rewards(api, person):
    api.create()
    api.select_many(3)
    log = person.get(f"{ADS}/decisions.csv")
    assert log.content == b"\xef\xbb\xbf" + api.get("/experiments/ads/decisions").content
    assert "attachment" in log.headers["content-disposition"]
    tokens = [line.partition(",")[0] for line in log.text.splitlines()]
    file = {"file": ("clicks.csv", "\n".join([*tokens, "dforged"]))}
    checked = text_of(person.post(f"{ADS}/files", files=file))
    assert "Would count 3" in checked and "Line 5 decision: not found" in checked
    assert api.total("successes") == 0
    assert "Counted 3" in text_of(person.post(f"{ADS}/files", files=file, data={"apply": ""}))
    assert api.total("successes") == 3


ODD = ["", "\0", "nan", "-1e400", "1e99", "9" * 5000, "²", "../x", "0001-01-01T00:00", '"\\ud800"']
USUAL = {
    "/sign-in": {"key": "x", "next": "/"},
    "/dashboard/new": {"name": "new", "arms": "a", "kind": "revenue", "cap": "1"},
    "/dashboard/keys": {"name": "x", "role": "read"},
    "/dashboard/keys/revoke": {"id": "x"},
    f"{ADS}/settings": {
        "origins": "",
        "features": "",
        "policy": "auto",
        "explore": "0",
        "reward_window": "1",
    },
    f"{ADS}/state": {"state": "running"},
    f"{ADS}/arms": {"name": "c", "url": "", "image": "", "payload": ""},
    f"{ADS}/arms/0/state": {"state": "active", "next": "/"},
    f"{ADS}/arms/0": {
        "tags": "a: b",
        "was": "{}",
        "starts_at": "2030-01-01T00:00",
        "timezone": "Asia/Tokyo",
    },
    f"{ADS}/files": {
        "column-id": "",
        "where": "",
        "at": "",
        "timezone": "",
        "day_first": "",
        "decimal": "",
    },
}


def test_no_input_causes_a_server_error(api, person):
    api.create()
    file = {"file": ("a.csv", b"decision\nx")}
    for path, usual in USUAL.items():
        for field in usual:
            for odd in ODD:
                response = person.post(path, data=usual | {field: odd}, files=file)
                assert response.status_code < 500, (path, field, odd)
        for kind in ("multipart/form-data", "multipart/form-data; boundary=b", "text/plain"):
            response = person.post(path, content=b"--b\r\n\xff\0", headers={"content-type": kind})
            assert response.status_code < 500, (path, kind)
    for odd in ("%00", "%ff", "-1", "0", "9" * 5000, "²"):
        for path in ("/?page=", f"{ADS}?page=", f"{ADS}?done=", f"{ADS}/arms/", ADS):
            assert person.get(path + odd).status_code in (200, 404)
        assert person.get(f"/dashboard/assets/{odd}").status_code == 404
