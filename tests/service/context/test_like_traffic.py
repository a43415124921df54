"""`eligible` and `exclude` say something about the visitor, so only like traffic is compared."""

import numpy as np
import pytest

from tests.support.api import eventually, ok
from tests.support.audiences import send_values, serve
from tests.support.commands import count_rows, execute
from tests.support.traffic import change

HARD, EASY = {"eligible": ["large"]}, {}


def route(api, rng, steps):
    """The small model is never the better. Returns its share of the last step's easy requests."""
    for _ in range(steps):
        choices = serve(api, [HARD, EASY] * 150)
        easy = [{"small": 0.8, "large": 0.9}[choice["arm"]] for choice in choices[1::2]]
        rates = np.transpose([[0.5] * 150, easy]).ravel()
        send_values(api, choices, (rng.random(300) < rates).tolist())
    return np.mean([choice["arm"] == "small" for choice in choices[1::2]])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("repeatable")
def test_the_arm_that_gets_the_hard_requests_still_wins_the_easy_ones(api, seed):
    api.create(arms=["small", "large"], seed=seed)
    assert route(api, np.random.default_rng(seed), 12) < 0.2
    report = api.report()
    assert (report["leader"], report["adjusted"]) == ("large", True)
    assert report["winner"] is None or report["winner"]["arm"] == "large"
    change(api, state="stopped")
    assert api.select()["arm"] == "large"


@pytest.mark.both_databases
def test_the_winner_is_the_better_on_like_traffic_and_becomes_final(api, clock):
    api.create(arms=["small", "large"], policy="uniform", reward_window=3600, seed=1)
    route(api, np.random.default_rng(1), 20)
    small, large = api.arms().values()
    assert small["mean"] > large["mean"] + 0.1
    assert api.report()["winner"] == {"arm": "large", "provisional": True}
    clock.skip(hours=3)
    assert api.report()["winner"] == {"arm": "large", "provisional": False}


def lead_of_large(api):
    means = {arm["name"]: arm["mean"] for arm in api.report()["arms"]}
    return means["large"] - means["small"]


@pytest.mark.usefixtures("repeatable")
def test_an_arm_that_is_added_for_the_easy_requests_is_not_flattered_by_the_time_before(api):
    api.create(arms=["large"], seed=1)
    rng = np.random.default_rng(1)
    route(api, rng, 15)
    ok(api.post("/experiments/ads/arms", json={"name": "small"}), 201)
    assert route(api, rng, 6) < 0.2
    assert lead_of_large(api) > 0.05


@pytest.mark.both_databases
def test_nor_is_one_that_was_paused_even_once_the_log_is_pruned(start_worker, clock):
    old, rng = start_worker(), np.random.default_rng(1)
    old.api.create(arms=["small", "large"], policy="uniform", seed=1)
    route(old.api, rng, 6)
    change(old.api, "small", state="paused")
    route(old.api, rng, 18)
    old.stop()
    execute(old.settings, "DELETE FROM models")
    clock.skip(days=30)
    new = start_worker(retention_days=10)
    eventually(lambda: count_rows(new.settings, "decisions") == 0)
    assert lead_of_large(new.api) > 0.05


@pytest.mark.usefixtures("repeatable")
def test_decisions_of_the_first_release_do_not_speak_for_narrowed_traffic(worker, api):
    api.create(arms=["small", "large"], policy="uniform", seed=1)
    rng = np.random.default_rng(1)
    route(api, rng, 24)
    worker.stop()
    execute(worker.settings, "UPDATE decisions SET barred = NULL, lineup = NULL")
    execute(worker.settings, "DELETE FROM models")
    worker.start()
    route(api, rng, 3)
    assert lead_of_large(api) > 0.05


@pytest.mark.usefixtures("repeatable")
def test_nearly_every_request_excludes_another_set(api):
    """Keen visitors have already seen the best arm, so its own rate is the lowest."""
    others, rng = [str(i) for i in range(15)], np.random.default_rng(1)
    api.create(arms=["best", *others], seed=1)
    for _ in range(25):
        keen = rng.random(300) < 0.5
        seen = [[arm for arm in others[1:] if rng.random() < 0.4] for _ in keen]
        requests = [{"exclude": s + ["best"] * int(k)} for s, k in zip(seen, keen, strict=True)]
        choices = serve(api, requests)
        best = np.array([choice["arm"] == "best" for choice in choices])
        send_values(api, choices, (rng.random(300) < 0.1 + 0.6 * keen + 0.15 * best).tolist())
    assert best[~keen].mean() > 0.7
    assert api.report()["leader"] == "best"


@pytest.mark.parametrize("context", [None, {"device": "phone"}])
def test_a_program_that_names_the_arm_in_every_request_gets_a_winner(worker, api, context):
    api.create(features={"device": "category"})
    for _ in range(5):
        requests = [{"eligible": [arm], "context": context} for arm in "ab"] * 200
        send_values(api, serve(api, requests), [1, 1, 0, 1, 0, 1, 0, 0] * 50)
    api.select()  # someone tries it by hand
    worker.restart()
    report = api.report()
    assert [arm["mean"] for arm in report["arms"]] == pytest.approx([0.25, 0.75], abs=0.01)
    assert (report["winner"]["arm"], report["adjusted"]) == ("b", bool(context))


def test_a_tester_who_asks_for_one_arm_changes_nothing(api):
    api.create(policy="uniform", seed=1)
    api.select_many(2000)
    api.select_many(3, eligible=["a"])
    assert not api.report()["adjusted"]
    api.select_many(100, eligible=["a"])
    assert api.report()["adjusted"]
