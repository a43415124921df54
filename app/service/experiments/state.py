"""One experiment in a worker's memory. Only the change feed alters its definition and counts."""

from collections.abc import Iterable, Mapping
from dataclasses import fields

import numpy as np

from ...bandit.analysis.metrics import Timing
from ...bandit.arrays import Arms, Counts, Flags, Floats, Ints
from ...bandit.kinds import kind_of
from ...bandit.model import Model
from ...bandit.policies import POLICIES
from ...bandit.policies.leader import Leader
from ...bandit.subset import Subset
from ...bandit.tracking.stretches import TimeRanges
from ...clock import NEVER, SECOND
from ...files.header import fold
from ...quoting import quoted
from ...store.queries.groups import Grouping
from ...store.queries.lineups import Lineup
from ...store.rows import Arm, CounterRow, ExperimentRow
from ..learning.learner import Described, Learner
from ..schemas.errors import NotKnownHere, unknown_arm
from ..schemas.specs import Configuration, State
from .features import Encoder
from .metrics import CLICK, counts_clicks, measures_of
from .targeting import Targeting
from .unrewarded import Unrewarded

EVERY_ARM = slice(None)
# Only so many retired arms, the last to have been added, take part in reports and plain fits.
TRACKED_RETIRED = 1000
NO_ARMS = Subset(np.zeros(0, np.int64), 0)
NO_FEATURES = Encoder(0, {}, [])


class Experiment:
    def __init__(self, row: ExperimentRow, name: str) -> None:
        self.id, self.name, self.created_at = row.id, name, row.created_at
        self.kind = kind_of(row.settings["reward"])
        self.arms: list[Arm] = []
        self.positions: dict[str, int] = {}
        self.model, self.counts = Model.plain(self.kind, 0), Counts.zeros(0)
        self.tracked, self._retired, self.live_arms = NO_ARMS, np.zeros(0, dtype=bool), 0
        self.version = 0  # grows with every change to the definition or the counts
        self.edits = 0
        self.learner = Learner()
        self.model_revision = 0  # of the newest contextual model that any worker has stored
        self.targeting, self.unrewarded = Targeting(), Unrewarded()
        self.timings: dict[int, tuple[object, Timing | None]] = {}  # by metric, with their basis
        self.live = NO_ARMS
        self.tags: list[Mapping[str, str]] = []  # replaced at each edit, since threads read it
        self.tagged = False
        self._deleted: tuple[int, ...] = ()  # the positions of arms that have ever been
        self.configure(row)

    def configure(self, row: ExperimentRow) -> None:
        self.config = config = Configuration.from_stored(row.settings)
        self.layouts, self.status = row.layouts, row.status
        self.encoder = (
            Encoder(self.id, config.features, row.layouts) if config.features else NO_FEATURES
        )
        self.window = config.reward_window * SECOND
        self.counts_on_select = int(config.exposure == "select")  # SQLite binds a bool slowly
        self.sequential = config.stream == "sequential"
        self.ended = row.status.conclusion is not None
        self.stopped = self.ended or config.state == "stopped"
        self.ends_at = NEVER if self.ended or config.ends_at is None else config.ends_at
        # The share of decisions that go to any arm with the same chance.
        self.evenness = 1.0 if POLICIES[config.policy].even else config.explore
        self.measures, self.metrics = measures_of(config), len(config.metrics)
        self.is_guarded = any(measure.is_guardrail for measure in self.measures)
        self._metric_numbers = {name: i for i, name in enumerate(config.metrics, start=1)}
        clicks = CLICK in config.metrics and counts_clicks(CLICK, config.metrics[CLICK])
        self.click_metric = self.metric_named(CLICK) if clicks else 0
        self.holdout = row.status.stretches[-1] if config.holdout else None
        self._note_edit()

    def end(self) -> None:
        """At `ends_at`, without waiting for the conclusion to be stored."""
        self.ended, self.stopped, self.ends_at = True, True, NEVER
        self._note_edit()

    @property
    def state(self) -> State:
        return "concluded" if self.status.conclusion else self.config.state

    @property
    def rewards_stopped(self) -> bool:
        silences = self.status.silences
        return bool(silences) and not (silences[-1].is_over or self.ended)

    @property
    def left_out(self) -> TimeRanges:
        """Of the estimates. A missing score is no observation anyway, so it spoils nothing."""
        silences = () if self.kind.ceiling is None else self.status.silences
        return [(each.start, each.end) for each in silences if each.lost]

    @property
    def personalises(self) -> bool:
        return POLICIES[self.config.policy].uses_context and bool(self.config.features)

    @property
    def default_arm(self) -> int | None:
        """What everyone gets while it is stopped or concluded, if any arm is named."""
        if self.ended:
            return self.status.conclusion.arm if self.status.conclusion else None
        return None if self.config.default_arm is None else self.positions[self.config.default_arm]

    @property
    def first_stretch(self) -> int:
        """Of the present holdout. Another arm makes it a new one."""
        stretches = self.status.stretches
        others = (i for i, stretch in enumerate(stretches) if stretch.arm != stretches[-1].arm)
        return max(others, default=-1) + 1

    @property
    def grouping(self) -> Grouping:
        stretches = self.status.stretches  # none, if another worker has only just added the first
        began = stretches[self.first_stretch].since if stretches else self.created_at
        return Grouping(self.id, self.kind, self.config.sticky, began)

    def metric_named(self, name: str) -> int:
        if name not in self._metric_numbers:
            folded = (i for i, own in enumerate(self.config.metrics, 1) if fold(own) == fold(name))
            if (number := next(folded, None)) is None:
                declared = ", ".join(self.config.metrics) or "none"
                raise NotKnownHere(
                    "invalid_request",
                    f"metric: {quoted(name)} is not among the metrics of {self.name} ({declared}). "
                    "Add it to metrics, or leave it out to report the reward.",
                )
            return number
        return self._metric_numbers[name]

    def install_arms(self, arms: Iterable[Arm]) -> None:
        changed = sorted(arms, key=lambda arm: arm.position)
        self.tags = self.tags.copy()
        for arm in changed:
            if arm.position < len(self.arms):  # its name changes when it is deleted
                del self.positions[self.arms[arm.position].name]
            if arm.deleted and arm.position not in self._deleted:
                self._deleted += (arm.position,)
            self.arms[arm.position : arm.position + 1] = [arm]
            self.tags[arm.position : arm.position + 1] = [arm.tags]
            self.positions[arm.name] = arm.position
        old, model = self.model, Model.plain(self.kind, len(self.arms))
        retired, known = np.zeros(len(self.arms), dtype=bool), slice(len(old.alpha))
        model.alpha[known], model.beta[known] = old.alpha, old.beta
        model.own_prior[known], retired[known] = old.own_prior, self._retired
        for arm in changed:
            at, prior = arm.position, arm.prior or {"alpha": 1, "beta": 1}
            model.alpha[at], model.beta[at] = prior["alpha"], prior["beta"]
            model.own_prior[at], retired[at] = bool(arm.prior), arm.state == "retired"
        self._retired, model.retired = retired, int(retired.sum())
        self.live_arms = len(self.arms) - model.retired
        tracked = ~retired
        tracked[np.flatnonzero(retired)[-TRACKED_RETIRED:]] = True
        self.tracked = Subset(np.flatnonzero(tracked), len(self.arms))
        # A model needs some arm, even while none can be served.
        self.live = Subset(np.flatnonzero(~retired), len(self.arms)) or self.tracked
        self.model, self.counts = model, self.copy_counts()
        self.tagged = any(arm.tags for arm in self.tracked_arms)
        self._note_edit()

    @property
    def tracked_arms(self) -> list[Arm]:
        return [self.arms[position] for position in self.tracked.positions.tolist()]

    def lists(self, arm: Arm) -> bool:
        """A deleted arm is hidden, unless a decision made before has since been counted."""
        return not arm.deleted or bool(self.counts.impressions[arm.position])

    @property
    def arm_count(self) -> int:
        return len(self.arms) - sum(not self.lists(self.arms[i]) for i in self._deleted)

    def install_counter(self, row: CounterRow) -> None:
        counts, arm, totals = self.counts, row.arm, row.totals
        impressions = totals.impressions - counts.impressions.item(arm)
        hits = totals.hits - counts.hits.item(arm)
        self.learner.note_counts(impressions, hits)
        self.unrewarded.note(impressions, hits)
        totals.copy_to(counts, arm)
        self.version += 1
        if self.targeting.note(row, counts.impressions):
            self._note_edit()

    @property
    def is_targeted(self) -> bool:
        return self.targeting.needs_model

    def _note_edit(self) -> None:
        self.version += 1
        self.edits += 1
        self._servable: Ints | slice = EVERY_ARM
        self._servable_from = self._servable_until = 0
        policy = POLICIES[self.config.policy]
        self.model.textbook = policy.textbook
        by_model = policy.uses_context and (self.config.features or self.is_targeted or self.tagged)
        if self.stopped:
            policy, by_model = Leader, self.ended and self.personalises and self.default_arm is None
        described = (
            Described(self.encoder.names, self.tags, not self.ended, self.live)
            if by_model
            else None
        )
        self.learner.restart(policy, self.model, self.counts, self.tracked, described)
        self.learner.silences = () if self.stopped or policy.even else self.status.silences

    def copy_counts(self) -> Counts:
        copy = Counts.zeros(len(self.arms))
        for field in fields(Counts):
            old: Floats = getattr(self.counts, field.name)
            getattr(copy, field.name)[: len(old)] = old
        return copy

    def servable(self, now: int) -> Arms:
        """The arms that can be served now: EVERY_ARM, or their positions. Sets `lineup` too."""
        if not self._servable_from <= now < self._servable_until:
            arms = self.tracked_arms
            edges = [t for arm in arms for t in (arm.starts_at, arm.ends_at) if t is not None]
            self._servable_from = max((t for t in edges if t <= now), default=-NEVER)
            self._servable_until = min((t for t in edges if t > now), default=NEVER)
            live = [arm.position for arm in arms if self._serves(arm, now)]
            self._servable, self.lineup = EVERY_ARM, Lineup(self.id, len(self.arms))
            if len(live) < len(self.arms):
                self._servable = np.array(live, np.int64)
                self.lineup = Lineup.of(self.id, self.mask(self._servable))
        return self._servable

    def _serves(self, arm: Arm, now: int) -> bool:
        """Cached pages ask for years, so no schedule outlasts a conclusion."""
        return arm.state == "active" if self.ended else arm.can_be_served(now)

    def served_until(self, now: int) -> Floats:
        """For the verdict, which schedules do not disturb once the experiment has concluded."""
        if self.status.conclusion:
            now = self.status.conclusion.at
        elif not self.ended and isinstance(self.servable(now), slice):
            return np.full(len(self.arms), np.inf)
        until = np.array([arm.served_until(now) for arm in self.tracked_arms], dtype=float)
        return self.tracked.spread(until, -np.inf)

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
