"""One experiment in a worker's memory. Only the change feed alters its definition and counts."""

from collections.abc import Iterable, Mapping
from dataclasses import fields

import numpy as np

from ...bandit.arrays import Arms, Counts, Flags, Floats, Ints
from ...bandit.kinds import kind_of
from ...bandit.model import Model
from ...bandit.policies import POLICIES
from ...bandit.policies.leader import Leader
from ...clock import NEVER, SECOND
from ...store.contexts import Layout
from ...store.rows import Arm, CounterRow
from ..learning.learner import Described, Learner
from ..schemas.errors import unknown_arm
from ..schemas.specs import Configuration
from .features import Encoder
from .targeting import Targeting

EVERY_ARM = slice(None)
NO_FEATURES = Encoder(0, {}, [])


class Experiment:
    def __init__(
        self, id: int, name: str, config: Configuration, created_at: int, layouts: list[Layout]
    ) -> None:
        self.id, self.name, self.created_at = id, name, created_at
        self.kind = kind_of(dict(config.reward))
        self.arms: list[Arm] = []
        self.positions: dict[str, int] = {}
        self.model, self.counts = Model.plain(self.kind, 0), Counts.zeros(0)
        self.version = 0  # grows with every change to the definition or the counts
        self.edits = 0
        self.learner = Learner()
        self.model_revision = 0  # of the newest contextual model that any worker has stored
        self.targeting = Targeting()
        self.tagged = False
        self.configure(config, layouts)

    def configure(self, config: Configuration, layouts: list[Layout]) -> None:
        self.config, self.layouts = config, layouts
        self.encoder = (
            Encoder(self.id, config.features, layouts) if config.features else NO_FEATURES
        )
        self.window = config.reward_window * SECOND
        self.counts_on_select = int(config.exposure == "select")  # SQLite binds a bool slowly
        self.sequential = config.stream == "sequential"
        self.stopped = config.state == "stopped"
        self.takes_several = self.kind.takes_several(config.sticky)
        self._note_edit()

    def install_arms(self, arms: Iterable[Arm]) -> None:
        for arm in sorted(arms, key=lambda arm: arm.position):
            self.arms[arm.position : arm.position + 1] = [arm]
            self.positions[arm.name] = arm.position
        model = Model.plain(self.kind, len(self.arms))
        for arm in self.arms:
            if arm.prior:
                at = arm.position
                model.alpha[at], model.beta[at] = arm.prior["alpha"], arm.prior["beta"]
                model.own_prior[at] = True
        self.model, self.counts = model, self.copy_counts()
        self.tagged = any(arm.tags for arm in self.arms)
        self._note_edit()

    def install_counter(self, row: CounterRow) -> None:
        counts, arm, totals = self.counts, row.arm, row.totals
        self.learner.note_counts(
            totals.impressions - counts.impressions[arm], totals.hits - counts.hits[arm]
        )
        set_counter(counts, row)
        self.version += 1
        if self.targeting.note(row, counts.impressions):
            self._note_edit()

    @property
    def is_targeted(self) -> bool:
        return self.targeting.needs_model

    @property
    def tags(self) -> list[Mapping[str, str]]:
        return [arm.tags for arm in self.arms]

    def _note_edit(self) -> None:
        self.version += 1
        self.edits += 1
        self._servable: Ints | slice = EVERY_ARM
        self._servable_from = self._servable_until = 0
        policy = POLICIES[self.config.policy]
        self.model.textbook = policy.textbook
        policy = Leader if self.stopped else policy
        by_model = policy.uses_context and (self.config.features or self.is_targeted or self.tagged)
        described = Described(self.encoder.names, self.tags) if by_model else None
        self.learner.restart(policy, self.model, self.counts, described)

    def copy_counts(self) -> Counts:
        copy = Counts.zeros(len(self.arms))
        for field in fields(Counts):
            old: Floats = getattr(self.counts, field.name)
            getattr(copy, field.name)[: len(old)] = old
        return copy

    def servable(self, now: int) -> Arms:
        """The arms that can be served now: EVERY_ARM, or their positions."""
        if not self._servable_from <= now < self._servable_until:
            edges = [t for arm in self.arms for t in (arm.starts_at, arm.ends_at) if t is not None]
            self._servable_from = max((t for t in edges if t <= now), default=-NEVER)
            self._servable_until = min((t for t in edges if t > now), default=NEVER)
            live = [arm.position for arm in self.arms if arm.can_be_served(now)]
            self._servable = EVERY_ARM if len(live) == len(self.arms) else np.array(live, np.int64)
        return self._servable

    def served_until(self, now: int) -> Floats:
        if isinstance(self.servable(now), slice):
            return np.full(len(self.arms), np.inf)
        return np.array([arm.served_until(now) for arm in self.arms], dtype=float)

    def position_of(self, name: str, field: str) -> int:
        if name not in self.positions:
            problem = unknown_arm(self.name, name, field)
            problem.status = 422  # it is named in the body; the address is right
            raise problem
        return self.positions[name]

    def mask(self, arms: Arms) -> Flags:
        mask = np.zeros(len(self.arms), dtype=bool)
        mask[arms] = True
        return mask


def set_counter(counts: Counts, row: CounterRow) -> None:
    arm, totals = row.arm, row.totals
    counts.impressions[arm], counts.hits[arm] = totals.impressions, totals.hits
    if totals.sums:
        for (mean, scatter), moments in zip(
            counts.moments(), totals.sums.moments(totals.hits), strict=True
        ):
            mean[arm], scatter[arm] = moments
