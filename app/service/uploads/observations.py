"""Counting traffic that Highdraw did not serve, each row exactly once."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple
from zlib import crc32

from ...quoting import quoted
from ...store.engine.session import Session
from ...store.engine.transaction import Transaction
from ...store.queries import observations
from ...store.queries.counters import CounterUpdate
from ...store.queries.labels import save_labels
from ...store.queries.observations import ArmRef, Observed
from ..experiments.features import Encoded, NewLabel, StoredLabels
from ..experiments.state import Experiment
from ..rewards.record import Status
from ..rewards.validate import check_not_future
from ..schemas.errors import Problem, invalid, unknown_experiment
from .observation_keys import Keys, Known

MOST_IMPRESSIONS = 10**15  # of one arm: floats count exactly to nine times this
RESTATEMENTS_REMEMBERED = 500_000


class SentObservation(NamedTuple):
    """An observation as it was sent, in JSON or as rows of a file."""

    id: str | None
    arm: str
    impressions: int | None
    successes: int | None
    value: float | None
    at: int | None
    day: int  # the end in UTC of a bare date, or 0
    replace: bool
    context: Any
    from_file: bool
    dated: bool = False  # the id names the row only together with its time
    divided: bool = False  # and with its context
    unrounded: float | None = None  # the successes, if they had a fraction


class Observation(NamedTuple):
    experiment: Experiment
    keys: Keys
    arm: int
    at: int | None
    impressions: int
    value: float  # the successes, when rewards are binary
    unrounded: float | None
    replace: bool
    encoded: Encoded
    features: int  # a hash of the names of those by which its file divides it, or 0


class ObservationValidator:
    """Checks one upload's rows, as far as memory can."""

    def __init__(self, experiment: Experiment, labels: StoredLabels) -> None:
        self._experiment, self._labels = experiment, labels
        self._restated: dict[int, int] = {}

    def __call__(self, row: Sequence[Any], now: int) -> Observation:
        observation = _observation(self._experiment, SentObservation(*row), now, self._labels)
        if observation.replace:
            self._check_restated_once(observation)
        return observation

    def _check_restated_once(self, row: Observation) -> None:
        """Where rows differ only in their numbers, the last must not quietly replace the others."""
        if len(self._restated) > RESTATEMENTS_REMEMBERED:
            self._restated.clear()
        numbers = hash((row.arm, row.impressions, row.value.hex()))
        if self._restated.setdefault(hash(row.keys.own), numbers) != numbers:
            raise Problem(
                "conflict",
                "id: an earlier row here gives other numbers for this id, or this arm and time. "
                "Add them up in one row, or give each row an id of its own.",
            )


def _observation(
    experiment: Experiment, row: SentObservation, now: int, labels: StoredLabels
) -> Observation:
    id, name, impressions, successes, value, at, day, replace, context, *_ = row
    arm = experiment.position_of(name, "arm")
    if id is None and at is None:
        raise invalid("id: an observation needs id or at, so that a repeat counts once.")
    if at is not None:
        check_not_future(at, day, now)
    if at is not None and at < 0:
        raise invalid("at: is before 1970. Correct it.")
    try:
        impressions, value = experiment.kind.observed(impressions, successes, value)
    except ValueError as error:
        raise invalid(str(error).format(experiment.name)) from None
    encoder, divided = experiment.encoder, id is None or row.divided
    encoded = encoder.unknown if context is None else encoder.encode(context, labels, strict=True)
    timed = None if at is None else f"@{arm} {day or at}" if id is None else f"+{day or at} {id}"
    part = f"&{encoder.digest(encoded)} {timed}" if timed and divided and encoded.packed else None
    note = f"?{timed}" if timed and row.from_file and experiment.layouts else None
    keys = Keys(experiment.id, timed, id and f"#{id}", part, note, at or 0, day, row.dated)
    features = crc32(" ".join(sorted(context)).encode()) if note and divided and context else 0
    return Observation(
        experiment, keys, arm, at, impressions, value, row.unrounded, replace, encoded, features
    )


class ObservationRecorder:
    """Reads what the rows touch, judges them in order, and writes back what changed."""

    def __init__(
        self, transaction: Transaction, rows: list[Observation], dry_run: Session | None = None
    ) -> None:
        self._now, self._counters = transaction.now, CounterUpdate(transaction)
        self._transaction = transaction
        self._kinds = {row.experiment.id: row.experiment.kind for row in rows}
        self._alive = self._counters.load((id, self._now) for id in self._kinds)
        sources = [transaction, dry_run] if dry_run else [transaction]
        self._known = known = Known(sources, [row.keys for row in rows])
        self._stored, self._changed = known.stored, known.changed
        self._new_labels: list[NewLabel] = []
        arms = {(row.experiment.id, row.arm) for row in rows}
        arms.update((row.experiment, row.arm) for row in self._stored.values())
        self._impressions: Counter[ArmRef] = Counter(
            {arm: n for s in sources for arm, n in observations.find_impressions(s, arms).items()}
        )
        self.outcomes = list(map(self._outcome, rows))

    def _outcome(self, row: Observation) -> Status | Problem:
        experiment, keys, arm, at, impressions, value, _, replace, encoded, features = row
        if experiment.id not in self._alive:
            return unknown_experiment(experiment.name)
        whole = self._known.whole(keys, (arm, impressions, value))
        if keys.note and (outcome := self._divided_before(row, whole)):
            return outcome
        old = self._known.find(keys, keys.part) if keys.part else whole
        if old and _repeats(row, old):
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
        key = old.key if old else self._known.new_key(keys)
        self._changed[experiment.id, key] = Observed(
            experiment.id, key, arm, at, impressions, value, encoded.packed
        )
        self._new_labels += encoded.new_labels
        if keys.note and features and not self._known.find(keys, keys.note):
            note = Observed(experiment.id, keys.note, arm, at, 0, features)
            self._changed[experiment.id, keys.note] = note
        return "counted"

    def _divided_before(self, row: Observation, whole: Observed | None) -> Status | Problem | None:
        """The outcome of a row whose traffic an earlier file divided by other features.

        The same report may come again with more or fewer of its columns read as features. Its
        rows then have other keys, so the first file's features are noted in the log.
        """
        note = self._known.find(row.keys, row.keys.note)
        if row.features == (note.value if note else 0) or not (note or whole):
            return None
        if whole and not note and _repeats(row, whole):
            return "duplicate"
        return Problem(
            "conflict",
            f"at: {quoted(row.experiment.arms[row.arm].name)} already has traffic for this time, "
            "from a file with other features. If this is other traffic, give each row an id.",
        )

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
        save_labels(self._transaction, (new.label for new in self._new_labels))
        counters.flush()

    def save_dry_run(self, dry_run: Session) -> None:
        observations.save(dry_run, self._changed.values())
        observations.save_dry_run_impressions(dry_run, self._impressions)

    def _count(self, row: Observed, sign: int) -> None:
        if not row.impressions:
            return
        if row.context:
            self._counters.add_targeting(row.experiment, row.arm, sign * row.impressions, 0)
        kind, cell = self._kinds[row.experiment], (row.experiment, row.period, row.arm)
        value, times = kind.rewards_in(row.value)
        self._counters.add_impressions(*cell, sign * row.impressions)
        self._counters.add_hits(kind, *cell, kind.counted(value), sign * times)


def _repeats(row: Observation, old: Observed) -> bool:
    """A fraction may have been rounded the other way, in a file with other rows."""
    near = row.unrounded is not None and not row.replace and abs(old.value - row.unrounded) < 1
    return (old.arm, old.impressions) == (row.arm, row.impressions) and (
        near or old.value == row.value
    )


def _conflict(experiment: Experiment, old: Observed) -> Problem:
    held = experiment.kind.describe(old.impressions, old.value)
    field, same = ("id", "this id") if old.key[0] in "#+" else ("at", "this time")
    return Problem(
        "conflict",
        f"{field}: {quoted(experiment.arms[old.arm].name)} already has {held} for {same}. To "
        "restate that, set replace; if this is other traffic, give each row an id of its own.",
    )
