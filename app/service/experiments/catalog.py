"""A worker's copy of all experiments and keys, kept current from the change feed."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from typing import Self

from ...quoting import quoted
from ...store.engine.change_feed import Updates
from ...store.rows import NO_STATUS, Arm, ExperimentRow
from ..access.keys import Keyring
from ..schemas.errors import Problem, unknown_experiment
from ..schemas.specs import State
from .state import Experiment


class Catalog:
    def __init__(self, keyring: Keyring) -> None:
        self.by_id: dict[int, Experiment] = {}
        self.by_name: dict[str, Experiment] = {}
        self.origins: set[str] = set()  # listed by any experiment
        self.created_here: set[int] = set()
        self.deletions_to_finish = 0  # tombstones that upkeep has yet to look at
        self.prefix = ""
        self._keyring = keyring

    def confined_to(self, prefix: str) -> Self:
        """For a key's requests. The methods that find and list then keep to these names."""
        confined = copy(self)
        confined.prefix = prefix
        return confined

    def check_name(self, name: str) -> None:
        if not name.startswith(self.prefix):
            raise Problem(
                "forbidden",
                f"Authorization: this key is only for experiments whose names start with "
                f"{quoted(self.prefix)}.",
            )

    def named(self, name: str) -> Experiment:
        if self.prefix:
            self.check_name(name)
        if name not in self.by_name:
            raise unknown_experiment(name)
        return self.by_name[name]

    def get(self, name: str) -> Experiment | None:
        return self.by_name.get(name) if name.startswith(self.prefix) else None

    def with_id(self, id: int) -> Experiment | None:
        found = self.by_id.get(id)
        return found if found and found.name.startswith(self.prefix) else None

    def names(self, prefix: str = "", state: State | None = None) -> list[str]:
        return sorted(
            name
            for name, experiment in self.by_name.items()
            if name.startswith(prefix)
            and name.startswith(self.prefix)
            and state in (None, experiment.state)
        )

    def install(self, updates: Updates) -> set[Experiment]:
        """Returns the experiments whose counts or model changed."""
        counted = set()
        if updates.existing is not None:
            gone = self.by_id.keys() - updates.existing
            self._install_experiments(
                [ExperimentRow(id, None, {}, 0, [], NO_STATUS) for id in gone]
            )
        if updates.experiments:
            self._install_experiments(updates.experiments)
        if updates.arms:
            self._install_arms(updates.arms)
        for counter in updates.counters:
            if experiment := self.by_id.get(counter.experiment):
                experiment.install_counter(counter)
                counted.add(experiment)
        for id, revision in updates.models:
            if experiment := self.by_id.get(id):
                experiment.model_revision = revision
                counted.add(experiment)
        for row in updates.keys:
            self._keyring.install(row)
        return counted

    def _install_experiments(self, rows: Sequence[ExperimentRow]) -> None:
        origins_may_shrink = False
        # Tombstones first, since a name may already have been taken again.
        for row in sorted(rows, key=lambda row: row.name is not None):
            known = self.by_id.get(row.id)
            origins_may_shrink |= bool(known and known.config.origins)
            if row.name is None:
                self.deletions_to_finish += 1
                if known:
                    del self.by_id[row.id], self.by_name[known.name]
                continue
            self.origins.update(row.settings["origins"])
            if known:
                known.configure(row)
            else:
                self._add(Experiment(row, row.name))
        if origins_may_shrink:
            self.origins &= {o for each in self.by_id.values() for o in each.config.origins}

    def _add(self, experiment: Experiment) -> None:
        self.by_id[experiment.id] = self.by_name[experiment.name] = experiment
        if experiment.id in self.created_here:
            experiment.learner.seed = 0

    def _install_arms(self, rows: Sequence[Arm]) -> None:
        arms = defaultdict(list)
        for arm in rows:
            if arm.experiment in self.by_id:
                arms[arm.experiment].append(arm)
        for id, changed in arms.items():
            self.by_id[id].install_arms(changed)
