import numpy as np
import pytest
from scipy import stats

from highdraw.bandit.choice import choose
from tests.support.ledgers import EVERY, posterior, sampler_of, shares, with_values


@pytest.mark.parametrize(
    ("clicks", "misses", "mean", "sd", "above_half"),
    [(5, 3, 0.600, 0.148, 0.746), (1, 9, 0.167, 0.103, 0.006)],
)
def test_textbook_beta_values(clicks, misses, mean, sd, above_half):
    ledger = with_values("binary", [[1] * clicks + [0] * misses])
    belief = posterior(ledger)
    assert (belief.mean[0], belief.sd[0]) == pytest.approx((mean, sd), abs=5e-4)
    draws = belief.draw(np.random.default_rng(1), np.zeros(200_000, dtype=int))
    assert (draws > 0.5).mean() == pytest.approx(above_half, abs=0.003)  # 3 standard errors


def test_binary_thompson_is_one_beta_draw_over_the_arms_in_order():
    ledger = with_values("binary", [[1, 0, 0], [1, 1], []])
    sampler = sampler_of("thompson", ledger.evidence)
    ours, textbook = np.random.RandomState(111), np.random.RandomState(111)
    for _ in range(100):
        assert choose(sampler, ours, EVERY, 0)[0] == textbook.beta([2, 3, 1], [3, 1, 1]).argmax()


def test_ucb_follows_its_formula():
    ledger = with_values("binary", [[1, 0, 0, 0], [1], []])
    scores = sampler_of("ucb", ledger.evidence).draw(np.random.default_rng(), EVERY)
    reach = 1.5 * np.log(6)
    assert scores == pytest.approx([0.25 + (reach / 4) ** 0.5, 1 + reach**0.5, np.inf])


def restaurants(*visits):
    ledger = with_values("gaussian", visits, sigma=1.0, prior_sd=100.0)
    return posterior(ledger)


def test_one_visit_to_a_restaurant():
    belief = restaurants([5.0], [])
    assert belief.mean == pytest.approx([4.9995, 0], abs=1e-6)
    assert belief.sd == pytest.approx([0.99995, 100], abs=1e-6)


def test_many_visits_to_a_restaurant():
    visits = np.random.default_rng(1).normal(6, 1, 40)
    variance = 1 / (1 / 100**2 + 40)
    belief = restaurants(visits)
    assert (belief.mean[0], belief.sd[0]) == pytest.approx((variance * visits.sum(), variance**0.5))


def test_a_gaussian_decision_without_a_reward_is_no_observation():
    belief = restaurants([5.0])
    belief.add_pending(0)
    assert (belief.mean[0], belief.sd[0]) == pytest.approx((4.9995, 0.99995), abs=1e-6)


def test_exploring_keeps_the_worse_restaurant_at_half_its_rate():
    ledger = with_values("gaussian", [[5.0] * 500, [6.0] * 500], sigma=1.0, prior_sd=100.0)
    assert shares(sampler_of("thompson", ledger.evidence), draws=10_000, explore=0.1)[
        0
    ] == pytest.approx(0.05, abs=0.007)


@pytest.mark.parametrize("level", [0.0, 1e9])
def test_a_learned_sigma_gives_students_t(level):
    values = level + np.random.default_rng(1).normal(0, 2, 12)
    ledger = with_values("gaussian", [values])
    belief = posterior(ledger)
    assert belief.mean[0] == pytest.approx(values.mean(), rel=1e-14)
    assert belief.sd[0] == pytest.approx(stats.sem(values - level), rel=1e-6)


@pytest.mark.parametrize("values", [[], [7.0], [7.0] * 9, [0.0] * 9])
def test_a_gaussian_arm_that_has_not_varied_is_still_explored(values):
    ledger = with_values("gaussian", [values, values])
    assert shares(sampler_of("thompson", ledger.evidence)) == pytest.approx([0.5, 0.5], abs=0.05)


def revenue(*arms, cap=1e9):
    ledger = with_values("revenue", arms, cap=cap)
    return posterior(ledger)


def test_five_purchases_in_a_thousand_give_sane_beliefs():
    belief = revenue([0] * 995 + [20, 35, 50, 40, 55])
    assert belief.mean[0] == pytest.approx(6 / 1002 * 40, rel=0.1)
    assert 0.4 < belief.sd[0] / belief.mean[0] < 0.6  # the chance alone is known to 41%


def test_revenue_draws_have_the_stated_mean_and_sd():
    belief = revenue([0] * 95 + [20, 35, 150, 40, 5])
    draws = belief.draw(np.random.default_rng(1), np.zeros(400_000, dtype=int))
    assert (draws.mean(), draws.std()) == pytest.approx((belief.mean[0], belief.sd[0]), rel=0.01)


def test_one_huge_purchase_is_outweighed_by_a_hundred_usual_ones():
    usual = [30, 50] * 50
    belief = revenue([0] * 9900 + usual + [40_000], [0] * 6500 + usual)
    assert belief.mean[1] > belief.mean[0]  # in plain averages it is 0.6 against 4.4


def test_revenue_ends_at_the_plain_average_when_amounts_are_far_from_log_normal():
    belief = revenue([10] * 10_000, ([1] * 9 + [200]) * 1000)
    assert belief.mean == pytest.approx([10, 20.9], rel=0.06)


def test_revenue_is_believed_to_stay_under_the_cap():
    assert revenue([], []).mean.max() <= 1
    assert revenue([0.01] * 5, [], cap=0.01).mean.max() <= 0.01
