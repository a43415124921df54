import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from highdraw.bandit.estimation.fit import fit_periods
from highdraw.lab.simulation.ledger import Ledger
from scripts.winner_rates import World
from tests.support.evidence import TWO_DAYS, amounts, clicks, pool, report
from tests.support.ledgers import model_of, posterior

DRAWS = 400_000  # a sampled chance has a standard error below 0.0008
ORDERS = np.random.default_rng(0).lognormal(3, 1, 60).tolist()
SAMPLED = {
    "few clicks": clicks([[(0, 3), (1, 9), (2, 30), (0, 1)]]),
    "narrow and wide": clicks([[(5e10, 1e12), (5, 100), (50_100, 1e6)]]),
    "nearly all click": clicks([[(999, 1000), (50, 50), (99_990, 1e5)]]),
    "known noise": amounts("gaussian", [[[5.0], [6.0, 5.5, 5.2]]], sigma=1.0, prior_sd=100.0),
    "learned noise": amounts("gaussian", [[[1.0, 3.0], [2.0, 2.5, 4.0], [2.2]]]),
    "near 1e9": amounts("gaussian", [[1e9 + np.array(ORDERS[i::2]) for i in (0, 1)]]),
    "rare orders": amounts("revenue", [[ORDERS[:5] + [0] * 995, [9] + [0] * 150, [0] * 200]]),
    "all order": amounts("revenue", [[ORDERS[:30], [*ORDERS[30:], 0], [30] * 9]]),
}


def shares_of_best(draws):
    return np.bincount(draws.argmax(axis=1), minlength=draws.shape[1]) / len(draws)


@pytest.mark.parametrize("name", SAMPLED)
def test_figures_match_draws_from_the_posterior(name):
    experiment = SAMPLED[name]
    summary, belief = report(experiment), posterior(experiment)
    draws = belief.draw(np.random.default_rng(1), np.tile(np.arange(len(summary.mean)), (DRAWS, 1)))
    assert not summary.adjusted
    assert summary.prob_best == pytest.approx(shares_of_best(draws), abs=0.005)
    low, high = summary.shape.quantile(0.025), summary.shape.quantile(0.975)
    assert (draws < low).mean(axis=0) == pytest.approx(0.025, abs=0.002)
    assert (draws > high).mean(axis=0) == pytest.approx(0.025, abs=0.002)
    if "order" in name:  # which also allows for a large order that has yet to come
        assert (summary.low <= low).all() and (summary.high >= high).all()
    else:
        assert (summary.low == low).all() and (summary.high == high).all()
    losses = (draws.max(axis=1, keepdims=True) - draws).mean(axis=0)
    assert summary.expected_loss == pytest.approx(losses, rel=0.04)


@pytest.mark.parametrize("prior", [1e-3, 1e-9])
def test_tiny_priors_match_draws_made_in_logarithms(prior):
    experiment = clicks([[(0, 0), (0, 5), (0, 1e9), (0, 0)]], prior)
    experiment.model.own_prior[:] = True
    experiment.model.alpha[:] *= [1, 2, 3, 4]
    belief, rng = posterior(experiment), np.random.default_rng(2)
    top, bottom = (
        np.log(rng.gamma(shape + 1, size=(DRAWS, 4))) - rng.exponential(size=(DRAWS, 4)) / shape
        for shape in (belief.alpha, belief.beta)
    )
    assert report(experiment).prob_best == pytest.approx(shares_of_best(top - bottom), abs=0.005)


def test_one_sharp_arm_against_thousands_of_vague_ones():
    summary = report(clicks([[(4, 100)] * 4999 + [(16e10, 1e12)]]))
    assert summary.prob_best[-1] == pytest.approx(stats.beta.cdf(0.16, 5, 97) ** 4999, abs=0.005)


@pytest.mark.parametrize("cell", [(100, 50_000), (1e6, 5e6), (0, 0), (1e12, 1e12)])
def test_equal_counts_have_equal_chances(cell):
    summary = report(clicks([[cell, cell]]))
    assert summary.prob_best == pytest.approx([0.5, 0.5])
    assert summary.winner is None


def test_a_textbook_posterior():
    summary = report(clicks([[(5, 8), (2445, 9083)]]))
    assert summary.mean == pytest.approx([0.600, 0.2692], abs=5e-4)
    assert summary.sd == pytest.approx([0.148, 0.0047], abs=5e-4)
    assert summary.high == pytest.approx(stats.beta.ppf(0.975, [6, 2446], [4, 6639]), rel=1e-5)


def test_only_competing_arms_lead_or_have_a_chance():
    experiment = clicks([[(90, 100), (10, 100), (12, 100)]])
    summary = report(experiment, [False, True, True])
    assert (summary.leader, summary.prob_best[0], summary.expected_loss[0]) == (2, 0, 0)
    assert report(experiment, [False, True, False]).prob_best.tolist() == [0, 1, 0]
    nobody = report(experiment, [False] * 3)
    assert (nobody.leader, nobody.prob_best.tolist()) == (None, [0, 0, 0])


def test_an_untried_arm_does_not_lead():
    assert report(clicks([[(0, 0), (10, 1000)]])).leader == 1


@pytest.mark.parametrize("kind", ["binary", "gaussian", "revenue"])
@pytest.mark.parametrize("arms", [1, 3])
def test_an_experiment_without_traffic(kind, arms):
    summary = report(Ledger(model_of(kind, arms)).evidence)
    assert (summary.leader, summary.winner, summary.adjusted) == (None, None, False)
    chance = np.nan if kind == "gaussian" else 1 / arms
    assert summary.prob_best == pytest.approx([chance] * arms, nan_ok=True)
    assert summary.curves([0], 5)[1].shape == (1, 5)


def test_an_unobserved_gaussian_arm_is_unknown_and_spoils_nothing():
    summary = report(amounts("gaussian", [[[], [7.0] * 3, [7.0] * 3]]))
    assert summary.prob_best == pytest.approx([np.nan, 0.5, 0.5], nan_ok=True)
    for figure in (summary.mean, summary.low, summary.expected_loss, summary.curves([0, 1, 2])[1]):
        assert np.isnan(figure[0]).all()
        assert np.isfinite(figure[1:]).all()


@pytest.mark.parametrize("name", ["few clicks", "narrow and wide", "near 1e9", "rare orders"])
def test_curves_are_the_densities_of_the_same_beliefs(name):
    summary = report(SAMPLED[name])
    x, density = summary.curves([1, 0], 400)
    mass = density * (x[:, 1:2] - x[:, :1])
    assert mass.sum(axis=1) == pytest.approx(1, abs=0.005)
    assert (mass * (x > summary.shape.quantile(0.975)[[1, 0], None])).sum(axis=1) == pytest.approx(
        0.025, abs=0.004
    )


@pytest.mark.parametrize("pooled", [False, True])
def test_beliefs_are_adjusted_when_totals_mislead(pooled):
    experiment = clicks(TWO_DAYS)
    summary = report(pool(experiment, 0, 1) if pooled else experiment)
    assert summary.adjusted
    assert summary.leader == summary.mean.argmax() == summary.prob_best.argmax() == 1


@pytest.mark.parametrize("kind", ["binary", "gaussian", "revenue"])
def test_a_still_world_keeps_the_plain_posterior(kind):
    *_, experiment = World((0.04, 0.05, 0.055), "thompson", kind, hours=150, updates=1).run(4)
    summary = report(experiment.evidence)
    assert not summary.adjusted
    assert summary.mean.tolist() == posterior(experiment).mean.tolist()


def test_after_a_change_the_leader_is_the_arm_that_auto_favours():
    experiment = clicks([[(160, 2000), (80, 2000)]] * 40 + [[(60, 2000), (140, 2000)]] * 10)
    summary = report(experiment)
    fit = fit_periods(experiment)
    assert experiment.counts.hits.argmax() == 0
    assert summary.adjusted
    assert summary.leader == summary.winner == fit.mean.argmax() == 1
    assert summary.prob_best[1] > 0.99


COUNTS = st.sampled_from([0, 1, 2, 30, 1e4, 1e12])
CELLS = st.tuples(COUNTS, COUNTS).map(sorted)


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(
    table=st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1, max_size=3),
    prior=st.sampled_from([1e-30, 1e-3, 1, 1e12]),
    kind=st.sampled_from(["binary", "gaussian", "revenue"]),
    value=st.sampled_from([1e-6, 1, 1e9]),
    variance=st.sampled_from([0, 1]),
)
def test_extreme_counts_give_sound_figures(table, prior, kind, value, variance):
    experiment = clicks(table, prior, kind)
    counts = experiment.counts
    if kind != "binary":
        experiment.periods.cells[..., 2] *= value
        counts.mean[counts.hits > 0], counts.log_mean[counts.hits > 0] = value, np.log(value)
        counts.scatter[:] = variance * np.maximum(counts.hits - 1, 0)
    summary = report(experiment)
    known = np.flatnonzero(~np.isnan(summary.mean))
    assert np.nansum(summary.prob_best) == pytest.approx(min(len(known), 1))
    assert (summary.low <= summary.high)[known].all()
    assert np.isfinite(summary.expected_loss[known]).all()
    assert np.isfinite(summary.curves(known)).all()
    assert summary.winner in {None, summary.leader}
