import numpy as np
import pytest

from scripts.winner_rates import World
from tests.support.evidence import TWO_DAYS, amounts, clicks, pool, report

CLEAR = [(500, 10_000), (700, 10_000)]


def test_a_clear_gap_is_called_and_is_final_once_settled():
    fresh, settled = report(clicks([CLEAR]), settled_hours=0), report(clicks([CLEAR]))
    assert (fresh.winner, fresh.provisional) == (1, True)
    assert (settled.winner, settled.provisional) == (1, False)


def test_the_winner_must_beat_every_arm_that_competes():
    experiment = clicks([[*CLEAR, (690, 10_000)]])
    assert report(experiment).winner is None
    assert report(experiment, [True, True, False]).winner == 1
    assert report(experiment, [False, True, False]).winner is None


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(("scale", "winner"), [(1, None), (100, 1)])
def test_an_arm_that_is_worse_on_both_days_never_wins(scale, winner, pooled):
    experiment = clicks(np.array(TWO_DAYS) * scale)
    assert report(pool(experiment, 0, 1) if pooled else experiment).winner in {None, winner}


def test_pooling_keeps_a_verdict():
    table = [[(450, 9000), (100, 1000)], [(40, 1000), (720, 9000)]]
    assert report(clicks(table)).winner == report(pool(clicks(table), 0, 1)).winner == 1


@pytest.mark.parametrize("pooled", [False, True])
def test_arms_that_never_ran_together_have_no_winner(pooled):
    experiment = clicks([[(9000, 90_000), (0, 0)], [(0, 0), (2700, 90_000)]])
    assert report(pool(experiment, 0, 1) if pooled else experiment).winner is None


def test_converting_sooner_wins_nothing_final():
    settled, waiting = [(100, 2000), (100, 2000)], [(100, 2000), (0, 2000)]
    for hours in (0, 1, 24, 72):
        summary = report(clicks([settled] * hours + [waiting] * 24), settled_hours=hours)
        assert summary.winner is None or summary.provisional


def test_an_arm_that_has_been_overtaken_is_no_winner():
    reigning = [CLEAR] * 20
    assert report(clicks(reigning)).winner == 1
    assert report(clicks([*reigning, [(640, 10_000), (500, 10_000)]])).winner != 1


def test_one_lucky_click_is_no_proof():
    assert report(clicks([[(1, 1), (10, 100_000)]])).winner is None


def test_one_huge_order_is_no_proof():
    usual = [20.0] * 1000 + [0.0] * 99_000
    for few in ([20_000.0], [20_000.0] + [20.0] * 5 + [0.0] * 494):
        assert report(amounts("revenue", [[usual, few]], cap=1e6)).winner is None


def test_larger_orders_win_at_the_same_rate_of_buying():
    rng = np.random.default_rng(2)
    arms = [np.append(rng.lognormal(size, 0.5, 500), np.zeros(9500)) for size in (3, 3.5)]
    assert report(amounts("revenue", [arms], cap=1e6)).winner == 1


@pytest.mark.parametrize("sigma", [1.0, None])
@pytest.mark.parametrize("level", [5, 1e9])
def test_gaussian_gaps_are_called_at_any_level(level, sigma):
    noise = np.random.default_rng(3).normal(level, 1, (2, 200))
    assert report(amounts("gaussian", [[noise[0], noise[1] + 1]], sigma=sigma)).winner == 1
    assert report(amounts("gaussian", [noise], sigma=sigma)).winner is None


def test_a_noise_guessed_from_a_few_values_is_no_proof():
    assert report(amounts("gaussian", [[[1.0, 1.1], [2.0, 2.1]]])).winner is None


@pytest.mark.parametrize(("policy", "arms"), [("thompson", 2), ("thompson", 20), ("auto", 2)])
def test_equal_arms_are_rarely_called_under_hourly_looks(policy, arms):
    world = World((0.05,) * arms, policy, swing=0.6, hours=48, updates=1)
    assert sum(world.first_call(seed) is not None for seed in range(20)) <= 1


def test_seven_percent_beats_five_within_twenty_thousand_impressions():
    world = World((0.05, 0.07), "uniform", hours=50, updates=1)
    calls = [world.first_call(seed) for seed in range(40)]
    assert sum(call is not None and call[0] == 1 for call in calls) >= 36
