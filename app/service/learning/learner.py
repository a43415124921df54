"""The one owner of an experiment's sampler."""

import secrets
from typing import Any, NamedTuple

from ...bandit.arrays import Counts
from ...bandit.choice import Sampler
from ...bandit.model import Model
from ...bandit.policies import Policy

# A sampler that rests on a fit is slower to build, so it lasts until the hits grow by this share.
GROWTH = 0.02


class Fitted(NamedTuple):
    """The latest fit, what it had seen, and what it cost."""

    result: Any = None
    version: int = -1
    hits: float = 0
    seconds: float = 0


class Learner:
    """Builds the sampler from the counts and the latest fit, and tells it of pending impressions.

    An impression is pending from its draw until its commit, so a batch chooses as singles would.
    """

    __slots__ = (
        *("_counts", "_hits_left", "_impressions_left", "_model", "_pending", "_sampler"),
        *("draws", "fitted", "in_use", "policy", "seed"),
    )

    def __init__(self) -> None:
        self._pending: dict[int, int] = {}  # by arm
        self.fitted = Fitted()
        self.seed = secrets.randbits(63) + 1  # the worker seed, so that workers draw differently
        self.draws = 0

    def restart(self, policy: type[Policy], model: Model, counts: Counts) -> None:
        """After an edit, which the last fit knows nothing of."""
        self.policy, self._model, self._counts = policy, model, counts
        self.fitted = self.fitted._replace(result=None)
        self.in_use = False
        self._sampler: Sampler | None = None

    @property
    def wants_fit(self) -> bool:
        policy = self.policy
        return policy.needs_fit and bool(self._counts.impressions.sum() >= policy.fits_from)

    def sampler(self) -> Sampler:
        if self._sampler is None:
            self._sampler = self.policy(self._model, self._counts, self.fitted.result)
            self.in_use = True
            for arm, count in self._pending.items():
                self._sampler.add_pending(arm, count)
            if self.policy.needs_fit:
                self._impressions_left = max(20, 2 * GROWTH * self._counts.impressions.sum())
                self._hits_left = GROWTH * self._counts.hits.sum()
        return self._sampler

    def install(self, fitted: Fitted) -> None:
        self.fitted, self._sampler, self.in_use = fitted, None, True

    def note_counts(self, impressions: float, hits: float) -> None:
        """So many have been added. This keeps the policy learning, however rarely it is fitted."""
        if self._sampler and self.policy.needs_fit:
            self._impressions_left -= abs(impressions)
            self._hits_left -= abs(hits)
            if self._impressions_left >= 0 and self._hits_left >= 0:
                return
        self._sampler = None

    def hold(self, arm: int) -> None:
        self.sampler().add_pending(arm)
        self._pending[arm] = self._pending.get(arm, 0) + 1

    def release(self, arm: int, counted: bool) -> None:
        """A pending impression is now in the counts, or else never will be."""
        if (count := self._pending.pop(arm)) > 1:
            self._pending[arm] = count - 1
        if not self.policy.needs_fit:
            self._sampler = None
        elif self._sampler and not counted:
            self._sampler.add_pending(arm, -1)
