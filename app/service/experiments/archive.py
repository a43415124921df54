"""Concluded experiments. They pile up for years, so only those in use are kept unpacked."""

from collections.abc import Callable

from ...store.engine.change_feed import Packed
from .state import Experiment

MOST_UNPACKED = 500


class Archive:
    def __init__(self, put_away: Callable[[Experiment], None]) -> None:
        self.packed: dict[int, Packed] = {}  # each as the database has it now
        self.ids: dict[str, int] = {}
        self.changed: set[Experiment] = set()  # concluded, and yet to be packed again
        self._put_away = put_away
        self._unpacked: dict[int, Experiment] = {}
        self._last_version = 0

    def add(self, packed: Packed) -> None:
        self.packed[packed.id], self.ids[packed.name] = packed, packed.id

    def note_unpacked(self, experiment: Experiment) -> None:
        # A report that was cached before it was put away must not pass for a current one.
        experiment.version += self._last_version
        self._unpacked[experiment.id] = experiment
        while len(self._unpacked) > MOST_UNPACKED:
            oldest = self._unpacked.pop(next(iter(self._unpacked)))
            self._last_version = max(self._last_version, oldest.version)
            self._put_away(oldest)

    def note_change(self, experiment: Experiment) -> None:
        self.forget(experiment)
        if experiment.status.conclusion:
            self.changed.add(experiment)

    def note_packed(self, experiment: Experiment, packed: Packed) -> None:
        self.changed.discard(experiment)
        self.add(packed)
        self.note_unpacked(experiment)

    def forget(self, experiment: Experiment) -> None:
        self.changed.discard(experiment)
        if self.packed.pop(experiment.id, None):
            del self.ids[experiment.name], self._unpacked[experiment.id]
