"""Logs whose true mean rewards are known."""

import numpy as np
import pytest

from highdraw.bandit.context.families import GAUSSIAN, LOG_LINEAR, LOGISTIC
from highdraw.bandit.context.sample import Sample
from highdraw.bandit.context.sampler import ContextSampler

PHONE, DESKTOP = 4_000_000_000, 17
every_family = pytest.mark.parametrize(
    "family", [LOGISTIC, GAUSSIAN, LOG_LINEAR], ids=lambda family: family.name
)


def visitors(rng, size):
    return {
        "device": rng.choice([PHONE, DESKTOP], size, p=[0.6, 0.4]),
        "browser": rng.integers(1, 6, size),
        "age": rng.uniform(18, 70, size),
    }


def by_device(features, phone, desktop):
    """Means by (visitor, arm)."""
    return np.where((features["device"] == PHONE)[:, None], phone, desktop)


def logged(rng, features, means, family=LOGISTIC, arm=None, **more):
    """Arms are shown at random unless `arm` is given. Every family has the same means."""
    size, arms = means.shape
    arm = rng.integers(arms, size=size) if arm is None else arm
    mean = means[np.arange(size), arm]
    outcome = 1.0 * (rng.random(size) < mean)
    if family is GAUSSIAN:
        outcome = rng.normal(mean, 0.3)
    elif family is LOG_LINEAR:
        outcome *= rng.lognormal(-0.125, 0.5, size)
    return Sample(arm, outcome, np.ones(size), np.arange(size), features, **more)


def favourites(model, features, tags):
    """Each visitor's arm, without exploring."""
    size = len(next(iter(features.values())))
    return ContextSampler(model, list(features), tags).predict(features, size)[0].argmax(axis=1)
