"""Short runs in the simulator's worlds."""

from dataclasses import replace

import numpy as np
import pytest

from highdraw.lab.simulation.personalise import simulate
from highdraw.lab.simulation.visitors import INVENTED, draw_world, labelled


@pytest.mark.parametrize("name", ["segments", "ages", "segments-revenue", "segments-gaussian"])
def test_context_beats_plain_auto(name):
    scenario = replace(INVENTED[name], decisions=20_000)
    with_context, without = (
        simulate(replace(scenario, runs=5), policy) for policy in ("auto", "no-context")
    )
    assert with_context.regrets.mean() < 0.75 * without.regrets.mean()
    assert with_context.curve[-1] == pytest.approx(with_context.regrets.mean())


def test_arms_take_turns_in_a_churning_world():
    live = np.isfinite(draw_world(INVENTED["segments-churn"], seed=0, run=0).means)
    assert (live.sum(axis=1) == 6).all()
    assert not (live[0] & live[-1]).any()


def test_it_learns_the_shuttle_s_classes(test_data):
    scenario = replace(labelled("shuttle", test_data), decisions=4000)
    assert (
        simulate(replace(scenario, runs=1)).regrets[0] < 400
    )  # always the commonest class loses about 860
