"""Orders and mail events as shops and mailers export them."""

import random

import pytest

from tests.support.api import ok, refused
from tests.support.commands import assert_adds_up, execute
from tests.support.uploads import OBSERVATIONS, lines, send, tally, tokens, upload

REVENUE = {"kind": "revenue", "cap": 5000}


@pytest.fixture
def shop(api):
    api.create(reward=REVENUE)
    return [api.select(visitor=visitor)["decision"] for visitor in ("ann", "bob")]


def orders(api, *rows, **options):
    return upload(api, lines(*rows), experiment="ads", **options)


def test_several_orders_for_one_decision_need_their_ids(api, shop, clock):
    now = clock.text()
    for rows in (
        ["visitor,value,at", f"ann,5,{now}", f"bob,5,{now}", f"ann,5,{clock.text(seconds=1)}"],
        ["decision,value,No.", f"{shop[0]},5,1", f"{shop[1]},5,2", f"{shop[0]},5,3"],
    ):
        response = send(api, lines(*rows), experiment="ads")
        refused(response, 422, "invalid_file", "Line 4: line 2", "columns=id:")
    assert api.total("revenue") == 0
    assert tally(orders(api, "visitor,value,at", *[f"ann,5,{now}"] * 2)) == (1, 1, {})


@pytest.mark.both_databases
def test_an_order_that_gains_an_id_is_the_same_order(worker, api, shop, clock):
    first, later = clock.text(), clock.text(seconds=1)
    unnamed = ["visitor,value,at", f"ann,5,{first}", f"bob,7,{first}"]
    named = ["id,visitor,value,at", f"2,ann,5,{later}", f"1,ann,5,{first}", f"3,bob,8,{first}"]
    orders(api, *unnamed)
    assert tally(orders(api, *named, dry_run=True)) == tally(orders(api, *named)) == (2, 1, {})
    assert (tally(orders(api, *unnamed)), tally(orders(api, *named))) == ((0, 2, {}), (0, 3, {}))
    orders(api, named[0], f"1,ann,1,{later}", replace=True)
    assert api.total("revenue") == 1 + 5 + 7 + 8
    assert_adds_up(worker.settings)


def test_with_no_times_only_a_file_gives_an_order_its_id(api, shop):
    orders(api, "decision,value", *(f"{token},5" for token in shop))
    assert tally(orders(api, "decision,value,id", f"{shop[0]},5,1", f"{shop[0]},5,2")) == (1, 1, {})
    ok(api.post("/reward", json={"decision": shop[1], "value": 5, "id": 3}))
    assert api.total("revenue") == 20


def test_an_id_that_a_spreadsheet_widened_is_one_order(api, shop):
    orders(api, "decision,value,id", f"{shop[0]},5,1001.0", f"{shop[0]},5,'1001.0")
    rewards = [{"decision": shop[0], "value": 5, "id": id} for id in ("1001.0", 1001.0, 1001)]
    assert (tally(api.reward_many(rewards)), api.total("revenue")) == ((0, 3, {}), 5)


def test_an_orders_further_lines_are_skipped_wherever_they_stand(api, shop, clock):
    rows = ["#1,ann,,peg", "#2,bob,12,boot", "#1,ann,30,tent", "#2,,,lace", "#3,bob,,cap"]
    receipt = orders(api, "id,visitor,value,item", *rows, at=clock.text())
    assert (tally(receipt), receipt["skipped"]) == ((2, 0, {"invalid_request": 1}), [2, 5])
    assert api.total("revenue") == 42


def test_amounts_in_several_currencies_are_not_added(api, shop):
    header = "decision,Amount,Currency,Converted Amount,Converted Currency"
    content = lines(header, f"{shop[0]},10,usd,10,usd", f"{shop[1]},200,mxn,11,USD")
    mixed = send(api, content, columns="value:Amount")
    refused(mixed, 422, "invalid_file", "Line 3", "'Currency'", "where=Currency:usd")
    assert upload(api, content, columns="value:Amount", where="Currency:USD")["counted"] == 1
    assert tally(upload(api, content, columns="value:Converted Amount")) == (1, 1, {})
    assert api.total("revenue") == 21


@pytest.mark.parametrize("heading", ["Event", "Status"])
def test_a_mailers_events_must_be_chosen(api, heading):
    api.create()
    events = zip(tokens(api, 3), ("open", "Click", "bounced"), strict=True)
    content = lines(f"decision,{heading}", *map(",".join, events))
    refused(send(api, content), 422, "invalid_file", f"where={heading}:click")
    assert tally(upload(api, content, where=f"{heading}:click")) == (1, 0, {})


def test_columns_that_only_look_like_events_or_currencies_do_no_harm(api):
    api.create()
    a, b = tokens(api, 2)
    assert upload(api, lines("decision,type", f"{a},phone", f"{b},tablet"))["counted"] == 2
    assert upload(api, lines("decision,value,currency", f"{a},1,EUR", f"{b},1,SEK"))["duplicate"]


@pytest.mark.parametrize("placeholder", ["undefined", "null", "None", "[object Object]", "N/A"])
def test_a_placeholder_is_nobodys_id(api, shop, clock, placeholder):
    select = api.post("/select", json={"experiment": "ads", "visitor": placeholder})
    refused(select, 422, "invalid_request", "visitor", "placeholder")
    rows = [f"1,{placeholder},5", f"{placeholder},ann,5", "2,bob,5"]
    receipt = orders(api, "id,visitor,value", *rows, at=clock.text())
    assert tally(receipt) == (1, 0, {"invalid_request": 2})


def test_rows_that_an_id_ties_together_keep_their_order_among_thousands(worker, api, clock):
    api.create(reward=REVENUE, policy="uniform")
    requests = [{"experiment": "ads", "visitor": f"v{i}"} for i in range(3000)]
    ok(api.post("/select/batch", json={"requests": requests}))
    rows = [f"{i},v{i % 3000},1" for i in range(12_000)]
    random.Random(1).shuffle(rows)
    receipt = orders(api, "id,visitor,value", "x,v2999,7", *rows, "x,v0,9", at=clock.text())
    assert tally(receipt) == (12_001, 0, {"conflict": 1})
    assert api.total("revenue") == 12_007
    told = execute(worker.settings, "SELECT group_concat(text) FROM activity WHERE kind = 'upload'")
    assert told == "A file of rewards was uploaded to ads: 12,001 counted, 0 duplicate."


def test_a_metric_is_named_by_a_column_an_option_or_a_field(api):
    api.create(arms=["a"], metrics={"spent": REVENUE, "left": {"kind": "binary"}})
    a, b = tokens(api, 2)
    refused(send(api, lines("decision", a), metric="spent"), 422, "invalid_file", "its amount")
    refused(send(api, "arm\n", OBSERVATIONS, metric="left"), 422, "invalid_request", "metric")
    content = lines("decision,value,metric", f"{a},8,", f"{a},1,Left")
    assert tally(upload(api, content, metric="spent")) == (2, 0, {})
    assert tally(api.reward_many([{"decision": b, "metric": "left"}])) == (1, 0, {})
    [arm] = api.report()["arms"]
    assert (arm["metrics"]["spent"]["revenue"], arm["metrics"]["left"]["successes"]) == (8, 2)
    assert api.total("successes") == 0
