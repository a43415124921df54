"""The one owner of an experiment's sampler."""

import secrets
from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ...bandit.arrays import Counts, Floats
from ...bandit.choice import Sampler
from ...bandit.context.sample import Tags
from ...bandit.context.sampler import ContextSampler
from ...bandit.model import Model
from ...bandit.policies import Policy
from ...bandit.subset import Subset, SubsetSampler
from ...bandit.tracking.probing import allowing_for
from ...bandit.tracking.stretches import Silence, counts_without
from ...store.queries.models import StoredModel

# A sampler that rests on a fit is slower to build, so it lasts until the hits grow by this share.
GROWTH = 0.02


class Fitted(NamedTuple):
    """The latest fit, what it had seen, and what it cost."""

    result: Any = None
    version: int = -1
    hits: float = 0
    impressions: float = 0
    seconds: float = 0


class Described(NamedTuple):
    """What the contextual model needs to know of an experiment in order to serve it."""

    features: Sequence[str]
    tags: Tags
    explores: bool
    live: Subset


class Learner:
    """Builds the sampler from the counts and the latest fit, and tells it of pending impressions.

    An impression is pending from its draw until its commit, so a batch chooses as singles would.
    """

    __slots__ = (
        *("_counts", "_hits_left", "_impressions_left", "_model", "_pending", "_sampler"),
        *("_left_out", "_tracked", "silences"),
        *("described", "rng", "fitted", "context_model", "in_use", "policy", "seed"),
    )

    def __init__(self) -> None:
        self._pending: dict[int, int] = {}  # by arm
        self.fitted = Fitted()
        self.context_model: StoredModel | None = None
        self.seed = secrets.randbits(63) + 1  # the worker seed, so that workers draw differently
        self.rng: np.random.Generator | None = None
        self.silences: Sequence[Silence] = ()  # that serving allows for

    def start_generator(self, seed: int) -> np.random.Generator:
        self.rng = np.random.default_rng([seed, self.seed])
        return self.rng

    def restart(
        self,
        policy: type[Policy],
        model: Model,
        counts: Counts,
        tracked: Subset,
        described: Described | None,
    ) -> None:
        """After an edit, which the last fit knows nothing of.

        If `described`, the contextual model serves in the policy's place once there is one.
        """
        self.described = described
        self.policy, self._model, self._counts, self._tracked = policy, model, counts, tracked
        self.fitted = self.fitted._replace(result=None)
        self.in_use = False
        self._sampler: Sampler | None = None
        self._left_out: Floats | None = None

    @property
    def wants_fit(self) -> bool:
        policy = self.policy
        if self.described and self.context_model:
            return False
        return policy.needs_fit and bool(self._counts.impressions.sum() >= policy.fits_from)

    def sampler(self) -> Sampler:
        if self._sampler is None:
            self._sampler = allowing_for(self.silences, self._build(), self._tracked.total)
            self.in_use = True
            for arm, count in self._pending.items():
                self._sampler.add_pending(arm, count)
        return self._sampler

    def _build(self) -> Sampler:
        if self.described and self.context_model:
            self._impressions_left = self._hits_left = inf
            features, tags, explores, live = self.described
            model = self.context_model.model
            sampler = ContextSampler(model, features, tags, explores, live.positions)
            return sampler if live.is_whole else SubsetSampler(sampler, live)
        if self.policy.needs_fit:
            self._impressions_left = max(20, 2 * GROWTH * self._counts.impressions.sum())
            self._hits_left = GROWTH * self._counts.hits.sum()
        tracked, fit = self._tracked, self.fitted.result
        counts = self._counts if tracked.is_whole else tracked.counts(self._counts)
        if self._left_out is not None:
            counts = counts_without(counts, self._left_out)
        if tracked.is_whole:
            return self.policy(self._model, counts, fit)
        return SubsetSampler(self.policy(tracked.model(self._model), counts, fit), tracked)

    def leave_out(self, cells: Floats) -> None:
        """By tracked arm: what the counts hold of stretches whose rewards were lost."""
        if self._left_out is None or (self._left_out != cells).any():
            self._left_out, self._sampler = cells, None

    def install(self, fitted: Fitted) -> None:
        self.fitted, self._sampler, self.in_use = fitted, None, True

    def install_context_model(self, stored: StoredModel) -> None:
        self.context_model = stored
        if self.described:
            self._sampler = None

    def note_counts(self, impressions: float, hits: float) -> None:
        """So many have been added. This keeps the policy learning, however rarely it is fitted."""
        if self._sampler and self.policy.needs_fit:
            self._impressions_left -= abs(impressions)
            self._hits_left -= abs(hits)
            if self._impressions_left >= 0 and self._hits_left >= 0:
                return
        self._sampler = None

    def hold(self, arm: int) -> None:
        (self._sampler or self.sampler()).add_pending(arm)
        self._pending[arm] = self._pending.get(arm, 0) + 1

    def release(self, arm: int, counted: bool) -> None:
        """A pending impression is now in the counts, or else never will be."""
        if (count := self._pending.pop(arm)) > 1:
            self._pending[arm] = count - 1
        if not self.policy.needs_fit:
            self._sampler = None
        elif self._sampler and not counted:
            self._sampler.add_pending(arm, -1)
