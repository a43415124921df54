import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from highdraw.bandit.arrays import Counts
from highdraw.bandit.choice import choose
from highdraw.bandit.estimation.fit import fit_periods
from highdraw.bandit.kinds.gaussian import Gaussian
from highdraw.bandit.merging import merges_of
from highdraw.bandit.periods import Evidence
from highdraw.bandit.policies.auto import Auto
from highdraw.lab.simulation.ledger import Ledger
from scripts.winner_rates import HOUR
from tests.support.ledgers import (
    EVERY,
    model_of,
    record,
    sampler_of,
    shares,
    table,
    with_values,
)

KINDS = ["binary", "gaussian", "revenue"]
every_kind = pytest.mark.parametrize("kind", KINDS)


def evidence_of(kind, trials, means):
    """Gaussian noise is that of a 5% rate, and revenue is the same clicks at 10 each."""
    return table(kind, trials, np.multiply(means, 10 if kind == "revenue" else 1), sigma=0.2)


def fitted(kind, trials, means):
    result = fit_periods(evidence_of(kind, trials, means))
    return result._replace(mean=result.mean / (10 if kind == "revenue" else 1))


def auto(evidence):
    return sampler_of("auto", evidence)


@every_kind
def test_a_still_world_gives_the_plain_means_and_errors(kind):
    result = fitted(kind, np.full((30, 3), 10_000), [0.05, 0.04, 0.06])
    assert result.mean == pytest.approx([0.05, 0.04, 0.06], rel=0.005)
    assert result.sd[0] == pytest.approx(4e-4 * (10 if kind == "revenue" else 1), rel=0.1)
    assert result.since == 0


def test_the_arm_that_is_better_on_both_days_leads():
    result = fitted("binary", [[900, 100], [100, 900]], [[0.10, 0.11], [0.02, 0.03]])
    assert result.mean.argmax() == 1
    assert result.since == 0


@every_kind
@pytest.mark.parametrize("size", [1e4, 1e10])
def test_lopsided_days_are_compared_within_days(kind, size):
    result = fitted(kind, np.array([[99, 1], [1, 99]]) * size, [[0.10, 0.11], [0.05, 0.055]])
    assert 1.05 < result.mean[1] / result.mean[0] < 1.15
    assert result.since == 0


@every_kind
def test_arms_that_never_met_are_ranked_by_their_own_means(kind):
    result = fitted(kind, [[100_000, 0], [0, 100_000]], [0.01, 0.02])
    assert result.mean == pytest.approx([0.01, 0.02], rel=0.1)


def test_periods_of_one_decision_lose_nothing():
    rng, ledger = np.random.default_rng(1), Ledger(model_of("binary", 2))
    for arm in rng.integers(2, size=(400, 1)):
        record(ledger, arm, 1.0 * (rng.random(1) < 0.2 + 0.3 * arm))
        ledger.now += HOUR
    plain = ledger.counts.hits / ledger.counts.impressions
    assert fit_periods(ledger.evidence).mean == pytest.approx(plain, abs=0.02)


def test_rewards_on_their_way_do_not_count_against_a_newcomer():
    trials = np.array([[2000, 0]] * 15 + [[1000, 1000]] * 5)
    arrived = np.append(np.ones(15), [0.8, 0.6, 0.4, 0.25, 0.1])[:, None]
    result = fitted("binary", trials, arrived * [0.05, 0.065])
    assert result.mean[1] / result.mean[0] == pytest.approx(1.3, abs=0.15)


@every_kind
def test_each_change_of_places_is_forgotten(kind):
    eras = np.repeat([[0.08, 0.05, 0.03], [0.03, 0.08, 0.05], [0.05, 0.03, 0.08]], [20, 9, 6], 0)
    result = fitted(kind, 5000, eras)
    assert result.since == 29
    assert result.mean == pytest.approx(eras[-1], rel=0.03)


def after_a_drop(*latest_periods):
    """The leader, alone of late, has fallen from 8% to 4%; the others were at 5%."""
    trials = [[1000] * 3] * 3 + [[3000, 0, 0]] * 22 + [trials for trials, _ in latest_periods]
    rates = [[0.08, 0.05, 0.05]] * 22 + [[0.04, 0, 0]] * 3 + [rates for _, rates in latest_periods]
    return evidence_of("binary", trials, rates)


def test_a_drop_in_the_leader_sends_traffic_to_the_others_but_forgets_nothing_yet():
    evidence = after_a_drop()
    assert shares(auto(evidence))[0] < 0.1
    assert fit_periods(evidence).since == 0


def test_the_leader_returns_when_the_others_prove_to_have_dropped_too():
    evidence = after_a_drop(*[([0, 1500, 1500], [0, 0.025, 0.025])] * 2)
    assert shares(auto(evidence))[0] > 0.95
    assert fit_periods(evidence).since == 0


def test_the_past_is_dropped_when_the_others_prove_not_to_have():
    evidence = after_a_drop(([1000] * 3, [0.04, 0.05, 0.07]))
    assert shares(auto(evidence))[2] > 0.8
    assert fit_periods(evidence).since == 22


@pytest.mark.parametrize("arrived", [[0.95, 0.85, 0.6, 0.2], [1, 1, 0, 0]])
def test_rewards_on_their_way_are_not_taken_for_a_drop(arrived):
    trials = [[1000] * 3] * 3 + [[3000, 0, 0]] * 22
    rates = np.append(np.ones(21), arrived)[:, None] * [0.08, 0.05, 0.05]
    assert shares(auto(evidence_of("binary", trials, rates)))[0] > 0.95


@pytest.mark.parametrize(("minutes", "counted"), [(1, 3000), (60, 33_000)])
def test_only_a_short_time_with_no_reward_is_set_aside(minutes, counted):
    evidence = table("binary", [[1000] * 3] + [[0, 0, 6000]] * 5, [[0.1, 0.1, 0.2]] + [[0] * 3] * 5)
    evidence.periods.ends[:] = evidence.periods.starts + minutes * HOUR // 60
    assert fit_periods(evidence).seen[..., 0].sum() == counted


def test_a_poor_newcomers_misses_are_not_set_aside():
    evidence = table("binary", [[1000, 0], [0, 1000]], [[0.2, 0], [0, 0]])
    evidence.periods.ends[:] = evidence.periods.starts
    assert shares(auto(evidence))[0] > 0.9


@every_kind
def test_counts_that_came_after_the_fit_count_as_they_would_in_it(kind):
    trials, rates = [[300] * 3] * 6, [[0.1, 0.05, 0.05]] + [[0.03, 0.05, 0.08]] * 5
    early, now = evidence_of(kind, trials[:1], rates[:1]), evidence_of(kind, trials, rates)
    assert shares(auto(early)).argmax() == 0
    assert shares(Auto(now.model, now.counts, fit_periods(early)))[2] > 0.9


def test_a_newcomer_gets_a_fair_trial_in_one_big_batch():
    sampler = auto(evidence_of("binary", [[50_000, 50_000, 50_000, 0]], [0.01, 0.0105, 0.0095, 0]))
    rng, shown = np.random.default_rng(1), np.zeros(4)
    for _ in range(20_000):
        arm = choose(sampler, rng, EVERY, 0)[0]
        sampler.add_pending(arm)
        shown[arm] += 1
    assert 0.05 < shown[3] / 20_000 < 0.7  # the share of draws that carry optimism


def test_an_unlucky_arm_is_tried_again_as_the_experiment_goes_on():
    def share_after(impressions):
        return shares(auto(evidence_of("binary", [[impressions, 100]], [0.05, 0.0])), 5000)[1]

    assert share_after(1000) < 0.5 < share_after(10_000_000)


def test_an_arms_own_prior_replaces_the_learned_one():
    model, counts, periods = table("binary", [[10_000, 10_000, 0, 100]], [0.01, 0.012, 0, 0.1])
    assert fit_periods(Evidence(model, counts, periods)).mean[2] < 0.05
    model.alpha[2:], model.beta[2:], model.own_prior[2:] = 30, 70, True
    assert fit_periods(Evidence(model, counts, periods)).mean[2:] == pytest.approx([0.3, 0.2])


def test_a_gaussian_prior_is_used_as_given():
    ledger = with_values("gaussian", [[5.0], []], sigma=1.0, prior_sd=100.0)
    result = fit_periods(ledger.evidence)
    assert result.mean == pytest.approx([4.9995, 0], abs=1e-6)
    assert result.sd == pytest.approx([0.99995, 100], abs=1e-6)


@pytest.mark.parametrize(("prior_sd", "share"), [(None, 1.0), (100.0, 0.69)])
def test_a_gaussian_arm_goes_first_until_observed_but_not_for_good(prior_sd, share):
    ledger = with_values("gaussian", [[5.0, 6.0] * 9] * 3 + [[]], prior_sd=prior_sd)
    assert shares(auto(ledger.evidence))[3] == pytest.approx(share, abs=0.04)
    ledger.decide(np.full(100, 3))
    assert shares(auto(ledger.evidence))[3] < 0.3


@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1), (0, 1e-9), (-1e9, 1e3)])
def test_gaussian_rewards_have_no_preferred_origin_or_unit(origin, unit):
    values = np.random.default_rng(1).normal([[0], [0.1], [0.2]], 1, (3, 3000))
    ledgers = with_values("gaussian", values), with_values("gaussian", origin + unit * values)
    plain, moved = (fit_periods(ledger.evidence) for ledger in ledgers)
    assert (moved.mean - origin) / unit == pytest.approx(plain.mean, abs=1e-4)
    assert moved.sd / unit == pytest.approx(plain.sd, rel=1e-3)


def test_one_huge_purchase_does_not_take_the_traffic():
    usual = [30, 50] * 100
    ledger = with_values("revenue", [[0] * 19_800 + usual + [40_000], [0] * 9800 + usual])
    assert shares(auto(ledger.evidence))[1] > 0.9


@every_kind
@pytest.mark.parametrize("arms", [1, 3, 10_000])
def test_no_periods_are_one_pooled_period(kind, arms):
    model, counts, _ = table(kind, np.full((1, arms), 500), np.linspace(0.1, 0.2, arms))
    nothing = Ledger(model).periods
    assert fit_periods(Evidence(model, counts, nothing)).mean == pytest.approx(
        np.linspace(0.1, 0.2, arms), rel=0.5
    )
    pooled = fit_periods(Evidence.pooled(model, counts))
    assert (fit_periods(Evidence(model, counts, nothing)).mean == pooled.mean).all()
    assert np.isfinite(fit_periods(Evidence(model, Counts.zeros(arms), nothing)).sd).all()


@st.composite
def odd_experiments(draw):
    kind, rng = draw(st.sampled_from(KINDS)), np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, 12)), draw(st.integers(1, 14))

    def mixture(*choices):
        return rng.choice(draw(st.lists(st.sampled_from(choices), min_size=1, max_size=4)), shape)

    trials = mixture(0, 0, 1, 2, 50, 1e4, 1e12)
    if kind == "gaussian":
        means = mixture(0, 1e-200, 1e-9, 0.1, 1, -5, 1e9, 1e9 + 1, 1e12)
    else:
        means = np.round(trials * mixture(0, 1e-9, 0.01, 0.5, 1)) / np.maximum(trials, 1)
    model, counts, periods = table(kind, trials, means * (10 if kind == "revenue" else 1))
    extremes = st.sampled_from([1e-12, 1, 1e12])
    if kind == "gaussian":
        model.kind = Gaussian(sigma=draw(st.none() | extremes), prior_sd=draw(st.none() | extremes))
    elif draw(st.booleans()):
        model.alpha[0], model.beta[0], model.own_prior[0] = draw(extremes), draw(extremes), True
    return Evidence(model, counts, periods)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(odd_experiments())
def test_any_counts_give_finite_beliefs_scores_and_merges(evidence):
    model, _, periods = evidence
    result, sampler = fit_periods(evidence), auto(evidence)
    sampler.add_pending(0)
    assert np.isfinite(
        [result.mean, result.sd, sampler.draw(np.random.default_rng(1), EVERY)]
    ).all()
    assert (result.sd > 0).all()
    assert 0 <= result.since < len(periods.starts)
    if model.kind.name == "binary":
        assert ((result.mean >= 0) & (result.mean <= 1)).all()
    assert np.isfinite(merges_of(evidence, [slice(0, 2)])[0].corrections[:, 0]).all()
