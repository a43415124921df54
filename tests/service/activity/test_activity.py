import pytest

from tests.support.api import eventually, ok, refused
from tests.support.traffic import activity, change


@pytest.mark.both_databases
def test_every_change_is_recorded_with_who_made_it_and_no_secret(worker, api):
    made = ok(api.post("/keys", json={"name": "deploy", "role": "edit"}), 201)
    editor = worker.client(made["key"])
    editor.create()
    token = api.select(visitor="ann@example.com")["decision"]
    change(editor, explore=0.1, policy="auto")
    change(editor, explore=0.1)
    refused(editor.patch("/experiments/ads", json={"default_arm": "z"}), 422, "invalid_request")
    ok(editor.post("/experiments/ads/arms", json={"name": "<!channel>"}), 201)
    change(editor, "b", state="paused")
    ok(api.delete("/experiments/ads"), 204)
    ok(api.delete(f"/keys/{made['id']}"), 204)
    items = activity(api)
    assert [(item["kind"], item["by"], item["experiment"]) for item in items] == [
        ("key_created", "admin", None),
        ("experiment_created", "deploy", "ads"),
        ("experiment_changed", "deploy", "ads"),
        ("arm_added", "deploy", "ads"),
        ("arm_changed", "deploy", "ads"),
        ("experiment_deleted", "admin", "ads"),
        ("key_revoked", "admin", None),
    ]
    assert (items[2]["before"], items[2]["after"]) == ({"explore": 0}, {"explore": 0.1})
    assert items[4]["text"] == "For the arm “b” of ads, state went from active to paused."
    assert "<" not in items[3]["text"]
    assert not any(secret in str(items) for secret in (made["key"], token, "ann@"))


def test_it_comes_in_pages_for_one_experiment_and_is_pruned_with_the_log(start_worker, clock):
    worker = start_worker()
    api = worker.api
    api.create("other")
    clock.skip(days=3)
    api.create()
    for step in range(1, 5):
        change(api, explore=step / 10)
    address, sizes, items = "/activity?experiment=ads&limit=2", [], []
    while address:
        page = ok(api.get(address))
        address, sizes, items = (
            page["next"],
            [*sizes, len(page["items"])],
            page["items"][::-1] + items,
        )
    assert (sizes, items) == ([2, 2, 1], activity(api)[1:])
    worker.stop()
    pruning = start_worker(retention_days=2).api
    eventually(lambda: activity(pruning) == items)
