import pytest

from tests.support.api import eventually, ok, refused
from tests.support.dashboard import ADS, done, key_for, sign_in, text_of

FORMS = {
    "edit": [
        "/dashboard/new",
        *(f"{ADS}/{form}" for form in ("state", "settings", "arms")),
        *(f"{ADS}/arms/0{form}" for form in ("", "/state", "/default")),
    ],
    "admin": [f"{ADS}/files", f"{ADS}/delete", "/dashboard/keys", "/dashboard/keys/revoke"],
}


def is_signed_in(person):
    return person.get("/").status_code == 200


def test_a_stranger_is_led_to_sign_in_and_back(worker):
    stranger = worker.client()
    form = stranger.get(done(stranger.get(f"{ADS}?page=2")))
    assert f'name="next" value="{ADS}?page=2"' in form.text
    key = worker.settings.current_admin_key()
    response = stranger.post("/sign-in", data={"key": f" {key}\n", "next": f"{ADS}?page=2"})
    assert done(response) == f"{ADS}?page=2"
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert "Secure" not in cookie and key not in cookie


def test_sign_in_leads_nowhere_else(worker):
    key = worker.settings.current_admin_key()
    for address in ("//a.example", "https://a.example", "/\\a.example", "/\t/a.example", "a", ""):
        assert done(worker.client().post("/sign-in", data={"key": key, "next": address})) == "/"


def test_wrong_and_weak_keys_are_refused_and_not_sent_back(worker, api):
    for key, status, words in [
        ("hd_wrong", 401, "wrong or has been revoked"),
        (key_for(api, "serve")["key"], 403, "role is serve"),
    ]:
        response = worker.client().post("/sign-in", data={"key": key})
        assert words in text_of(response, status)
        assert key not in response.text and not response.cookies


def test_the_cookie_is_no_key(worker):
    person = sign_in(worker)
    refused(person.get("/experiments"), 401, "unauthorized")
    refused(person.post("/keys", json={"name": "x", "role": "admin"}), 401, "unauthorized")
    [ticket] = person.cookies.values()
    refused(worker.client(ticket).get("/experiments"), 401, "unauthorized")


@pytest.mark.both_databases
def test_signing_out_ends_the_sign_in_on_every_worker(worker, start_worker):
    person, colleague, copy = sign_in(worker), sign_in(worker), start_worker().client()
    copy.cookies = person.cookies
    assert is_signed_in(copy)
    done(person.post("/sign-out"))
    assert not person.cookies and not is_signed_in(copy)
    assert is_signed_in(colleague)


def test_a_sign_in_ends_with_its_key_or_after_a_week(worker, api, clock):
    key = key_for(api, "read")
    reader, admin = sign_in(worker, key["key"]), sign_in(worker)
    ok(api.delete(f"/keys/{key['id']}"), 204)
    assert not is_signed_in(reader)
    clock.skip(days=6)
    assert is_signed_in(admin)
    clock.skip(days=1)
    assert not is_signed_in(admin)
    admin = sign_in(worker)
    worker.settings.write_admin_key()
    eventually(lambda: not is_signed_in(admin))


def test_roles_apply_as_in_the_api(worker, api):
    api.create()
    reader, editor = (sign_in(worker, key_for(api, role)["key"]) for role in ("read", "edit"))
    for path in FORMS["edit"] + FORMS["admin"]:
        assert "role is read" in text_of(reader.post(path, data={"state": "paused"}), 403)
    for path in FORMS["admin"]:
        assert "role is edit" in text_of(editor.post(path), 403)
    assert editor.get("/dashboard/keys").status_code == 403
    for page in ("", "/arms/0", "/settings", "/files"):
        buttons = text_of(reader.get(ADS + page))
        assert not any(word in buttons for word in ("Pause", "Stop", "Save", "Check the file"))
    assert "Pause" in text_of(editor.get(ADS))


def test_forms_from_other_pages_are_refused(worker, api):
    api.create()
    person = sign_in(worker)
    del person.headers["origin"]
    others = [
        {"origin": "http://highdraw.test:8080"},
        {"origin": "http://blog.highdraw.test"},
        {"origin": "null"},
        {"origin": "http://highdraw.test", "sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site"},
    ]
    for path in ["/sign-in", "/sign-out", *FORMS["edit"], *FORMS["admin"]]:
        for headers in others:
            response = person.post(path, data={"state": "stopped"}, headers=headers)
            assert "not sent from the dashboard" in text_of(response, 403)
    assert person.post(f"{ADS}/state", data={"state": "stopped"}).status_code == 403
    assert ok(api.get("/experiments/ads"))["state"] == "running"


def test_behind_tls_the_cookie_is_secure_and_cannot_be_planted(worker, api):
    api.create()
    tls = {"x-forwarded-proto": "https", "origin": "https://highdraw.test"}
    form = {"key": worker.settings.current_admin_key()}
    cookie = worker.client(None, tls).post("/sign-in", data=form).headers["set-cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie
    pair = cookie.partition(";")[0]
    person = worker.client(None, tls | {"cookie": pair})
    assert "https://highdraw.test/highdraw.js" in text_of(person.get(f"{ADS}/embed"))
    assert done(person.post(f"{ADS}/state", data={"state": "stopped"})).startswith(ADS)
    assert not is_signed_in(worker.client(None, tls | {"cookie": pair.removeprefix("__Host-")}))


def test_bodies_are_bounded_and_a_strangers_is_not_read(worker, api):
    api.create()
    person, stranger = sign_in(worker), worker.client(None, {"origin": "http://highdraw.test"})
    for path, limit in {f"{ADS}/arms": 1, "/dashboard/new": 16, f"{ADS}/files": 256}.items():
        headers = {"content-length": str((limit << 20) + 1)}
        response = person.post(path, data={"name": "x"}, headers=headers)
        assert f"at most {limit} MiB" in text_of(response, 413)
        assert done(stranger.post(path, data={"name": "x"}, headers=headers)).startswith("/sign-in")
    assert "at most 16 KiB" in text_of(stranger.post("/sign-in", data={"key": "x" * 17_000}), 413)
    unannounced = (b"a%d=%s&" % (i, b"x" * 100_000) for i in range(11))
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert person.post(f"{ADS}/arms", content=unannounced, headers=form).status_code == 413


def test_pages_forbid_framing_and_stay_out_of_the_api_document(worker, api):
    person = sign_in(worker)
    for path in ("/", "/sign-in", ADS):
        policy = person.get(path).headers["content-security-policy"]
        assert "frame-ancestors 'none'" in policy and "default-src 'none'" in policy
        assert "unsafe" not in policy and "http" not in policy
    paths = ok(api.get("/openapi.json"))["paths"]
    assert not [path for path in paths if path == "/" or path.startswith(("/dash", "/sign"))]
