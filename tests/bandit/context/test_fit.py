from dataclasses import replace

import numpy as np
import pytest

from highdraw.bandit.context import sample as sampling
from highdraw.bandit.context.families import GAUSSIAN, LOG_LINEAR, LOGISTIC
from highdraw.bandit.context.fitting.fit import fit
from highdraw.bandit.context.sample import CandidateSet, Sample, choose_rows
from highdraw.bandit.context.sampler import ContextSampler
from highdraw.bandit.context.serialise import to_bytes
from highdraw.bandit.context.summary import Predictions
from tests.bandit.context.logs import (
    DESKTOP,
    PHONE,
    by_device,
    every_family,
    favourites,
    logged,
    visitors,
)

SIZE = 30_000
TWO = [{}, {}]


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def features(rng):
    return visitors(rng, SIZE)


@every_family
def test_it_finds_who_likes_what_and_what_that_is_worth(rng, features, family):
    means = by_device(features, [0.2, 0.1], [0.1, 0.2])
    sample = logged(rng, features, means, family)
    model = fit(sample, family, TWO)
    assert model.personalises
    assert (favourites(model, features, TWO) == means.argmax(axis=1)).all()
    summary = Predictions(model, TWO)
    assert summary.arms().mean == pytest.approx([0.16, 0.14], abs=0.008)
    gains = summary.gains()
    assert next(iter(gains)) == "device"
    first, second = (
        sample.outcome[(means[:, 1] == 0.2) & (sample.arm == a)].mean() for a in (0, 1)
    )
    expected = {"device": 0.4 * (second - first), "browser": 0, "age": 0}
    assert gains == pytest.approx(expected, abs=0.003)
    phone, desktop = summary.segments("device")
    assert (phone.value, desktop.value) == (PHONE, DESKTOP)
    assert phone.impressions == (features["device"] == PHONE).sum()
    assert desktop.arms.mean == pytest.approx([0.1, 0.2], abs=0.015)


@every_family
def test_what_moves_all_arms_alike_is_no_taste_and_flatters_no_arm(rng, features, family):
    means = by_device(features, [0.3, 0.3], [0.05, 0.05])
    arm = 1 * ((features["device"] == PHONE) ^ (rng.random(SIZE) < 0.1))
    model = fit(logged(rng, features, means, family, arm), family, TWO)
    assert not model.personalises
    assert Predictions(model, TWO).arms().mean == pytest.approx([0.2, 0.2], abs=0.015)


def test_a_number_may_matter_in_its_middle_and_by_being_unknown(rng, features):
    features["age"][::5] = np.nan
    likes = (abs(features["age"] - 44) < 9) | np.isnan(features["age"])
    means = np.where(likes[:, None], [0.1, 0.25], [0.25, 0.1])
    model = fit(logged(rng, features, means), LOGISTIC, TWO)
    assert (favourites(model, features, TWO) == likes).mean() > 0.93
    *ranges, unknown = Predictions(model, TWO).segments("age")
    assert (unknown.value, unknown.impressions) == (None, SIZE / 5)
    for segment in ranges:
        low, high = segment.value
        assert segment.impressions == ((features["age"] >= low) & (features["age"] < high)).sum()


def test_two_features_may_matter_only_together(rng, features):
    features["returning"] = rng.integers(1, 3, SIZE)
    features["device"] = rng.choice([PHONE, DESKTOP], SIZE)
    likes = (features["device"] == PHONE) ^ (features["returning"] == 1)
    model = fit(
        logged(rng, features, np.where(likes[:, None], [0.1, 0.2], [0.2, 0.1])), LOGISTIC, TWO
    )
    assert (favourites(model, features, TWO) == likes).all()


def test_a_feature_unique_to_each_visitor_changes_nothing(rng, features):
    sample = logged(rng, features, by_device(features, [0.2, 0.1], [0.1, 0.2]))
    with_id = replace(sample, features=features | {"id": 1 + rng.permutation(SIZE)})
    plain, model = fit(sample, LOGISTIC, TWO), fit(with_id, LOGISTIC, TWO)
    assert model.encodings["id"].size == 1
    assert (Predictions(model, TWO).arms().mean == Predictions(plain, TWO).arms().mean).all()


def test_endless_values_are_pooled(rng):
    features = {"page": rng.integers(1, 2000, SIZE)}
    model = fit(logged(rng, features, np.full((SIZE, 2), 0.1)), LOGISTIC, TWO)
    assert model.encodings["page"].size == 256


def test_a_new_arm_inherits_the_tastes_of_its_tag(rng, features):
    tags = [{"colour": colour} for colour in ["red", "blue"] * 10]
    means = by_device(features, [0.2, 0.1] * 10, [0.1, 0.2] * 10)
    model = fit(logged(rng, features, means), LOGISTIC, tags)
    more = [*tags, {"colour": "blue"}, {"colour": "red"}, {"colour": "green"}]
    mean, variance = ContextSampler(model, list(features), more).predict(features, SIZE)
    assert ((mean[:, 21] > mean[:, 20]) == (features["device"] == PHONE)).all()
    assert (variance[:, 22] > variance[:, 21]).all()
    assert (variance[:, 21] > variance[:, 0]).all()


@every_family
def test_old_tastes_are_forgotten_after_a_change(rng, features, family):
    means = by_device(features, [0.2, 0.1], [0.1, 0.2])
    means[24_000:] = means[24_000:, ::-1]
    model = fit(logged(rng, features, means, family), family, TWO)
    assert model.since == pytest.approx(24_000, abs=1500)
    assert (favourites(model, features, TWO) == (features["device"] == PHONE)).all()


def test_rewards_on_their_way_are_no_change_and_do_not_count_against_a_new_arm(rng, features):
    late = np.arange(SIZE) >= 24_000
    means = np.where(late[:, None], [0.03, 0.045], [0.2, 0.3])
    model = fit(logged(rng, features, means, arm=late * rng.integers(2, size=SIZE)), LOGISTIC, TWO)
    assert model.since == 0
    assert Predictions(model, TWO).arms().mean.argmax() == 1


@pytest.mark.parametrize("each_its_own", [False, True])
def test_arms_are_compared_on_like_requests(rng, each_its_own):
    """Arm 1 beats arm 0, but gets all of the hard requests and few of the easy ones."""
    hard, arms = rng.random(SIZE) < 0.5, 200
    means = np.where(hard[:, None], 0.5, [0.8, 0.9] + [0.1] * (arms - 2))
    arm = 1 * (hard | (rng.random(SIZE) < 0.03))
    ids, sets = 1 * hard, {1: CandidateSet([1])}
    if each_its_own:
        ids, others = 1 + np.arange(SIZE), rng.integers(2, arms, (SIZE, 3)).tolist()
        sets = {i + 1: CandidateSet([0] * int(hard[i]) + others[i], True) for i in range(SIZE)}
    sample = logged(rng, {}, means, arm=arm, candidates=ids, candidate_sets=sets)
    small, large = Predictions(fit(sample, LOGISTIC, [{}] * arms), [{}] * arms).arms().mean[:2]
    assert large == pytest.approx(0.7, abs=0.02)
    assert small < large - 0.05


def test_an_arm_that_met_only_hard_requests_is_tried_on_easy_ones(rng):
    hard = rng.random(SIZE) < 0.5
    means = np.where(hard[:, None], 0.5, [0.8, 0.9])
    sets = {1: CandidateSet([1])}
    sample = logged(rng, {}, means, arm=1 * hard, candidates=1 * hard, candidate_sets=sets)
    sampler = ContextSampler(fit(sample, LOGISTIC, TWO), [], TWO)
    assert sampler.draw_many(rng, slice(None), {}, 1000).argmax(axis=1).mean() > 0.05


def test_one_huge_order_decides_nothing(rng, features):
    sample = logged(rng, features, np.tile([0.1, 0.15], (SIZE, 1)), LOG_LINEAR)
    sample.outcome[np.flatnonzero(sample.arm == 0)[0]] = 1e9
    means = Predictions(fit(sample, LOG_LINEAR, TWO), TWO).arms().mean
    assert means == pytest.approx([0.1, 0.15], abs=0.01)


@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1), (0, 1e-9), (-5, 1e9)])
def test_gaussian_rewards_may_have_any_scale(rng, features, origin, unit):
    sample = logged(rng, features, by_device(features, [0.2, 0.1], [0.1, 0.2]), GAUSSIAN)
    model = fit(replace(sample, outcome=origin + unit * sample.outcome), GAUSSIAN, TWO)
    means = (Predictions(model, TWO).arms().mean - origin) / unit
    assert means == pytest.approx([0.16, 0.14], abs=0.008)


def test_a_long_log_is_read_in_part_and_gives_the_same_answer(rng, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 20_000)
    monkeypatch.setattr(sampling, "ENOUGH_HITS", 5000)
    features = visitors(rng, 400_000)
    log = logged(rng, features, by_device(features, [0.03, 0.01], [0.01, 0.03]))
    rows, weight = choose_rows(log.outcome > 0)
    assert len(rows) == pytest.approx(20_000, rel=0.01)
    # The window's length comes from the lifetime rate, and every hit inside it is read.
    assert log.outcome[rows].sum() == log.outcome[rows[0] :].sum() == pytest.approx(5000, rel=0.02)
    assert weight.sum() == pytest.approx(400_000 - rows[0], rel=0.01)
    summary = Predictions(fit(replace(log.rows(rows), weight=weight), LOGISTIC, TWO), TWO)
    assert summary.arms().mean == pytest.approx([0.022, 0.018], rel=0.06)
    assert summary.gains() == pytest.approx({"device": 0.008, "browser": 0, "age": 0}, abs=0.001)


def test_a_fit_is_deterministic_and_due_again_as_the_log_grows(rng, features):
    sample = logged(rng, features, np.full((SIZE, 2), 0.1))
    model = fit(sample, LOGISTIC, TWO)
    assert to_bytes(model) == to_bytes(fit(sample, LOGISTIC, TWO))
    assert not model.is_due(decisions=1000, rewards=100)
    assert model.is_due(decisions=4000, rewards=0)
    assert model.is_due(decisions=0, rewards=400)


@every_family
@pytest.mark.parametrize("arms", [1, 3])
@pytest.mark.parametrize("value", [0.0, 1.0])
@pytest.mark.parametrize("size", [0, 1, 2, 500])
def test_logs_that_say_nothing_give_finite_scores(rng, family, arms, value, size):
    features = visitors(rng, size) | {"none": np.full(size, np.nan), "same": np.full(size, 3.0)}
    rows, tags = np.arange(size), [{}] * arms
    sample = Sample(rows % arms, np.full(size, value), np.ones(size), rows, features)
    model = fit(sample, family, tags)
    assert not model.personalises
    sampler = ContextSampler(model, list(features), tags)
    scores = [sampler.draw(rng, slice(None), (0, 9, np.nan, 1e12, -1e12)) for _ in range(200)]
    assert np.isfinite(scores).all()
    if size:
        assert np.isfinite(Predictions(model, tags).arms()).all()
    else:
        assert len(set(np.argmax(scores, axis=1))) == arms
