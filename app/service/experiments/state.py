"""One experiment in a worker's memory. Only committed updates changes its definition and counts."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...bandit.beliefs import Arms
from ...bandit.evidence import Counts, Floats, Ints, Model
from ...bandit.policies import Sampler
from ...clock import NEVER, SECOND
from ...store.queries.totals import Rule, Sums
from ..schemas.errors import unknown_arm
from ..schemas.specs import Configuration
from .arm import Arm

EVERY_ARM = slice(None)


class Fitted(NamedTuple):
    """What the latest fit had seen, and what it cost."""

    version: int
    hits: float
    seconds: float


class Experiment:
    def __init__(self, id: int, name: str, config: Configuration, created_at: int) -> None:
        self.id, self.name, self.created_at = id, name, created_at
        self.rule = Rule(config.reward.kind, config.reward.cap)
        self.arms: list[Arm] = []
        self.positions: dict[str, int] = {}
        self.counts = Counts.zeros(0)
        self.pending: dict[int, int] = {}  # by arm: impressions drawn but not yet committed
        self.version = 0  # grows with every change to the definition or the counts
        self.edits = 0
        self.fitted = Fitted(version=-1, hits=0, seconds=0)
        self.worker_seed = (
            secrets.randbits(63) + 1
        )  # so that workers with one seed draw differently
        self.draws = 0
        self.sampler: Sampler | None = None
        self.configure(config)

    def configure(self, config: Configuration) -> None:
        self.config = config
        self.window = config.reward_window * SECOND
        self.counts_on_select = int(config.exposure == "select")  # SQLite binds a bool slowly
        self.sequential = config.stream == "sequential"
        self.stopped = config.state == "stopped"
        self.needs_fit = self.stopped or config.policy == "auto"
        self._forget_derived()

    def install_arms(self, arms: Iterable[Arm]) -> None:
        for arm in sorted(arms, key=lambda arm: arm.position):
            self.arms[arm.position : arm.position + 1] = [arm]
            self.positions[arm.name] = arm.position
        self.counts = self.copy_counts()
        self._forget_derived()

    def install_counter(self, row: Sequence[Any]) -> None:
        set_counter(self.counts, row)
        self.version += 1
        if not self.needs_fit:
            self.sampler = None

    def _forget_derived(self) -> None:
        self.version += 1
        self.edits += 1
        self.sampler = None
        self._model: Model | None = None
        self._servable: Ints | slice = EVERY_ARM
        self._servable_from = self._servable_until = 0

    def copy_counts(self) -> Counts:
        copy = Counts.zeros(len(self.arms))
        for field in fields(Counts):
            old: Floats = getattr(self.counts, field.name)
            getattr(copy, field.name)[: len(old)] = old
        return copy

    @property
    def model(self) -> Model:
        if self._model is None:
            reward = self.config.reward
            model = Model.plain(reward.kind, len(self.arms))
            model.sigma, model.cap = reward.sigma, reward.cap
            model.prior_mean, model.prior_sd = reward.prior_mean or 0.0, reward.prior_sd
            for arm in self.arms:
                if arm.prior:
                    at = arm.position
                    model.alpha[at], model.beta[at] = arm.prior.alpha, arm.prior.beta
                    model.own_prior[at] = True
            self._model = model  # only when whole, since the writer's thread may be reading
        return self._model

    def servable(self, now: int) -> Arms:
        """The arms that can be served now: EVERY_ARM, or their positions."""
        if not self._servable_from <= now < self._servable_until:
            edges = [t for arm in self.arms for t in (arm.starts_at, arm.ends_at) if t is not None]
            self._servable_from = max((t for t in edges if t <= now), default=-NEVER)
            self._servable_until = min((t for t in edges if t > now), default=NEVER)
            live = [arm.position for arm in self.arms if arm.can_be_served(now)]
            self._servable = EVERY_ARM if len(live) == len(self.arms) else np.array(live, np.int64)
        return self._servable

    def position_of(self, name: str, field: str) -> int:
        if name not in self.positions:
            problem = unknown_arm(self.name, name, field)
            problem.status = 422  # it is named in the body; the address is right
            raise problem
        return self.positions[name]

    def mask(self, arms: Arms) -> NDArray[np.bool_]:
        mask = np.zeros(len(self.arms), dtype=bool)
        mask[arms] = True
        return mask


def set_counter(counts: Counts, row: Sequence[Any]) -> None:
    arm, impressions, hits, sums = row
    counts.impressions[arm], counts.hits[arm] = impressions, hits
    if sums:
        moments = Sums.parse(sums).moments(hits)
        counts.mean[arm], counts.scatter[arm], counts.log_mean[arm], counts.log_scatter[arm] = (
            moments
        )
