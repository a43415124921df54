"""A leader that falls, with the rest or alone."""

import random

import pytest

from tests.support.api import ok
from tests.support.traffic import play

BEFORE = {"a": 0.08, "b": 0.05, "c": 0.03}


@pytest.mark.parametrize("after", [{**BEFORE, "a": 0.03}, {"a": 0.03, "b": 0.019, "c": 0.011}])
@pytest.mark.usefixtures("repeatable")
def test_an_experiment_concludes_on_the_arm_that_is_best_after_the_fall(api, clock, after):
    api.create(arms=list(BEFORE), seed=1)
    rng, best = random.Random(1), max(after, key=after.get)
    for step in range(40):
        play(api, BEFORE if step < 20 else after, 1, 600, rng)
        clock.skip(hours=3)
    report = api.report()
    chances = {arm["name"]: arm["prob_best"] for arm in report["arms"]}
    assert report["leader"] == best
    assert chances[best] > 0.7
    assert (report["winner"] or {"arm": best})["arm"] == best
    assert ok(api.post("/experiments/ads/conclude", json={}))["conclusion"]["arm"] == best
