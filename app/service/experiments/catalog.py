"""A worker's copy of all experiments and keys, kept current from the change feed."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

from ...quoting import quoted
from ...store.engine.change_feed import Updates
from ...store.rows import NO_STATUS, Arm, ExperimentRow
from ..access.keys import Keyring
from ..schemas.errors import Problem, unknown_experiment
from ..schemas.specs import State
from .archive import Archive
from .state import Experiment


class Listed(NamedTuple):
    name: str
    id: int
    state: State
    created_at: int


class Catalog:
    def __init__(self, keyring: Keyring) -> None:
        self.by_id: dict[int, Experiment] = {}
        self.by_name: dict[str, Experiment] = {}
        self.archive = Archive(self._remove)  # those that it has packed may be in neither of these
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
        if (found := self.by_name.get(name) or self.get(name)) is None:
            raise unknown_experiment(name)
        return found

    def get(self, name: str) -> Experiment | None:
        if not name.startswith(self.prefix):
            return None
        return self.by_name.get(name) or self._unpack(self.archive.ids.get(name, -1))

    def with_id(self, id: int) -> Experiment | None:
        found = self.by_id.get(id) or self._unpack(id)
        return None if found and self.prefix and not found.name.startswith(self.prefix) else found

    def listed(self) -> list[Listed]:
        """In no order, and without unpacking any."""
        found = [Listed(e.name, e.id, e.state, e.created_at) for e in self.by_id.values()]
        packed = (p for p in self.archive.packed.values() if p.id not in self.by_id)
        found += (Listed(p.name, p.id, "concluded", p.created_at) for p in packed)
        return [each for each in found if each.name.startswith(self.prefix)]

    def names(self, prefix: str = "", state: State | None = None) -> list[str]:
        found = (each.name for each in self.listed() if state in (None, each.state))
        return sorted(name for name in found if name.startswith(prefix))

    def _unpack(self, id: int) -> Experiment | None:
        if packed := self.archive.packed.get(id):
            self._apply(packed.unpack())
            self.archive.note_unpacked(experiment := self.by_id[id])
            return experiment
        return None

    def install(self, updates: Updates) -> set[Experiment]:
        """Returns the experiments whose counts or model changed."""
        archive = self.archive
        for packed in updates.packed:
            archive.add(packed)
            self.origins.update(packed.origins)
        if updates.existing is not None:
            gone = {*self.by_id, *archive.packed}.difference(updates.existing)
            tombstones = (ExperimentRow(id, None, {}, 0, [], NO_STATUS) for id in gone)
            updates = updates._replace(experiments=[*tombstones, *updates.experiments])
        for id in updates.touched() & archive.packed.keys() if archive.packed else ():
            if experiment := self.with_id(id):
                archive.note_change(experiment)
        counted = self._apply(updates)
        for row in updates.experiments:
            if experiment := self.by_id.get(row.id):
                archive.note_change(experiment)
        return counted

    def _apply(self, updates: Updates) -> set[Experiment]:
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
        for row in sorted(rows, key=lambda row: row.name is not None):
            known = self.by_id.get(row.id)
            if known and not set(known.config.origins) <= set(row.settings.get("origins", ())):
                origins_may_shrink = True
            if row.name is None:
                self.deletions_to_finish += 1
                if known:
                    self.archive.forget(known)
                    self._remove(known)
                continue
            self.origins.update(row.settings["origins"])
            if known:
                known.configure(row)
            else:
                self._add(Experiment(row, row.name))
        if origins_may_shrink:
            lists = [each.config.origins for each in self.by_id.values()]
            self.origins &= set().union(*lists, *(p.origins for p in self.archive.packed.values()))

    def _add(self, experiment: Experiment) -> None:
        self.by_id[experiment.id] = self.by_name[experiment.name] = experiment
        if experiment.id in self.created_here:
            experiment.learner.seed = 0

    def _remove(self, experiment: Experiment) -> None:
        del self.by_id[experiment.id], self.by_name[experiment.name]

    def _install_arms(self, rows: Sequence[Arm]) -> None:
        arms = defaultdict(list)
        for arm in rows:
            if arm.experiment in self.by_id:
                arms[arm.experiment].append(arm)
        for id, changed in arms.items():
            self.by_id[id].install_arms(changed)
