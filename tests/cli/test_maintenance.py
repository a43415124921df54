import shutil
import stat

import pytest

from highdraw.settings import Settings
from tests.support.api import eventually, ok, refused
from tests.support.commands import assert_adds_up, execute, run


def restore(backup, settings):
    for file in settings.data_dir.glob("highdraw.db*"):
        file.unlink()
    shutil.copy(backup, settings.data_dir / "highdraw.db")


def fill(api):
    """Some of everything that is stored. Returns an unrewarded choice."""
    api.create(arms=["a", "b"], sticky=True)
    api.create("shop", ["=1+1"], reward={"kind": "revenue", "cap": 50})
    api.create("class", policy="thompson", stream="sequential", reward={"kind": "gaussian"})
    api.reward_many([{"decision": c["decision"]} for c in api.select_many(300)[::3]])
    api.reward(api.select("shop"), id="A", value=70.1)
    api.reward(api.select("class"), value=0.1 + 0.2)
    return api.select(visitor="v")


def test_a_token_from_after_the_backup_credits_nothing_after_a_restore(
    worker, api, tmp_path, clock
):
    api.create(arms=["a"])
    before = api.select()
    assert run(worker.settings, "backup", tmp_path / "backup.db").exit_code == 0
    middle = api.select()
    worker.stop()
    restore(tmp_path / "backup.db", worker.settings)
    clock.skip(days=-1)
    worker.start()
    api.select_many(5000)
    refused(api.try_reward(middle), 404, "unknown_decision")
    assert api.reward(before) == "counted"
    assert (api.total("impressions"), api.total("successes")) == (5001, 1)


def test_a_key_revoked_after_the_backup_stays_revoked(start_worker, tmp_path):
    worker = start_worker()
    api = worker.api
    leaked, kept = (ok(api.post("/keys", json={"name": n, "role": "read"}), 201) for n in "ab")
    assert run(worker.settings, "backup", tmp_path / "backup.db").exit_code == 0
    assert api.delete(f"/keys/{leaked['id']}").is_success
    worker.stop()
    restore(tmp_path / "backup.db", worker.settings)
    worker.start()
    refused(worker.client(leaked["key"]).get("/experiments"), 401, "unauthorized")
    ok(worker.client(kept["key"]).get("/experiments"))
    other = start_worker(data_dir=tmp_path / "other-host", database_url=worker.settings.database)
    eventually(lambda: other.client(leaked["key"]).get("/experiments").status_code == 401)


def test_a_backup_is_private_and_never_overwrites(worker, tmp_path):
    out = tmp_path / "it's here.db"
    assert run(worker.settings, "backup", out).exit_code == 0
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    result = run(worker.settings, "backup", worker.settings.data_dir / "highdraw.db")
    assert (result.exit_code, "not overwritten" in result.output) == (1, True)


@pytest.mark.parametrize("command", [["check"], ["backup", "out.db"], ["admin-key"]])
def test_a_wrong_data_folder_is_named_and_not_created(tmp_path, command):
    result = run(Settings(data_dir=tmp_path / "nowhere"), *command)
    assert (result.exit_code, "HIGHDRAW_DATA_DIR" in result.output) == (1, True)
    assert not (tmp_path / "nowhere").exists()


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("damage", "named"),
    [
        ("UPDATE counters SET hits = hits + 1 WHERE arm = 1", "ads, arm 'b': the counters"),
        ("UPDATE decisions SET value = 3 WHERE value > 70", "shop, arm '=1+1': the counters"),
        ("DELETE FROM cells WHERE arm = 1", "ads, arm 'b': the periods"),
    ],
)
def test_check_names_the_arm_that_differs(worker, damage, named):
    fill(worker.api)
    assert_adds_up(worker.settings)
    execute(worker.settings, damage)
    result = run(worker.settings, "check")
    assert (result.exit_code, named in result.output) == (1, True)


def test_moving_to_postgres_keeps_counts_tokens_keys_and_visitors(start_worker, postgres):
    old, url = start_worker(), postgres.new_database()
    outstanding = fill(old.api)
    key = ok(old.api.post("/keys", json={"name": "shop", "role": "serve"}), 201)["key"]
    before = [old.api.arms(name) for name in ("ads", "shop", "class")]
    assert "Stop the server" in run(old.settings, "move", url).output
    old.stop()
    assert "Moved." in run(old.settings, "move", url).output
    assert "already holds" in run(old.settings, "move", url).output

    new = start_worker(database_url=url)
    assert [new.api.arms(name) for name in ("ads", "shop", "class")] == before
    assert new.client(key).reward(outstanding) == "counted"
    assert new.api.select(visitor="v") == outstanding
    assert_adds_up(new.settings)


def test_a_lost_admin_key_is_replaced_while_the_server_runs(worker, api):
    assert run(worker.settings, "admin-key").exit_code == 0
    eventually(lambda: api.get("/keys").status_code == 401)
    ok(worker.client(worker.settings.current_admin_key()).get("/keys"))
    assert stat.S_IMODE(worker.settings.admin_key_file.stat().st_mode) == 0o600
