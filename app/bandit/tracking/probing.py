"""Serving while rewards are missing, whatever the policy."""

from collections.abc import Sequence

import numpy as np

from ..arrays import ArmIndex, Arms, Flags, Floats, Rng
from ..choice import Context, Sampler
from .stretches import Silence

EVEN_SHARE = 1 / 3
SILENT_SHARE = 0.05  # of draws in which a silent arm may compete, so that a repair is noticed


class _Around:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:
        self._sampler.add_pending(arm, count)


class _TryingAll(_Around):
    """Splits some traffic evenly, in case only the leader's link is broken."""

    def draw(self, rng: Rng, arms: Arms, context: Context = ()) -> Floats:
        scores = self._sampler.draw(rng, arms, context)
        return rng.random(len(scores)) if rng.random() < EVEN_SHARE else scores


class _Avoiding(_Around):
    def __init__(self, sampler: Sampler, silent: Flags) -> None:
        super().__init__(sampler)
        self._silent = silent

    def draw(self, rng: Rng, arms: Arms, context: Context = ()) -> Floats:
        scores, silent = self._sampler.draw(rng, arms, context), self._silent[arms]
        if rng.random() >= SILENT_SHARE and not silent.all():
            scores[silent] = -np.inf
        return scores


def allowing_for(silences: Sequence[Silence], sampler: Sampler, arms: int) -> Sampler:
    if silences and not silences[-1].is_over:
        return _TryingAll(sampler)
    if silences and silences[-1].silent_arms:
        silent = np.zeros(arms, dtype=bool)
        silent[list(silences[-1].silent_arms)] = True
        return _Avoiding(sampler, silent)
    return sampler
