"""A worker's copy of all experiments and keys, kept current from the writer's updates."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...store.engine.change_feed import Updates
from ..access.keys import Keyring
from ..schemas.errors import unknown_experiment
from ..schemas.specs import Configuration
from .arm import Arm
from .state import Experiment


class Catalog:
    def __init__(self, keyring: Keyring) -> None:
        self.by_id: dict[int, Experiment] = {}
        self.by_name: dict[str, Experiment] = {}
        self.origins: set[str] = set()  # listed by any experiment
        self.created_here: set[int] = set()
        self.deletions_to_finish = 0  # tombstones that upkeep has yet to look at
        self._keyring = keyring

    def named(self, name: str) -> Experiment:
        if name not in self.by_name:
            raise unknown_experiment(name)
        return self.by_name[name]

    def install(self, updates: Updates) -> set[Experiment]:
        """Returns the experiments whose counts changed."""
        counted = set()
        if updates.experiments:
            self._install_experiments(updates.experiments)
        if updates.arms:
            self._install_arms(updates.arms)
        for experiment_id, *counter in updates.counters:
            if experiment := self.by_id.get(experiment_id):
                experiment.install_counter(counter)
                counted.add(experiment)
        for row in updates.keys:
            self._keyring.install(row)
        return counted

    def _install_experiments(self, rows: Sequence[tuple[Any, ...]]) -> None:
        origins_may_shrink = False
        # Tombstones first, since a name may already have been taken again.
        for id, name, settings, created_at in sorted(rows, key=lambda row: row[1] is not None):
            known = self.by_id.get(id)
            origins_may_shrink |= bool(known and known.config.origins)
            if name is None:
                self.deletions_to_finish += 1
                if known:
                    del self.by_id[id], self.by_name[known.name]
                continue
            config = Configuration.from_stored(settings)
            self.origins.update(config.origins)
            if known:
                known.configure(config)
            else:
                self._add(Experiment(id, name, config, created_at))
        if origins_may_shrink:
            self.origins = {o for each in self.by_id.values() for o in each.config.origins}

    def _add(self, experiment: Experiment) -> None:
        self.by_id[experiment.id] = self.by_name[experiment.name] = experiment
        if experiment.id in self.created_here:
            experiment.worker_seed = 0

    def _install_arms(self, rows: Sequence[tuple[Any, ...]]) -> None:
        arms = defaultdict(list)
        for row in rows:
            if row[0] in self.by_id:
                arms[row[0]].append(Arm.from_row(row[1:]))
        for id, changed in arms.items():
            self.by_id[id].install_arms(changed)
