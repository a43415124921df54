"""Lifts and guardrails against known truths. `scripts/error_rates.py` makes longer runs."""

import numpy as np
import pytest

from highdraw.bandit.analysis.limits import ABOVE, BELOW
from scripts import error_rates
from scripts.error_rates import KINDS, VISITS


@pytest.mark.parametrize("visits", VISITS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_lift_is_within_its_interval_at_every_look(kind, visits):
    misses = [error_rates.ever_misses(KINDS[kind], visits, 20, 200, seed) for seed in range(20)]
    assert np.mean(misses) <= 0.05


@pytest.mark.parametrize("kind", KINDS)
def test_a_real_lift_is_found_among_returning_visitors(kind):
    *_, (lift, truth) = error_rates.lifts(
        KINDS[kind], "returning", 20, 30_000, np.random.default_rng(1)
    )
    assert 0 < lift.low < truth < lift.high


def test_a_fifth_more_is_told_from_nothing_within_150_000_impressions():
    assert np.mean([error_rates.impressions_to_tell(seed) <= 150_000 for seed in range(40)]) >= 0.9


@pytest.mark.parametrize("side", [ABOVE, BELOW])
@pytest.mark.parametrize("kind", KINDS)
def test_an_arm_at_its_limit_is_seldom_paused_and_one_far_past_it_always(kind, side):
    def paused(rate, runs):
        return [error_rates.impressions_to_pause(KINDS[kind], rate, side, 10_000, s) for s in runs]

    assert np.mean([shown is not None for shown in paused(0.03, range(20))]) <= 0.05
    assert all(paused(0.09 if side == ABOVE else 0.003, range(3)))


@pytest.mark.parametrize("side", [ABOVE, BELOW])
def test_heavy_visitors_seldom_pause_an_arm_at_its_limit(side):
    runs = (
        error_rates.impressions_to_pause(KINDS["binary"], 0.03, side, 10_000, seed, "heavy")
        for seed in range(20)
    )
    assert np.mean([shown is not None for shown in runs]) <= 0.05


def test_three_times_a_limit_of_3_percent_is_paused_within_1000_impressions():
    binary = KINDS["binary"]
    assert all(error_rates.impressions_to_pause(binary, 0.09, ABOVE, 1000, s) for s in range(30))
