"""The model stays right through all that happens to the log, and what is stored stays bounded."""

import asyncio
import gc
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from highdraw.service.experiments import features
from highdraw.service.experiments.state import Experiment
from highdraw.service.learning.trainer import Trainer
from highdraw.store.queries import labels
from tests.support.api import eventually, ok
from tests.support.audiences import (
    FAVOURITES,
    FEATURES,
    REWARDS,
    favourites_served,
    leaders,
    segments,
    send_values,
    serve,
    teach,
    visit,
)
from tests.support.commands import assert_adds_up, count_rows, execute, run
from tests.support.traffic import change

SWAPPED = {"phone": "b", "desktop": "a"}


def assert_personalises_at_once(api):
    assert [favourites_served(api) for _ in range(10)] == [FAVOURITES] * 10
    assert leaders(api) == FAVOURITES


@pytest.mark.both_databases
def test_a_second_worker_and_a_restarted_one_personalise_at_once(start_worker):
    first, second = start_worker(), start_worker()
    first.api.create(features=FEATURES, seed=1)
    teach(first.api)
    eventually(lambda: second.api.total("impressions") == 1000)  # it follows the change feed
    assert_personalises_at_once(second.api)
    second.stop()
    first.restart()
    assert_personalises_at_once(first.api)


def test_a_restored_backup_personalises(start_worker, tmp_path):
    worker, restored = start_worker(), tmp_path / "restored"
    worker.api.create(features=FEATURES, seed=1)
    teach(worker.api)
    assert run(worker.settings, "backup", tmp_path / "backup.db").exit_code == 0
    restored.mkdir()
    shutil.copy(tmp_path / "backup.db", restored / "highdraw.db")
    assert_personalises_at_once(start_worker(data_dir=restored).api)


def test_a_move_to_postgres_keeps_the_model_and_the_contexts(start_worker, postgres):
    old, url = start_worker(), postgres.new_database()
    old.api.create(features=FEATURES, seed=1)
    teach(old.api)
    old.stop()
    assert "Moved." in run(old.settings, "move", url).output
    assert_personalises_at_once(start_worker(database_url=url).api)


@pytest.mark.both_databases
@pytest.mark.parametrize("kind", ["binary", "revenue", "gaussian"])
def test_late_rewards_and_corrections_reach_the_model(api, clock, kind):
    api.create(features=FEATURES, policy="uniform", reward=REWARDS[kind], seed=1)
    choices, suited = visit(api, 600, np.random.default_rng(1))
    api.report()
    clock.skip(days=2)
    send_values(api, choices, [int(each) for each in suited])
    assert leaders(api) == FAVOURITES
    send_values(api, choices, [int(not each) for each in suited], replace=True, at=clock.text())
    assert leaders(api) == SWAPPED


def test_a_correction_that_leaves_the_totals_alone_reaches_the_model(api, clock):
    api.create(features=FEATURES, policy="uniform")
    requests = [{"context": {"device": d}, "eligible": [arm]} for d in FAVOURITES for arm in "ab"]
    choices = serve(api, requests * 100)
    send_values(api, choices, [1, 0, 0, 1] * 100)
    assert leaders(api) == FAVOURITES
    send_values(api, choices, [0, 1, 1, 0] * 100, replace=True, at=clock.text())
    assert leaders(api) == SWAPPED


@pytest.mark.usefixtures("repeatable")
def test_a_report_does_not_take_the_older_model_of_one_that_it_overlaps(api, monkeypatch):
    api.create(features=FEATURES, policy="uniform", seed=1)
    choices, suited = visit(api, 400, np.random.default_rng(1))
    models, both_have_one = [], asyncio.Event()

    async def current(self, experiment, current=Trainer.current):
        models.append(model := await current(self, experiment))
        if len(models) == 1:
            await both_have_one.wait()
        else:
            both_have_one.set()
            await asyncio.sleep(0)  # so that the earlier report goes on first
        return model

    monkeypatch.setattr(Trainer, "current", current)
    with ThreadPoolExecutor() as pool:
        earlier = pool.submit(api.report)
        eventually(lambda: models)
        send_values(api, choices, suited)
        assert leaders(api) == FAVOURITES
        earlier.result()


@pytest.mark.both_databases
def test_what_a_sticky_visitor_earns_on_a_return_counts_for_their_first_context(api, clock):
    api.create(features=FEATURES, policy="uniform", sticky=True, reward_window=60, seed=1)
    _, suited = visit(api, 400, np.random.default_rng(1))
    clock.skip(hours=1)
    returns, _ = visit(api, 400, np.random.default_rng(1), context=None)
    send_values(api, returns, suited)
    assert (leaders(api), api.total("impressions")) == (FAVOURITES, 400)


@pytest.mark.both_databases
@pytest.mark.parametrize("kind", ["binary", "revenue", "gaussian"])
def test_pruning_the_whole_log_leaves_what_was_learned(start_worker, clock, kind):
    old = start_worker()
    old.api.create(features=FEATURES, policy="uniform", reward=REWARDS[kind], seed=1)
    teach(old.api, kind)
    before = segments(old.api)["phone"]["arms"]
    old.stop()
    execute(old.settings, "DELETE FROM models")
    clock.skip(days=30)
    new = start_worker(retention_days=10)
    eventually(lambda: count_rows(new.settings, "decisions") == 0)
    assert segments(new.api)["phone"]["arms"] == [pytest.approx(arm) for arm in before]
    change(new.api, policy="auto")
    assert_personalises_at_once(new.api)
    assert_adds_up(new.settings)


@pytest.mark.both_databases
def test_a_deleted_experiment_leaves_no_rows_and_nothing_in_memory(worker, api):
    api.create("doomed", features=FEATURES)
    for _ in range(2):
        api.select_many(50, "doomed", context={"device": "phone"})
    api.report("doomed")
    api.select("doomed", context={"device": "phone"})
    ok(api.delete("/experiments/doomed"), 204)
    eventually(lambda: count_rows(worker.settings, "arms") == 0)
    assert [count_rows(worker.settings, table) for table in ("labels", "models")] == [0, 0]

    def is_forgotten():
        gc.collect()
        return not any(type(o) is Experiment and o.name == "doomed" for o in gc.get_objects())

    eventually(is_forgotten, seconds=10)


@pytest.mark.both_databases
def test_endless_new_values_fill_neither_the_labels_nor_the_memory(start_worker, monkeypatch):
    monkeypatch.setattr(labels, "MOST_LABELS", 100)
    monkeypatch.setattr(labels, "SLICE", 300)
    monkeypatch.setattr(features, "MOST_REMEMBERED", 150)
    worker = start_worker()
    worker.api.create(features=FEATURES, seed=1)
    teach(worker.api, steps=3)
    for step in range(20):
        serve(worker.api, [{"context": {"device": f"{step} {i}"}} for i in range(50)])
    assert 0 < len(worker.app.app.state.service.labels) <= 151
    worker.restart()  # which begins with a round of pruning
    eventually(lambda: count_rows(worker.settings, "labels") <= 102)
    assert count_rows(worker.settings, "labels") == 102
    assert leaders(worker.api).items() >= FAVOURITES.items()


def test_retention_removes_the_text_of_rare_values(start_worker, clock):
    old = start_worker()
    old.api.create(features=FEATURES, policy="uniform")
    serve(old.api, [{"context": {"device": value}} for value in ["phone"] * 20 + ["rare"]])
    old.stop()
    clock.skip(days=30)
    new = start_worker(retention_days=10)
    eventually(lambda: count_rows(new.settings, "labels") == 1)
    assert [*segments(new.api)] == ["phone", None]


@pytest.mark.parametrize("numbers", [0, 4, 8])
def test_a_decision_with_eight_features_takes_at_most_130_bytes(worker, api, numbers):
    def size():
        pages, free, each = (
            execute(worker.settings, f"PRAGMA {name}")
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * each

    types = {f"f{i}": "number" if i < numbers else "category" for i in range(8)}
    api.create(arms=list(range(10)), features=types, policy="uniform")
    rng, before = np.random.default_rng(1), size()
    rows = rng.integers(20, size=(5000, 8)).astype(float)
    rows[:, :numbers] = rng.integers(10**7, size=(5000, numbers)) / 100
    choices = serve(api, [{"context": dict(zip(types, row, strict=True))} for row in rows.tolist()])
    send_values(api, choices, ([1] + [None] * 19) * 250)
    assert 30 < (size() - before) / 5000 <= 130


def test_a_fit_that_fails_keeps_the_last_model_and_learning_resumes(api, monkeypatch, caplog):
    api.create(features=FEATURES, seed=1)
    teach(api)
    with monkeypatch.context() as patch:
        patch.setattr("highdraw.service.learning.trainer.fit", lambda *given: 1 / 0)
        api.select_many(20, context={"device": "watch"})
        assert leaders(api) == FAVOURITES
        assert "Could not fit ads" in caplog.text
        assert favourites_served(api) == FAVOURITES
    assert "watch" in segments(api)
