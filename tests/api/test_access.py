import pytest

from highdraw.main import ENDPOINTS
from tests.support.api import eventually, ok, refused

OPEN = {"/healthz", "/readyz", "/click/{decision}", "/click{decision:path}"}
SERVE = {"/select", "/select/slate", "/select/batch", "/impression", "/reward", "/reward/batch"}
SERVE |= {"/impression/batch"}


def roles_allowed(method, path):
    if path.startswith("/keys") or (method, path) == ("DELETE", "/experiments/{name}"):
        return {"admin"}
    if path in SERVE or path.endswith(("/observations", "/mailing")):
        return {"serve", "admin"}
    return {"read", "edit", "admin"} if method == "GET" else {"edit", "admin"}


def new_key(api, role):
    return ok(api.post("/keys", json={"name": f"for {role}", "role": role}), 201)


def test_each_role_reaches_its_calls_and_no_others(worker, api):
    clients = {r: worker.client(new_key(api, r)["key"]) for r in ("serve", "read", "edit", "admin")}
    for endpoint in ENDPOINTS:
        if endpoint.path in OPEN or endpoint.method == "OPTIONS":
            continue
        call = endpoint.method, endpoint.path
        for stranger in (worker.client(), worker.client("wrong")):
            refused(stranger.request(*call), 401, "unauthorized", "Bearer")
        allowed = {role for role, c in clients.items() if c.request(*call).status_code != 403}
        assert allowed == roles_allowed(*call), call


def test_some_addresses_need_no_key(worker):
    for path in ("/healthz", "/readyz", "/docs", "/openapi.json", "/highdraw.js"):
        assert worker.client().get(path).status_code == 200


def test_a_key_is_shown_once_and_stored_only_as_a_hash(worker, api):
    made = new_key(api, "read")
    secret = made.pop("key")
    assert ok(api.get("/keys")) == {"items": [made]}
    worker.restart()
    ok(worker.client(secret).get("/experiments"))
    for file in worker.settings.data_dir.glob("highdraw.db*"):
        assert secret.encode() not in file.read_bytes()


@pytest.mark.both_databases
def test_a_key_works_at_once_on_another_worker_until_it_is_revoked(start_worker):
    one, two = start_worker(), start_worker()
    made = new_key(one.api, "read")
    ok(two.client(made["key"]).get("/experiments"))
    ok(one.api.delete(f"/keys/{made['id']}"), 204)
    refused(one.client(made["key"]).get("/experiments"), 401, "unauthorized")
    eventually(lambda: two.client(made["key"]).get("/experiments").status_code == 401)
    refused(two.api.delete(f"/keys/{made['id']}"), 404, "unknown_key")


def test_a_configured_admin_key_replaces_the_file(start_worker):
    from_file = start_worker().settings.current_admin_key()
    worker = start_worker(admin_key="chosen")
    ok(worker.client("chosen").get("/keys"))
    refused(worker.client(from_file).get("/keys"), 401, "unauthorized")
