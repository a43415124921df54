"""One set of checks over every policy and every kind of reward."""

import numpy as np
import pytest

from highdraw.bandit.choice import choose, choose_slate
from highdraw.bandit.kinds import KINDS
from highdraw.bandit.policies import POLICIES
from tests.support.ledgers import EVERY, sampler_of, shares, with_values

LEARNERS = [name for name in POLICIES if name != "uniform"]
pytestmark = pytest.mark.parametrize("kind", KINDS)
every_policy = pytest.mark.parametrize("policy", POLICIES)


def evidence_of(kind, chances, trials=2000):
    amount = KINDS[kind].click_value or 25
    rewards = [amount * (np.arange(trials) < trials * chance) for chance in chances]
    return with_values(kind, rewards).evidence


@every_policy
@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("trials", [0, 1, 200])
def test_a_seed_gives_the_same_scores_for_just_the_arms_asked(kind, policy, generator, trials):
    sampler = sampler_of(policy, evidence_of(kind, [0.1, 0.5, 0.0, 1.0], trials))
    for arms, size in [(EVERY, 4), (np.array([3, 0]), 2), (np.array([2]), 1)]:
        scores = sampler.draw(generator(1), arms)
        assert scores.shape == (size,)
        assert not np.isnan(scores).any()
        expected = scores.copy()
        scores[:] = -1
        assert (sampler.draw(generator(1), arms) == expected).all()


@every_policy
def test_serving_leaves_the_counts_alone(kind, policy):
    evidence = evidence_of(kind, [0.1, 0.5], 50)
    before = repr(evidence.counts), repr(evidence.model), evidence.periods.cells.tolist()
    sampler_of(policy, evidence).add_pending(0)
    assert (repr(evidence.counts), repr(evidence.model), evidence.periods.cells.tolist()) == before


@pytest.mark.parametrize("policy", LEARNERS)
def test_a_clear_best_arm_is_served_and_eligible_limits_the_choice(kind, policy):
    sampler = sampler_of(policy, evidence_of(kind, [0.3, 0.6, 0.1]))
    assert shares(sampler)[1] == 1
    assert choose(sampler, np.random.default_rng(1), np.array([2, 0]), 0)[0] == 1


@pytest.mark.parametrize("policy", LEARNERS)
def test_explore_spreads_its_share_evenly(kind, policy):
    sampler = sampler_of(policy, evidence_of(kind, [0.3, 0.6, 0.1]))
    assert shares(sampler, 3000, explore=0.3) == pytest.approx([0.1, 0.8, 0.1], abs=0.025)


@every_policy
def test_a_first_batch_is_spread_over_all_arms(kind, policy):
    sampler, rng = sampler_of(policy, evidence_of(kind, [0] * 4, 0)), np.random.default_rng(1)
    shown = np.zeros(4)
    for _ in range(1000):
        arm = choose(sampler, rng, EVERY, 0)[0]
        sampler.add_pending(arm)
        shown[arm] += 1
    assert shown.min() > 150


@pytest.mark.parametrize("policy", LEARNERS)
def test_a_slate_is_the_best_arms_in_random_order(kind, policy):
    sampler = sampler_of(policy, evidence_of(kind, [0.1, 0.6, 0.1, 0.4]))
    rng = np.random.default_rng(1)
    slates = {tuple(choose_slate(sampler, rng, EVERY, 0, 2)) for _ in range(30)}
    assert slates == {(1, 3), (3, 1)}
    assert sorted(choose_slate(sampler, rng, EVERY, 0.5, 9)) == [0, 1, 2, 3]
