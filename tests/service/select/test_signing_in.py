"""`previous_visitor`, which says that two ids are one person."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.support.api import eventually, ok, refused
from tests.support.commands import assert_adds_up, count_rows
from tests.support.traffic import change, export, visit

PRICES = {"arms": list("abcdef"), "policy": "uniform", "sticky": True}


def order(api, visitor, id, **fields):
    return api.reward(experiment="ads", visitor=visitor, id=id, value=10, **fields)


@pytest.fixture
def shop(api):
    api.create(**PRICES, reward={"kind": "revenue", "cap": 99}, origins=["https://shop.example"])
    return api


@pytest.mark.both_databases
def test_they_keep_their_decision_count_once_and_earn_by_either_id(worker, shop):
    first = shop.select(visitor="cookie")
    assert shop.select(visitor="ann", previous_visitor="cookie") == first
    assert shop.select(visitor="ann", previous_visitor="phone") == first
    assert shop.select(visitor="customer 7", previous_visitor="ann") == first
    worker.restart()
    for id, visitor in enumerate(("cookie", "ann", "phone", "customer 7")):
        assert shop.select(visitor=visitor) == first
        assert order(shop, visitor, id) == "counted"
    assert (shop.total("impressions"), shop.total("revenue")) == (1, 40)
    assert_adds_up(worker.settings)


def test_where_both_have_a_decision_both_stay_and_later_rewards_go_to_the_visitor(shop, clock):
    shop.select(visitor="cookie", eligible=["a"])
    then = clock.text(minutes=1)
    clock.skip(hours=1)
    own = shop.select(visitor="ann", eligible=["b"])
    assert shop.select(visitor="ann", previous_visitor="cookie") == own
    order(shop, "cookie", 1)
    order(shop, "cookie", 2)
    order(shop, "cookie", 3, at=then)
    counts = [(arm["impressions"], arm["revenue"]) for arm in shop.arms().values()]
    assert counts[:2] == [(1, 10), (1, 20)]


def test_a_shared_computer_links_once_and_its_page_gets_no_token(worker, shop):
    page, cookie = worker.browser(), str(uuid4())
    first = page.select(visitor=cookie)
    shop.select(visitor="ann", previous_visitor=cookie)
    assert shop.select(visitor="bob", previous_visitor=cookie)["decision"] != first["decision"]
    assert page.select(visitor=cookie) == first | {"decision": None, "unrecorded": "linked"}
    assert shop.total("impressions") == 2
    keyless = {"experiment": "ads", "visitor": str(uuid4()), "previous_visitor": cookie}
    refused(page.post("/select", json=keyless), 401, "unauthorized", "previous_visitor")
    alone = {"experiment": "ads", "previous_visitor": cookie}
    refused(shop.post("/select", json=alone), 422, "invalid_request", "needs visitor")


@pytest.mark.both_databases
def test_racing_workers_agree(start_worker):
    apis = [start_worker().api for _ in range(2)]
    apis[0].create(**PRICES)
    calls = []
    for person in range(25):
        signing_in = {"visitor": f"ann {person}", "previous_visitor": f"cookie {person}"}
        calls += [{"visitor": f"cookie {person}"}, signing_in, signing_in]
    with ThreadPoolExecutor(6) as pool:
        choices = list(pool.map(lambda i: apis[i % 2].select(**calls[i]), range(len(calls))))
    assert choices[0::3] == choices[1::3] == choices[2::3]
    assert len(export(apis[0])) == 25


def test_a_batch_links_and_a_held_out_visitor_stays_held_out(start_worker, clock):
    worker = start_worker()
    api, cookies = worker.api, [f"cookie {i}" for i in range(100)]
    api.create(holdout={"share": 0.5})
    visit(api, cookies)
    requests = [{"experiment": "ads", "visitor": c[7:], "previous_visitor": c} for c in cookies]
    ok(api.post("/select/batch", json={"requests": requests}))
    people = [(row["visitor_hash"], row["group"]) for row in export(api)]
    assert people[:100] == people[100:]
    worker.stop()
    clock.skip(days=30)
    start_worker(retention_days=1)
    eventually(lambda: count_rows(worker.settings, "aliases") == 0)


def test_a_stop_is_noted_for_the_person_and_not_the_id(shop):
    shop.select(visitor="cookie")
    change(shop, state="stopped")
    shop.select(visitor="ann", previous_visitor="cookie")
    assert order(shop, "cookie", 1) == "ignored"


def test_a_concluded_experiment_links_only_those_who_have_a_decision(worker, shop, clock):
    shop.select(visitor="cookie")
    then = clock.text(minutes=1)
    clock.skip(hours=1)
    ok(shop.post("/experiments/ads/conclude"))
    shop.select(visitor="bob", previous_visitor="new cookie")
    assert count_rows(worker.settings, "aliases") == 0
    shop.select(visitor="ann", previous_visitor="cookie")
    assert order(shop, "ann", 1, at=then) == "counted"
