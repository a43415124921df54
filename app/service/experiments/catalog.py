"""A worker's copy of all experiments and keys, kept current from the change feed."""

from collections import defaultdict
from collections.abc import Sequence

from ...store.engine.change_feed import Updates
from ...store.rows import Arm, ExperimentRow
from ..access.keys import Keyring
from ..schemas.errors import unknown_experiment
from ..schemas.specs import Configuration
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
        """Returns the experiments whose counts or model changed."""
        counted = set()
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
        for id, name, settings, created_at, layouts in sorted(
            rows, key=lambda row: row.name is not None
        ):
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
                known.configure(config, layouts)
            else:
                self._add(Experiment(id, name, config, created_at, layouts))
        if origins_may_shrink:
            self.origins = {o for each in self.by_id.values() for o in each.config.origins}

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
