"""Arms that are equal over all visitors, in logs that `auto` has steered."""

from dataclasses import replace

import numpy as np
import pytest

from highdraw.bandit.analysis.like_visitors import on_like_visitors
from highdraw.bandit.arrays import Counts
from highdraw.bandit.context.families import GAUSSIAN
from highdraw.bandit.context.fitting.fit import fit
from highdraw.bandit.context.summary import Predictions
from highdraw.bandit.kinds import KINDS
from highdraw.bandit.subset import Subset
from highdraw.lab.simulation.personalise import play
from highdraw.lab.simulation.visitors import World
from tests.bandit.context.logs import logged

SIZE, TWO = 20_000, [{}, {}]


def category(values):
    def draw(rng, size):
        column = 1 + rng.integers(values, size=size)
        return {"page": column}, column % 2

    return draw


def number(rng, size):
    age = rng.uniform(18, 70, size)
    return {"age": age}, (age // 3 % 2).astype(int)


def crossed(rng, size):
    page, city = 1 + rng.integers(16, size=(2, size))
    return {"page": page, "city": city}, (page + city) % 2


VISITORS = {"50": category(50), "1000": category(1000), "number": number, "crossed": crossed}


def metric(visitors, strays, rates=(0.05, 0.45)):
    """Keen visitors get b and the others a, but for some `strays`. `rates` are by keenness."""
    rng = np.random.default_rng(1)
    features, keen = VISITORS[visitors](rng, SIZE)
    arm = keen ^ (rng.random(SIZE) < strays)
    means = np.broadcast_to(np.reshape(rates, (2, -1))[keen], (SIZE, 2))
    sample = logged(rng, features, means, arm=arm)
    counts = replace(
        Counts.zeros(2), impressions=1.0 * np.bincount(arm), hits=np.bincount(arm, sample.outcome)
    )
    return on_like_visitors(sample, KINDS["binary"](), counts, Subset(np.arange(2), 2))


@pytest.mark.parametrize(
    ("visitors", "strays"), [("50", 0.02), ("1000", 0.15), ("number", 0.15), ("crossed", 0.15)]
)
def test_a_metric_gives_no_arm_the_credit_for_its_visitors(visitors, strays):
    mean, low, high = metric(visitors, strays)
    assert mean == pytest.approx([0.25, 0.25], abs=0.04)
    assert low.max() < high.min() and (high - low < 0.15).all()


def test_a_gap_that_only_some_visitors_show_is_averaged_over_all():
    mean, low, high = metric("50", strays=0.02, rates=[[0.05, 0.05], [0.45, 0.75]])
    assert mean == pytest.approx([0.25, 0.4], abs=0.04)
    assert low[0] < 0.25 < high[0] < low[1] < 0.4 < high[1]


@pytest.mark.parametrize("visitors", VISITORS)
def test_arms_that_share_no_visitors_have_no_figures(visitors):
    assert np.isnan(metric(visitors, strays=0)).all()


def test_starting_to_personalise_gives_no_arm_a_clear_lead():
    """That can look like a change, after which too few rows are left to tell the pages apart."""
    size, leads = 3600, []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        features, keen = category(200)(rng, size)
        means = np.array([[1.0, -1], [19, 21]])[keen]
        luck = rng.random(size), rng.standard_normal(size)
        log = play(World("gaussian", features, TWO, means, np.ones(2), *luck, 0 * keen), rng)
        for log.decisions in range(2200, size, 200):
            mean, sd = Predictions(fit(log.sample(), GAUSSIAN, TWO), TWO).arms()
            leads.append(np.ptp(mean) / np.hypot(*sd))
    assert max(leads) < 3
