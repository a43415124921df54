import subprocess
import sys

import numpy as np
import pytest

from highdraw.bandit.context.families import LOGISTIC
from highdraw.bandit.context.fitting.fit import fit
from highdraw.bandit.context.sampler import ContextSampler
from highdraw.bandit.context.serialise import from_bytes, to_bytes
from highdraw.bandit.context.summary import Predictions
from tests.bandit.context.logs import DESKTOP, PHONE, by_device, logged, visitors

TAGS = [{"colour": "red"}, {"colour": "red"}, {}, {"colour": "blue"}]
NAMES = ["device", "browser", "age"]


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(3)
    features = visitors(rng, 30_000)
    best = 2 * ((features["device"] == PHONE) ^ (features["browser"] > 2)) + (features["age"] > 40)
    fitted = fit(logged(rng, features, 0.1 + 0.4 * np.eye(4)[best]), LOGISTIC, TAGS)
    assert {len(table.cells) for table in fitted.tables} == {0, 1, 2}
    return fitted


@pytest.fixture
def odd_visitors():
    features = visitors(np.random.default_rng(4), 60)
    features["device"][:3], features["browser"][2:5] = 0, 99
    features["age"][4:8] = np.nan, -1e12, 1e12, 0
    return features


def many(sampler, features, arms=slice(None)):
    return sampler.draw_many(np.random.default_rng(0), arms, features, 60)


@pytest.mark.parametrize("arms", [slice(None), np.array([4, 0, 2])])
@pytest.mark.parametrize("names", [NAMES, ["age", "new", "device"], ["new"]])
def test_one_visitor_and_many_get_the_same_scores(model, odd_visitors, arms, names):
    sampler, rng = ContextSampler(model, names, [*TAGS, {}]), np.random.default_rng(0)
    features = odd_visitors | {"new": np.arange(60)}
    contexts = zip(*(features[name].tolist() for name in names), strict=True)
    singly = [sampler.draw(rng, arms, context) for context in contexts]
    assert np.array(singly) == pytest.approx(many(sampler, features, arms), abs=1e-5)


def test_a_feature_that_is_gone_is_unknown(model, odd_visitors):
    unknown = odd_visitors | {"browser": np.zeros(60, dtype=int), "age": np.full(60, np.nan)}
    gone = many(ContextSampler(model, ["device"], TAGS), odd_visitors)
    assert (gone == many(ContextSampler(model, NAMES, TAGS), unknown)).all()


def test_pending_decisions_take_away_a_new_arm_s_bonus(model, odd_visitors):
    sampler = ContextSampler(model, NAMES, [*TAGS, {}])
    mean = sampler.predict(odd_visitors, 60)[0]
    before = many(sampler, odd_visitors) - mean
    sampler.add_pending(4, 10_000)
    after = many(sampler, odd_visitors) - mean
    assert (after[:, 4] < before[:, 4] / 5).all()
    assert (after[:, :4] == before[:, :4]).all()


def test_a_model_survives_as_bytes(model, odd_visitors):
    loaded = from_bytes(to_bytes(model))
    scores = [many(ContextSampler(each, NAMES, TAGS), odd_visitors) for each in (model, loaded)]
    assert (scores[0] == scores[1]).all()
    assert Predictions(loaded, TAGS).gains() == Predictions(model, TAGS).gains()
    with pytest.raises(ValueError, match="format 0"):
        from_bytes(b"[0" + to_bytes(model)[2:])


def test_serving_needs_no_scipy():
    modules = "highdraw.bandit.context.sampler, highdraw.bandit.context.serialise"
    code = f"import sys, {modules}; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_without_exploring_the_scores_are_the_predictors(model, odd_visitors):
    sampler = ContextSampler(model, NAMES, [*TAGS, {}], explores=False)
    assert (many(sampler, odd_visitors) == sampler.predict(odd_visitors, 60)[0]).all()


def test_all_visitors_are_served_alike_until_a_taste_is_likely(odd_visitors):
    rng = np.random.default_rng(3)
    faint = fit(logged(rng, visitors(rng, 400), np.full((400, 4), 0.1)), LOGISTIC, TAGS)
    assert len(faint.tables) > 1
    assert not np.ptp(ContextSampler(faint, NAMES, TAGS).predict(odd_visitors, 60), axis=1).any()


def shares(model, visitors):
    sampler = ContextSampler(model, ["device"], [{}] * 3)
    size, rng, arms = len(visitors["device"]), np.random.default_rng(1), slice(None)
    together = sampler.draw_many(rng, arms, visitors, size).argmax(axis=1)
    alone = [sampler.draw(rng, arms, [value]).argmax() for value in visitors["device"].tolist()]
    found = [np.bincount(each, minlength=3) / size for each in (together, alone)]
    assert found[0] == pytest.approx(found[1], abs=0.04)
    return found[0]


def test_a_clear_leader_leaves_its_runner_up_enough_traffic_to_show_a_taste():
    rng, rates = np.random.default_rng(3), np.array([0.15, 0.06, 0.005])
    seen, coming = ({"device": rng.choice([PHONE, DESKTOP], size)} for size in (10_000, 3000))

    def served(split):
        arm = rng.choice(3, 10_000, p=split)
        log = logged(rng, seen, by_device(seen, rates, rates / 2), arm=arm)
        return shares(fit(log, LOGISTIC, [{}] * 3), coming)

    starved = served([0.96, 0.02, 0.02])
    assert starved[1] > 0.02 and starved[2] < 0.005
    assert served([0.6, 0.2, 0.2])[0] == 1


def test_arms_that_fell_behind_are_tried_on_an_audience_that_came_later():
    rng = np.random.default_rng(3)
    arm = np.append(rng.integers(3, size=3000), np.zeros(3000, int))
    seen = {"device": np.repeat([PHONE, DESKTOP], 3000)}
    log = logged(rng, seen, np.tile([0.3, 0.05, 0.05], (6000, 1)), arm=arm)
    model = fit(log, LOGISTIC, [{}] * 3)
    assert shares(model, {"device": np.full(3000, PHONE)})[0] == 1
    assert shares(model, {"device": np.full(3000, DESKTOP)})[1:].min() > 0.03
