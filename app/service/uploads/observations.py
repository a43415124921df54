"""Counting traffic that Highdraw did not serve, each row exactly once."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from ...quoting import quoted
from ...store.engine.session import Session
from ...store.engine.transaction import Transaction
from ...store.queries import observations
from ...store.queries.counters import CounterUpdate
from ...store.queries.observations import ArmRef, ObservationRef, Observed
from ..experiments.state import Experiment
from ..rewards.record import Status
from ..rewards.validate import check_not_future
from ..schemas.errors import Problem, invalid, unknown_experiment

MOST_IMPRESSIONS = 10**15  # of one arm: floats count exactly to nine times this
RESTATEMENTS_REMEMBERED = 500_000


class Observation(NamedTuple):
    experiment: Experiment
    key: str
    arm: int
    at: int | None
    impressions: int
    value: float  # the successes, when rewards are binary
    replace: bool


class ObservationValidator:
    """Checks one upload's rows, as far as memory can."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._restated: dict[int, int] = {}

    def __call__(self, row: Sequence[Any], now: int) -> Observation:
        observation = _observation(self._experiment, row, now)
        if observation.replace:
            self._check_restated_once(observation)
        return observation

    def _check_restated_once(self, row: Observation) -> None:
        """In a report split by device, a day's last row must not quietly replace the others."""
        if len(self._restated) > RESTATEMENTS_REMEMBERED:
            self._restated.clear()
        numbers = hash((row.arm, row.impressions, row.value.hex()))
        if self._restated.setdefault(hash(row.key), numbers) != numbers:
            raise Problem(
                "conflict",
                "id: an earlier row here gives other numbers for this id, or this arm and time. "
                "Add them up in one row, or give each row an id of its own.",
            )


def _observation(experiment: Experiment, row: Sequence[Any], now: int) -> Observation:
    id, name, impressions, successes, value, at, whole_day, replace = row
    arm = experiment.position_of(name, "arm")
    if id is None and at is None:
        raise invalid("id: an observation needs id or at, so that a repeat counts once.")
    if at is not None:
        check_not_future(at, whole_day, now)
    if at is not None and at < 0:
        raise invalid("at: is before 1970. Correct it.")
    try:
        impressions, value = experiment.kind.observed(impressions, successes, value)
    except ValueError as error:
        raise invalid(str(error).format(experiment.name)) from None
    key = f"@{arm} {at}" if id is None else f"#{id}"
    return Observation(experiment, key, arm, at, impressions, value, replace)


class ObservationRecorder:
    """Reads what the rows touch, judges them in order, and writes back what changed."""

    def __init__(
        self, transaction: Transaction, rows: list[Observation], dry_run: Session | None = None
    ) -> None:
        self._now, self._counters = transaction.now, CounterUpdate(transaction)
        self._transaction = transaction
        self._kinds = {row.experiment.id: row.experiment.kind for row in rows}
        self._alive = self._counters.load((id, self._now) for id in self._kinds)
        self._stored: dict[ObservationRef, Observed] = {}
        self._changed: dict[ObservationRef, Observed] = {}
        sources = [transaction, dry_run] if dry_run else [transaction]
        for source in sources:
            self._stored |= observations.find(
                source, [(row.experiment.id, row.key) for row in rows]
            )
        arms = {(row.experiment.id, row.arm) for row in rows}
        arms.update((row.experiment, row.arm) for row in self._stored.values())
        self._impressions: Counter[ArmRef] = Counter(
            {arm: n for s in sources for arm, n in observations.find_impressions(s, arms).items()}
        )
        self.outcomes = list(map(self._outcome, rows))

    def _outcome(self, row: Observation) -> Status | Problem:
        experiment, key, arm, at, impressions, value, replace = row
        if experiment.id not in self._alive:
            return unknown_experiment(experiment.name)
        ref = experiment.id, key
        old = self._changed.get(ref) or self._stored.get(ref)
        if old and (old.arm, old.impressions, old.value) == (arm, impressions, value):
            return "duplicate"
        if old and not replace:
            return _conflict(experiment, old)
        freed = old.impressions if old and old.arm == arm else 0
        if self._impressions[experiment.id, arm] + impressions - freed > MOST_IMPRESSIONS:
            return invalid("impressions: would take this arm past 1e15. Start a new experiment.")
        self._impressions[experiment.id, arm] += impressions
        if old:
            self._impressions[experiment.id, old.arm] -= old.impressions
        # Today's bare date lies ahead, where its period would swallow the day's decisions.
        at = (old.at if old else self._now) if at is None else min(at, self._now)
        self._changed[ref] = Observed(experiment.id, key, arm, at, impressions, value)
        return "counted"

    def save(self) -> None:
        counters, added = self._counters, sorted(self._changed.values(), key=attrgetter("at"))
        undone = [self._stored[ref] for ref in self._changed if ref in self._stored]
        counters.load(
            {(r.experiment, r.period) for r in undone} | {(r.experiment, r.at) for r in added}
        )
        added = [row._replace(period=counters.place(row.experiment, row.at)) for row in added]
        for sign, rows in ((-1, undone), (1, added)):
            for row in rows:
                self._count(row, sign)
        observations.save(self._transaction, added)
        counters.flush()

    def save_dry_run(self, dry_run: Session) -> None:
        observations.save(dry_run, self._changed.values())
        observations.save_dry_run_impressions(dry_run, self._impressions)

    def _count(self, row: Observed, sign: int) -> None:
        kind, cell = self._kinds[row.experiment], (row.experiment, row.period, row.arm)
        value, times = kind.rewards_in(row.value)
        self._counters.add_impressions(*cell, sign * row.impressions)
        self._counters.add_hits(kind, *cell, kind.counted(value), sign * times)


def _conflict(experiment: Experiment, old: Observed) -> Problem:
    held = experiment.kind.describe(old.impressions, old.value)
    field, same = ("id", "this id") if old.key[0] == "#" else ("at", "this time")
    return Problem(
        "conflict",
        f"{field}: {quoted(experiment.arms[old.arm].name)} already has {held} for {same}. To "
        "restate that, set replace; if this is other traffic, give each row an id of its own.",
    )
