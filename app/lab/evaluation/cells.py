"""A log's file as columns, whatever its headings."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ...bandit.arrays import Flags
from ...files import Column, FileError, Options, Table
from ...files.columns import CONTEXT
from ...files.errors import listed
from ...files.header import fold
from ...files.rows import cells_at
from ...quoting import quoted
from .features import Feature

COLUMNS = (
    Column("arm", required=True, synonyms=("variant", "action")),
    Column("value", "number", synonyms=("reward",)),
    Column("probability", "number", synonyms=("propensity", "propensity score")),
    Column("seen", "flag"),
    Column("visitor", synonyms=("visitor hash", "visitor id", "user id")),
    Column("candidates"),
)
# What only an export says. A metric has its own of all but the first three, named after a dot.
OPEN, LOST, DECIDED = "window_open", "left_out", "decided_at"
REWARDED, CAP, COUNT, KIND = "rewarded_at", "reward_cap", "reward_count", "reward_kind"
EXPORTED = (
    *(Column(OPEN, "flag"), Column(LOST, "flag"), Column(DECIDED, "time")),
    *(Column(REWARDED, "time"), Column(CAP, "number"), Column(COUNT, "count"), Column(KIND)),
)
TARGET, DAY = "target", "day"
TIMES = ("decidedat", "date", "day", "timestamp", "time", "at")
DATE_LENGTH = 10  # however it is spelled, so much of a time tells one day from another
NUMBERS, TEXTS = ("value", "probability", "seen"), ("arm", "visitor", "candidates", TARGET, DAY)


@dataclass(frozen=True)
class Request:
    """What the user says about the file."""

    options: Options = field(default_factory=Options)
    features: Mapping[str, str] | None = None  # each heading's type, which may be empty
    target: str | None = None
    randomised: bool = False
    kind: str | None = None
    finished: bool = False


class Cells:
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
            for name in (*NUMBERS, OPEN, LOST, CAP, COUNT):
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
    own = (CAP, COUNT, KIND) if metric or value == "value" else ()
    headings = {name: name + metric for name in own}
    if OPEN in table.headings:
        headings |= {OPEN: OPEN, LOST: LOST, DECIDED: DECIDED, REWARDED: REWARDED + metric}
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


def _stated_kind(table: Table) -> str | None:
    if KIND not in table.found:
        return None
    cells = cells_at(list(table.header.below), table.headings.index(table.found[KIND]))
    return next((cell for cell in cells if cell in ("binary", "revenue", "gaussian")), None)
