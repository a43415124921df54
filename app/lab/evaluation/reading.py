"""Reading a log: Highdraw's export, or another system's."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ...bandit.arrays import Flags, Floats, Ints
from ...files import Column, FileError, Options, Table, open_as_csv
from ...files.columns import CONTEXT
from ...files.errors import listed
from ...files.header import fold
from ...files.records import ASSUMED
from ...files.rows import cells_at
from ...quoting import quoted
from .features import Feature
from .log import NO_ARM, Log
from .waiting import settled

COLUMNS = (
    Column("arm", required=True, synonyms=("variant", "action")),
    Column("value", "number", synonyms=("reward",)),
    Column("probability", "number", synonyms=("propensity", "propensity score")),
    Column("seen", "flag"),
    Column("visitor", synonyms=("visitor hash", "visitor id", "user id")),
    Column("candidates"),
)
# What only an export says. A metric has its own of the last two, with its name after a dot.
OPEN, DECIDED, REWARDED, CAP = "window_open", "decided_at", "rewarded_at", "reward_cap"
EXPORTED = (
    *(Column(OPEN, "flag"), Column(DECIDED, "time")),
    *(Column(REWARDED, "time"), Column(CAP, "number")),
)
TARGET, DAY = "target", "day"
TIMES = ("decidedat", "date", "day", "timestamp", "time", "at")
DATE_LENGTH = 10  # however it is spelled, so much of a time tells one day from another
NUMBERS, TEXTS = ("value", "probability", "seen"), ("arm", "visitor", "candidates", TARGET, DAY)
LARGEST = 1e50  # its cube must be a float
FEW_EMPTY = 0.2  # past this share, it matters too much what they mean to guess
MOSTLY_ZERO = 0.5  # most impressions buy nothing
MOST_REFUNDS = 0.25  # a larger share of negative values is no revenue
EMPTY_VALUES = {
    "revenue": "They count as 0; if they are scores that never came, add --kind gaussian.",
    "gaussian": "They are left out as unscored; if they earned nothing, add --kind revenue.",
}


@dataclass(frozen=True)
class Request:
    """What the user says about the file."""

    options: Options = field(default_factory=Options)
    features: Mapping[str, str] | None = None  # each heading's type, which may be empty
    target: str | None = None
    randomised: bool = False
    kind: str | None = None
    finished: bool = False


def read_log(path: Path, request: Request, progress: Callable[[float], object] = float) -> Log:
    """`progress` hears what share of the file has been read."""
    with open_as_csv(path, request.options) as source:
        cells = _Cells(source, request, progress)
    arms, columns = cells.texts["arm"], cells.columns
    _check_cells(cells)
    sets = _candidate_sets(cells, arms)

    seen = columns["seen"] != 0
    if not seen.any():
        raise FileError("No row is an impression: seen is 0 in all of them.")
    empty = np.isnan(columns["value"]) & seen
    kind = request.kind or cells.stated_kind or _kind_of(columns["value"][seen], cells.is_export)
    if kind == "binary":
        wrong = seen & ~empty & ~np.isin(columns["value"], (0, 1))
        cells.refuse(wrong, "value", "is not 0 or 1. Correct it, or give another --kind.")
    kept = seen & ~empty if kind == "gaussian" else seen
    if not kept.any():
        raise FileError("No impression has a score. Export the log again when some have.")
    notes = [ASSUMED] if cells.may_be_garbled else []
    if unseen := np.count_nonzero(~seen):
        notes.append(f"Left out as no impressions, since seen is 0: {unseen:,} of the rows.")
    if empty.any() and kind != "binary":
        notes.append(f"The value is empty in {empty.sum():,} of the rows. {EMPTY_VALUES[kind]}")
    waiting = _waiting(columns, seen, kind, request.finished)
    too_early = not (kept & ~waiting).any()
    if not too_early:
        kept = kept & ~waiting
        notes += _notes_on_waiting(columns, waiting, kept) * (not request.finished)
    value, cap = np.nan_to_num(columns["value"][kept]), columns[CAP][kept]
    if capped := np.count_nonzero(value > cap):
        notes.append(
            f"As in the report, a value counts for no more than the cap of {np.nanmax(cap):,.15g}. "
            f"That takes {np.nansum((value - cap).clip(0)):,.2f} off {capped:,} of the rows."
        )
        value = np.fmin(value, cap)

    visitor = columns["visitor"][kept]
    visitor = np.where(visitor > 0, visitor, -np.arange(len(visitor)))
    return Log(
        kind="gaussian" if value.min() < 0 else kind,  # the model of revenue knows no refunds
        arms=arms[1:],
        arm=columns["arm"][kept] - 1,
        value=value,
        probability=None if request.randomised else columns["probability"][kept],
        visitor=np.unique(visitor, return_inverse=True)[1],
        candidates=columns["candidates"][kept],
        candidate_sets=sets,
        features={each.name: each.values()[kept] for each in cells.features.values()},
        target=_target(cells, arms[1:])[kept] if request.target else None,
        day=columns[DAY][kept],
        notes=notes,
        too_early=too_early,
    )


def _waiting(columns: Mapping[str, Any], seen: Flags, kind: str, finished: bool) -> Flags:
    """The impressions whose rewards may still be on their way."""
    waiting: Flags = seen & (columns[OPEN] == 1) & (not finished)
    if waiting.any():
        # A 0 that is sent at once says nothing of how long a click or an order takes.
        rewarded = np.where(
            (columns["value"] != 0) | (kind == "gaussian"), columns[REWARDED], np.nan
        )
        waiting[seen] = ~settled(
            columns["arm"][seen], columns[DECIDED][seen], rewarded[seen], waiting[seen]
        )
    return waiting


def _notes_on_waiting(columns: Mapping[str, Any], waiting: Flags, kept: Flags) -> list[str]:
    notes = []
    if waiting.any():
        notes.append(
            f"Left out as too new to have had their rewards: {waiting.sum():,} of the rows."
        )
    if still_open := np.count_nonzero(columns[OPEN][kept] == 1):
        notes.append(
            f"The reward window is still open in {still_open:,} of the rows that count. A reward "
            "that takes longer than this log has lasted is in none of these figures."
        )
    return notes


class _Cells:
    """A file's columns. A column of text holds places in its `texts`, where 0 is for empty."""

    def __init__(
        self, source: IO[bytes], request: Request, progress: Callable[[float], object]
    ) -> None:
        size = source.seek(0, 2)
        table, self.features = _table(source, request)
        self.found, self.is_export = table.found, REWARDED in table.headings
        self.stated_kind = _stated_kind(table)
        self.may_be_garbled = table.encoding_is_assumed
        places: dict[str, dict[Any, int]] = {
            name: defaultdict(count(1).__next__, {None: 0}) for name in TEXTS
        }
        parts: dict[str, list[NDArray[Any]]] = defaultdict(list)
        for chunk in table:
            parts["line"].append(np.array(chunk.lines))
            for name in (*NUMBERS, OPEN, CAP):
                parts[name].append(np.array(chunk[name], dtype=float))
            for name in (DECIDED, REWARDED):
                parts[name].append(np.array([at and at[0] for at in chunk[name]], dtype=float))
            for name in TEXTS:
                texts = chunk[name]
                if name == DAY:
                    texts = [time and time[:DATE_LENGTH] for time in texts]
                parts[name].append(np.fromiter(map(places[name].__getitem__, texts), int))
            for name, feature in self.features.items():
                feature.add(chunk[name], chunk.lines)
            progress(source.tell() / size)
        if not parts:
            raise FileError("The log has no rows. It needs one for each impression.")
        self.columns = {name: np.concatenate(arrays) for name, arrays in parts.items()}
        self.texts: dict[str, list[str]] = {name: list(places[name]) for name in TEXTS}

    def refuse(self, wrong: Flags, column: str, problem: str) -> None:
        if wrong.any():
            line = int(self.columns["line"][wrong.argmax()])
            raise FileError(f"the cell under {quoted(self.found[column])} {problem}", line)


def _table(source: IO[bytes], request: Request) -> tuple[Table, dict[str, Feature]]:
    """With the features by their columns' names."""
    table = Table(source, COLUMNS, request.options)
    table.require("value")
    if not request.randomised and "probability" not in table.found:
        raise FileError(
            "The log does not say with what probability each arm was served. Point to that column "
            "with --columns probability:HEADING or, if the arms had fixed shares as in an A/B "
            f"test, add --randomised. The headings are {listed(table.headings)}."
        )
    types = request.features
    if types is None:
        types = {heading: "" for heading in table.headings if fold(heading).startswith(CONTEXT)}
    headings = dict(table.found)
    if request.randomised:
        headings.pop("probability", None)
    if times := [heading for heading in table.headings if fold(heading) in TIMES]:
        headings[DAY] = times[0]
    headings |= _exported(table)
    if request.target:
        headings[TARGET] = _heading(table, "--target", request.target)
    features = {}
    for place, (name, declared) in enumerate(types.items()):
        headings[f"feature.{place}"] = heading = _heading(table, "--features", name, CONTEXT + name)
        features[f"feature.{place}"] = Feature(heading, declared, request.options.mark())
        if heading in (table.found.get(role) for role in ("arm", *NUMBERS)):
            raise FileError(
                f"{quoted(heading)} cannot be a feature, since it is not known before the arm is "
                "chosen. Leave it out of --features."
            )
    known = {column.name: column for column in (*COLUMNS, *EXPORTED)}
    columns = [known.get(name, Column(name)) for name in headings]
    pairs = ",".join(f"{name}:{heading}" for name, heading in headings.items())
    return Table(source, columns, replace(request.options, columns=pairs, timezone="UTC")), features


def _exported(table: Table) -> dict[str, str]:
    """The headings of those among EXPORTED that the file has for the values that are judged."""
    value = table.found["value"]
    metric = value.removeprefix("metric") if value.startswith("metric.") else ""
    headings = {CAP: CAP + metric} if metric or value == "value" else {}
    if OPEN in table.headings:
        headings |= {OPEN: OPEN, DECIDED: DECIDED, REWARDED: REWARDED + metric}
    return {name: heading for name, heading in headings.items() if heading in table.headings}


def _heading(table: Table, option: str, *spellings: str) -> str:
    for spelling in spellings:
        if spelling in table.headings:
            return spelling
        for heading in table.headings:
            if fold(heading) == fold(spelling):
                return heading
    raise FileError(
        f"{option} names {quoted(spellings[0])}, but the headings are {listed(table.headings)}."
    )


def _check_cells(cells: _Cells) -> None:
    arm, probability = cells.columns["arm"], cells.columns["probability"]
    cells.refuse(
        (np.bincount(arm)[arm] == 1) & np.isnan([cells.columns[n] for n in NUMBERS]).all(axis=0),
        "arm",
        "is in no other row, and has no value. If it is a note, delete it; if not, give it one.",
    )
    cells.refuse(
        (probability <= 0) | (probability > 1 + 1e-9),
        "probability",
        "must be above 0 and at most 1, as in 0.25. Leave it empty if it is not known.",
    )
    cells.refuse(abs(cells.columns["value"]) > LARGEST, "value", "is too large to be a reward.")


def _stated_kind(table: Table) -> str | None:
    """An export says what kind its column `value` is, but not its metrics."""
    if table.found["value"] != "value" or "reward_kind" not in table.headings:
        return None
    cells = cells_at(list(table.header.below), table.headings.index("reward_kind"))
    return next((cell for cell in cells if cell in ("binary", *EMPTY_VALUES)), None)


def _kind_of(values: Floats, is_export: bool) -> str:
    given = values[~np.isnan(values)]
    if (given == 1).all():
        return "binary"
    empty, negative = 1 - len(given) / len(values), np.mean(given < 0)
    earnings = "binary" if np.isin(given, (0, 1)).all() else "revenue"
    # An export has its refunds taken off their orders, so its revenue is never negative.
    if empty > FEW_EMPTY and negative <= (0 if is_export else MOST_REFUNDS):
        raise FileError(
            f"{empty:.0%} of the values are empty. Add --kind {earnings} if those impressions "
            "earned nothing, or --kind gaussian if they are scores that never came."
        )
    is_sparse = not negative and 1 - np.count_nonzero(given) / len(values) >= MOSTLY_ZERO
    return earnings if earnings == "binary" or is_sparse else "gaussian"


def _candidate_sets(cells: _Cells, arms: list[str]) -> Flags:
    """Adds to `arms` those that were candidates and never served."""
    places = defaultdict(count(len(arms)).__next__, {name: at for at, name in enumerate(arms)})
    column, members = cells.columns["candidates"], []
    for place, text in enumerate(cells.texts["candidates"][1:], 1):
        try:
            names = json.loads(text, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            names = None
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            problem = 'must be empty, or a JSON list of arms such as ["red", "blue"].'
            cells.refuse(column == place, "candidates", problem)
        members.append([places[name] for name in names])
    sets = np.zeros((len(members) + 1, len(places)), dtype=bool)
    sets[0, : len(arms)] = True
    arms[:] = places
    for place, its_arms in enumerate(members, 1):
        sets[place, its_arms] = True
    unlisted = ~sets[column, cells.columns["arm"]] & (cells.columns["seen"] != 0)
    cells.refuse(unlisted, "candidates", "does not list the arm that was served. Add it.")
    return sets[:, 1:]


def _target(cells: _Cells, arms: list[str]) -> Ints:
    def loosely(name: str) -> str:
        return name.casefold().removesuffix(".0")

    places = {loosely(name): at for at, name in enumerate(arms)}
    places |= {name: at for at, name in enumerate(arms)}
    named = [
        places.get(name, places.get(loosely(name), NO_ARM)) for name in cells.texts[TARGET][1:]
    ]
    target: Ints = np.array([NO_ARM, *named])[cells.columns[TARGET]]
    return target
