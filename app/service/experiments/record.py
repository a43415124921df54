"""One experiment's changes, inside the transaction.

Each is judged against the database, since memory may be behind another worker's edit. Memory then
learns of it as it does of anyone's: from the change feed.
"""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from ...bandit.kinds import kind_of
from ...limits import MOST_ARMS
from ...quoting import quoted
from ...store.contexts import MOST_LAYOUTS, Layout
from ...store.engine.transaction import Transaction
from ...store.queries import definitions
from ...store.queries.activity import Entry, add_entries, post
from ...store.rows import NO_STATUS, Arm, ExperimentRow, Stretch
from ..activity import entries
from ..activity.entries import as_json
from ..schemas.errors import Problem, invalid, unknown_arm, unknown_experiment
from ..schemas.specs import ArmFields, Configuration
from . import metrics
from .state import Experiment
from .views import arm_settings, settings_view

MOST_NAMES = 128  # of features, past and present, all of which a fit reads
MOST_STRETCHES = 1000
MOST_BREAKS = 1000  # that are remembered


class Draft:
    """Nothing is written until `save`, so a refusal or a dry run leaves nothing to undo."""

    def __init__(
        self, transaction: Transaction, row: ExperimentRow, name: str, author: str | None
    ) -> None:
        self.transaction, self.name, self.author = transaction, name, author
        self._stored, self.is_new = row, False
        self.id, self._layouts, self.status = row.id, row.layouts, row.status
        self.config = Configuration.from_stored(row.settings)
        self.entries: list[Entry] = []
        self.notices: list[Entry] = []  # the entries that a webhook is told of
        self._arms: dict[str, Arm | None] = {}
        self._changed_arms: dict[str, Arm] = {}
        self._counted: tuple[int, int] | None = None

    @classmethod
    def find(cls, transaction: Transaction, name: str, author: str | None) -> Self | None:
        row = None if "\0" in name else definitions.find_experiment(transaction, name)
        return cls(transaction, row, name, author) if row else None

    @classmethod
    def open(cls, transaction: Transaction, name: str, author: str | None) -> Self:
        if (draft := cls.find(transaction, name, author)) is None:
            raise unknown_experiment(name)
        return draft

    @classmethod
    def create(
        cls,
        transaction: Transaction,
        id: int,
        name: str,
        author: str | None,
        spec: Configuration,
        arms: Iterable[tuple[str, ArmFields]],
    ) -> Self:
        values = {field: getattr(spec, field) for field in Configuration.model_fields}
        bare = Configuration(reward=spec.reward, seed=spec.seed).model_dump()
        row = ExperimentRow(id, name, bare, transaction.now, [], NO_STATUS)
        draft = cls(transaction, row, name, author)
        draft.is_new, draft._counted = True, (0, 0)
        for i, (arm, fields) in enumerate(arms):
            if draft.arm(arm):
                raise invalid(f"arms[{i}].name: {quoted(arm)} is given twice. Rename one.")
            draft.add_arm(arm, fields, f"arms[{i}].")
        total, live = draft._count_arms()
        if not live:
            raise invalid("arms: give at least one that is not retired.")
        draft.change(values)
        draft.entries = [entries.experiment_created(author, name, draft._settings(), total)]
        return draft

    def load_arms(self, names: Iterable[str]) -> None:
        wanted = [name for name in names if name not in self._arms]
        found = {} if self.is_new else definitions.find_arms(self.transaction, self.id, wanted)
        self._arms |= {name: found.get(name) for name in wanted}

    def arm(self, name: str) -> Arm | None:
        self.load_arms([name])
        return self._arms[name]

    def change(self, values: Mapping[str, Any]) -> None:
        """Sets these fields of the settings. Giving `state` reopens a concluded experiment."""
        before, old, values = self._settings(), self.config, dict(values)
        if self.status.conclusion and "state" in values:
            self.status = self.status._replace(conclusion=None)
            values.setdefault("conclude_on_winner", False)
            values.setdefault("ends_at", None if self._has_passed(old.ends_at) else old.ends_at)
        holdout = values.get("holdout")
        if holdout and old.holdout and "arm" not in holdout.model_fields_set:
            # Losing the arm would begin a new holdout, and the lift so far would be gone.
            values["holdout"] = holdout.model_copy(update={"arm": old.holdout.arm})
        values["metrics"] = metrics.merged(old.metrics, values.get("metrics", {}))
        self.config = new = old.model_copy(update=values)
        new.check_stream()
        if values.get("default_arm") is not None:
            self._position(values["default_arm"], "default_arm")
        self._layouts = _with_layout(self._layouts, new.features)
        is_new_end = new.ends_at != old.ends_at or self._stored.status.conclusion
        if is_new_end and not self.status.conclusion and self._has_passed(new.ends_at):
            self.status = self.status._replace(cut_short_at=self.transaction.now)
        self._note_holdout(old)
        self._note_metrics(old)
        if as_json(after := self._settings()) != as_json(before):
            self.entries.append(entries.experiment_changed(self.author, self.name, before, after))

    def _has_passed(self, time: int | None) -> bool:
        return time is not None and time <= self.transaction.now

    def _settings(self) -> dict[str, Any]:
        return settings_view(self.config, self.status.conclusion is not None)

    def _position(self, name: str, field: str) -> int:
        if (arm := self.arm(name)) is None:
            raise invalid(f"{field}: no arm is named {quoted(name)}. Name one of the arms.")
        return arm.position

    def _note_holdout(self, old: Configuration) -> None:
        if (holdout := self.config.holdout) is None or holdout == old.holdout:
            return
        arm = None if holdout.arm is None else self._position(holdout.arm, "holdout.arm")
        stretches = [*self.status.stretches, Stretch(holdout.share, arm, self.transaction.now)]
        if len(stretches) > MOST_STRETCHES:
            raise invalid(f"holdout: can change {MOST_STRETCHES:,} times in an experiment's life.")
        self.status = self.status._replace(stretches=stretches)

    def _note_metrics(self, old: Configuration) -> None:
        for name, spec in self.config.metrics.items():
            if name not in old.metrics and metrics.counts_clicks(name, spec) and not self.is_new:
                raise invalid(
                    f"metrics.{name}: would turn clicks from rewards into a metric, so it can be "
                    "declared only at creation. Choose another name."
                )
            if name in old.metrics and spec.model_dump() != old.metrics[name].model_dump():
                changed = {**self.status.guardrails_set, name: self.transaction.now}
                self.status = self.status._replace(guardrails_set=changed)

    def add_arm(self, name: str, spec: ArmFields, place: str = "") -> Arm:
        if self.arm(name):
            detail = f"name: {self.name} already has an arm {quoted(name)}. Choose another."
            raise Problem("name_taken", detail)
        total, live = self._count_arms()
        arm = Arm(self.id, total, name, **_values(spec, ArmFields.model_fields))
        self._counted = total + 1, live
        self._keep(arm, was_live=False, place=place)
        if not self.is_new:
            self.entries.append(entries.arm_added(self.author, self.name, arm_settings(arm)))
        return arm

    def change_arm(
        self, name: str, patch: ArmFields, fields: Iterable[str], keep_counts: bool, place: str = ""
    ) -> Arm:
        if (old := self.arm(name)) is None:
            raise unknown_arm(self.name, name, "arm")
        new = replace(old, deleted=False, **_values(patch, ArmFields.model_fields.keys() & fields))
        before, after = arm_settings(old), arm_settings(new)
        if as_json(before) == as_json(after):
            return old
        if new.state != old.state:
            new.paused_at = self.transaction.now if new.state == "paused" else None
        stopped = old.served_until(self.transaction.now)
        if not self._has_passed(new.ends_at):
            new.stopped_at = None
        elif stopped > 0 and not self.status.conclusion:
            new.stopped_at = int(min(stopped, self.transaction.now))  # whatever its end says
        self._keep(new, old.state != "retired", place)
        if self.config.sticky and 0 < stopped < new.served_until(self.transaction.now):
            breaks = [*self.status.breaks, (old.position, int(stopped))]
            self.status = self.status._replace(breaks=breaks[-MOST_BREAKS:])
        new_creative = as_json([old.payload, old.url]) != as_json([new.payload, new.url])
        if (
            new_creative
            and not keep_counts
            and definitions.has_impressions(self.transaction, self.id, old.position)
        ):
            raise Problem(
                "arm_has_impressions",
                f"{place}payload, url: this arm's counts belong to its present creative. Add a new "
                "arm, or send keep_counts: true if you are only fixing a typo.",
            )
        self.entries.append(entries.arm_changed(self.author, self.name, before, after))
        return new

    def delete_arm(self, name: str) -> None:
        """It is retired and renamed, so that a decision still on its way has somewhere to count."""
        if (arm := self.arm(name)) is None:
            raise unknown_arm(self.name, name, "arm")
        if definitions.has_impressions(self.transaction, self.id, arm.position):
            detail = f"arm: {quoted(name)} has impressions, which must be kept. Retire it instead."
            raise Problem("arm_has_impressions", detail)
        holdout, conclusion = self.config.holdout, self.status.conclusion
        for needed, role in (
            (name == self.config.default_arm, "the one shown while stopped"),
            (holdout and name == holdout.arm, "the one that the holdout sees"),
            (conclusion and arm.position == conclusion.arm, "the one that it concluded on"),
            (arm.state != "retired" and self._count_arms()[1] == 1, "the only one"),
        ):
            if needed:
                raise Problem("conflict", f"arm: {quoted(name)} is {role}. Replace it first.")
        freed = f"{name[:150]} (deleted, {secrets.token_hex(4)})"
        self._keep(replace(arm, name=freed, state="retired", deleted=True), arm.state != "retired")
        self.entries.append(entries.arm_deleted(self.author, self.name, arm_settings(arm)))

    def pause_by_guardrail(self, arm: Arm, metric: str) -> None:
        now = self.transaction.now
        pauses = {**(arm.guardrails or {}), metric: now}
        self._keep(replace(arm, state="paused", paused_at=now, guardrails=pauses), was_live=True)

    def _count_arms(self) -> tuple[int, int]:
        self._counted = self._counted or definitions.count_arms(self.transaction, self.id)
        return self._counted

    def _keep(self, arm: Arm, was_live: bool, place: str = "") -> None:
        if arm.prior:
            try:
                kind_of(self.config.reward.of_kind()).check_prior()
            except ValueError as error:
                raise invalid(f"{place}{error}") from None
        if arm.starts_at is not None and arm.ends_at is not None and arm.ends_at <= arm.starts_at:
            raise invalid(f"{place}ends_at: must be later than starts_at.")
        if more := (arm.state != "retired") - was_live:
            total, live = self._count_arms()
            self._counted = total, live + more
        self._arms[arm.name] = self._changed_arms[arm.name] = arm

    def as_created(self) -> Experiment:
        """For the answer, should it be deleted before memory has heard of it."""
        settings = self.config.model_dump()
        row = self._stored._replace(settings=settings, layouts=self._layouts, status=self.status)
        experiment = Experiment(row, self.name)
        experiment.install_arms(self._changed_arms.values())
        return experiment

    def check(self) -> None:
        if self._counted and self._counted[1] > MOST_ARMS:
            raise invalid(
                f"state: an experiment has at most {MOST_ARMS:,} live arms. Retire one first."
            )

    def save(self, post_notices: bool = False) -> None:
        self.check()
        row = self._stored._replace(layouts=self._layouts, status=self.status)
        changed = row != self._stored or any(e.kind == "experiment_changed" for e in self.entries)
        row = row._replace(settings=self.config.model_dump())
        if self.is_new:
            definitions.add_experiment(self.transaction, row)
        elif changed:
            definitions.save_experiment(self.transaction, row)
        if self._changed_arms:
            definitions.save_arms(self.transaction, list(self._changed_arms.values()))
        if self.entries:
            add_entries(self.transaction, self.entries)
        if self.notices:
            ids = add_entries(self.transaction, self.notices)
            post(self.transaction, ids if post_notices else ())


def _values(spec: ArmFields, names: Iterable[str]) -> dict[str, Any]:
    values = {name: getattr(spec, name) for name in names}
    return values | {"prior": dict(spec.prior)} if spec.prior and "prior" in values else values


def _with_layout(layouts: list[Layout], features: Layout) -> list[Layout]:
    """Stored contexts name their layout, so every set of features that there has been is kept."""
    if not features or features in layouts:
        return layouts
    for layout in layouts:
        for name, type in features.items():
            if layout.get(name, type) != type:
                raise invalid(
                    f"features.{name}: has been a {layout[name]}, and a name's type never changes. "
                    "Choose another name."
                )
    if len({*features}.union(*layouts)) > MOST_NAMES or len(layouts) >= MOST_LAYOUTS:
        raise invalid(
            f"features: an experiment can have {MOST_LAYOUTS:,} sets and {MOST_NAMES} names in its "
            "life. Create a new one."
        )
    return [*layouts, features]
