"""Reading a log: Highdraw's export, or another system's."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ...bandit.arrays import Flags, Floats, Ints
from ...files import FileError, open_as_csv
from ...files.records import ASSUMED
from .cells import CAP, COUNT, DAY, DECIDED, LOST, NUMBERS, OPEN, REWARDED, TARGET, Cells, Request
from .log import NO_ARM, Log
from .returns import NO_HOLDER, combined, holders_of
from .waiting import settled

LARGEST = 1e50  # its cube must be a float
FEW_EMPTY = 0.2  # past this share, it matters too much what they mean to guess
MOSTLY_ZERO = 0.5  # most impressions buy nothing
MOST_REFUNDS = 0.25  # a larger share of negative values is no revenue
EMPTY_VALUES = {
    "revenue": "They count as 0; if they are scores that never came, add --kind gaussian.",
    "gaussian": "They are left out as unscored; if they earned nothing, add --kind revenue.",
}


def read_log(path: Path, request: Request, progress: Callable[[float], object] = float) -> Log:
    """`progress` hears what share of the file has been read."""
    with open_as_csv(path, request.options) as source:
        cells = Cells(source, request, progress)
    arms, columns = cells.texts["arm"], cells.columns
    _check_cells(cells)
    sets = _candidate_sets(cells, arms)

    shown = columns["seen"] != 0
    if not shown.any():
        raise FileError("No row is an impression: seen is 0 in all of them.")
    seen = shown & (columns[LOST] != 1)
    if not seen.any():
        raise FileError("Tracking was broken for every impression: left_out is 1 in all of them.")
    own, cap = columns["value"], columns[CAP]
    holders = holders_of(columns["visitor"], columns["arm"], seen, cells.is_export)
    given = ~np.isnan(own) & (holders != NO_HOLDER)
    kind = request.kind or cells.stated_kind or _kind_of(own[seen | given])
    if kind == "binary":
        wrong = given & ~np.isin(own, (0, 1))
        cells.refuse(wrong, "value", "is not 0 or 1. Correct it, or give another --kind.")
    value = combined(kind, np.where(own > cap, cap, own), columns[COUNT], holders)
    empty = np.isnan(value) & seen
    kept = seen & ~empty if kind == "gaussian" else seen
    if not kept.any():
        raise FileError("No impression has a score. Export the log again when some have.")
    notes = [ASSUMED] if cells.may_be_garbled else []
    if unseen := np.count_nonzero(~shown):
        notes.append(f"Left out as no impressions, since seen is 0: {unseen:,} of the rows.")
    if returns := np.count_nonzero(given & ~seen):
        notes.append(f"The values in {returns:,} of those count for their visitor's impression.")
    if lost := np.count_nonzero(shown & ~seen):
        notes.append(f"Left out as in the report, since tracking was broken: {lost:,} of the rows.")
    if empty.any() and kind != "binary":
        notes.append(f"The value is empty in {empty.sum():,} of the rows. {EMPTY_VALUES[kind]}")
    too_early = False
    if not request.finished:
        waiting = _waiting(columns, seen, kind)
        too_early = not (kept & ~waiting).any()
        if not too_early:
            kept = kept & ~waiting
            notes += _notes_on_waiting(columns, waiting, kept)
    value, excess = np.nan_to_num(value[kept]), (own - cap)[given & kept[holders]]
    if capped := np.count_nonzero(excess > 0):
        notes.append(
            f"As in the report, a value counts for no more than the cap of {np.nanmax(cap):,.15g}. "
            f"That takes {excess[excess > 0].sum():,.2f} off {capped:,} of the rows."
        )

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


def _waiting(columns: Mapping[str, Any], seen: Flags, kind: str) -> Flags:
    """The impressions whose rewards may still be on their way."""
    # A 0 that is sent at once says nothing of how long a click or an order takes.
    rewarded = np.where((columns["value"] != 0) | (kind == "gaussian"), columns[REWARDED], np.nan)
    waiting = seen.copy()
    waiting[seen] = ~settled(
        columns["arm"][seen], columns[DECIDED][seen], rewarded[seen], columns[OPEN][seen] == 1
    )
    return waiting


def _notes_on_waiting(columns: Mapping[str, Any], waiting: Flags, kept: Flags) -> list[str]:
    notes = []
    if waiting.any():
        notes.append(
            f"Left out, since their rewards may still be to come: {waiting.sum():,} of the rows."
        )
    if still_open := np.count_nonzero(columns[OPEN][kept] == 1):
        notes.append(
            f"The reward window is still open in {still_open:,} of the rows that count. A reward "
            "that takes longer than this log has lasted is in none of these figures."
        )
    return notes


def _check_cells(cells: Cells) -> None:
    arm, probability = cells.columns["arm"], cells.columns["probability"]
    numbers = np.array([cells.columns[name] for name in NUMBERS])
    cells.refuse(
        (np.bincount(arm)[arm] == 1) & np.isnan(numbers).all(axis=0),
        "arm",
        "is in no other row, and has no value. If it is a note, delete it; if not, give it one.",
    )
    cells.refuse(
        (probability <= 0) | (probability > 1 + 1e-9),
        "probability",
        "must be above 0 and at most 1, as in 0.25. Leave it empty if it is not known.",
    )
    cells.refuse(abs(cells.columns["value"]) > LARGEST, "value", "is too large to be a reward.")


def _kind_of(values: Floats) -> str:
    """For a log that does not say."""
    given = values[~np.isnan(values)]
    if (given == 1).all():
        return "binary"
    empty, negative = 1 - len(given) / len(values), np.mean(given < 0)
    earnings = "binary" if np.isin(given, (0, 1)).all() else "revenue"
    if empty > FEW_EMPTY and negative <= MOST_REFUNDS:
        raise FileError(
            f"{empty:.0%} of the values are empty. Add --kind {earnings} if those impressions "
            "earned nothing, or --kind gaussian if they are scores that never came."
        )
    is_sparse = not negative and 1 - np.count_nonzero(given) / len(values) >= MOSTLY_ZERO
    return earnings if earnings == "binary" or is_sparse else "gaussian"


def _candidate_sets(cells: Cells, arms: list[str]) -> Flags:
    """Adds to `arms` those that were candidates and never served."""
    places = defaultdict(count(len(arms)).__next__, {name: at for at, name in enumerate(arms)})
    column, members = cells.columns["candidates"], []
    for place, text in enumerate(cells.texts["candidates"][1:], 1):
        try:
            names = json.loads(text, parse_int=str, parse_float=str)
        except ValueError, RecursionError:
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


def _target(cells: Cells, arms: list[str]) -> Ints:
    def loosely(name: str) -> str:
        return name.casefold().removesuffix(".0")

    places = {loosely(name): at for at, name in enumerate(arms)}
    places |= {name: at for at, name in enumerate(arms)}
    named = [
        places.get(name, places.get(loosely(name), NO_ARM)) for name in cells.texts[TARGET][1:]
    ]
    target: Ints = np.array([NO_ARM, *named])[cells.columns[TARGET]]
    return target
