"""One set of checks over every kind of reward, from the request to the dashboard."""

import pytest

from highdraw.bandit.kinds import KINDS
from tests.support.commands import assert_adds_up
from tests.support.dashboard import ADS, sign_in, text_of
from tests.support.traffic import click, visit


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("sticky", [False, True])
def test_rewards_count_once_and_the_better_arm_wins(worker, api, name, sticky):
    kind = KINDS[name]
    settings = {"cap": 100} if "cap" in kind.settings() else {}
    api.create(policy="uniform", reward={"kind": name, **settings}, sticky=sticky, seed=1)
    choices = list(visit(api, range(600)).values())
    good = [c for i, c in enumerate(choices) if i % (10 if c["arm"] == "a" else 2) == 0]
    for _ in range(2):
        click(api, good, value=1)
        click(api, [c for c in choices if c not in good], value=0)
    report = api.report()
    assert (report["impressions"], report["winner"]["arm"]) == (600, "b")
    assert [arm["mean"] for arm in report["arms"]] == pytest.approx([0.1, 0.5], abs=0.06)
    assert report["arms"][1][kind.words.hits_field] > 100
    if field := kind.words.total_field:
        assert sum(arm[field] for arm in report["arms"]) == len(good)
    person = sign_in(worker)
    assert kind.words.mean in text_of(person.get(ADS))
    for page in (f"{ADS}/settings", "/dashboard/new"):
        assert kind.words.goal in text_of(person.get(page))
    assert_adds_up(worker.settings)
