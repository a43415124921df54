import csv
import io

import pytest

from tests.support.api import AWKWARD_NAMES, refused
from tests.support.uploads import tally, tokens, upload


def export(api):
    response = api.get("/experiments/ads/decisions")
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    return response.content


def rows(api):
    return list(csv.DictReader(io.StringIO(export(api).decode(), newline="")))


@pytest.mark.both_databases
def test_every_decision_comes_once_in_order_and_no_name_is_a_formula(api):
    api.create(arms=[*AWKWARD_NAMES, 'a,"b"'], policy="uniform")
    assert rows(api) == []
    choices = api.select_many(4100)
    expected = [(c["decision"], c["arm"].replace("=", "'=")) for c in choices]
    assert [(row["decision"], row["arm"]) for row in rows(api)] == expected


def test_a_row_tells_what_became_of_its_decision(api):
    api.create(exposure="view")
    api.select(visitor="ann@example.com")
    api.reward(api.select(visitor="ann@example.com"))
    api.select()
    unseen, clicked, nameless = rows(api)
    assert (unseen["seen"], unseen["value"], unseen["rewarded_at"]) == ("0", "", "")
    assert (clicked["seen"], clicked["value"]) == ("1", "1")
    assert unseen["decided_at"] < clicked["decided_at"] < clicked["rewarded_at"]
    assert unseen["visitor_hash"] == clicked["visitor_hash"] != nameless["visitor_hash"] == ""
    assert b"ann" not in export(api)
    refused(api.get("/experiments/none/decisions"), 404, "unknown_experiment")


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("reward", "values"),
    [
        ({"kind": "binary"}, [1, 0]),
        ({"kind": "gaussian"}, [0.1 + 0.2, -1.234, 1e-300, 999999999999.9999, 0]),
        ({"kind": "revenue", "cap": 5}, [0.1, 1.234, 1000]),
    ],
)
def test_an_export_uploaded_again_changes_nothing(api, clock, reward, values):
    api.create(reward=reward, exposure="view")
    made = tokens(api, 8)
    for token, value in zip(made, values, strict=False):
        api.reward(decision=token, value=value, id=token)
    if "cap" in reward:
        api.reward(decision=made[0], value=0.2, id="a second order")
    clock.skip(days=30)
    before = export(api), api.arms()
    assert tally(upload(api, before[0])) == (0, 8, {})
    assert (export(api), api.arms()) == before
