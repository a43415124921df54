"""From the rows of a report to its observations."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, islice
from operator import itemgetter
from typing import IO, Any
from unicodedata import normalize
from zlib import crc32

from ...files import OBSERVATION_COLUMNS, Chunk, Column, FileError, Moment, Table
from ...files.columns import context_columns
from ...files.header import headed
from ...files.mixed import Currencies
from ...files.numbers import DASHES
from ...files.rows import says_total
from ...files.table import CHUNK_ROWS, contexts_of
from ..experiments.state import Experiment
from . import cells, sums
from .observations import SentObservation
from .spool import RowBlock, Sorter
from .sums import MOST_PARTS, Row

ONE_VISITOR = (
    "For a row for each visitor, with 0 or 1, choose both columns=id:HEADING and "
    "columns=successes:HEADING."
)


def observation_columns(experiment: Experiment) -> list[Column]:
    """A report's other figures, such as the value of its conversions, are ignored."""
    wanted = ("id", "arm", "at", *experiment.kind.observed_fields)
    usual = [column for column in OBSERVATION_COLUMNS if column.name in wanted]
    return usual + context_columns(experiment.config.features)


class ObservationRows:
    """Sorts the rows on disk, so that those about the same traffic meet."""

    def __init__(
        self, table: Table, experiment: Experiment, at: Moment | None, replace: bool
    ) -> None:
        self._table, self._experiment, self._at, self._replace = table, experiment, at, replace
        self._counts = "impressions" in experiment.kind.observed_fields
        self._own_ids = "id" in table.chosen and "id" in table.found
        self._each_one = self._counts and "impressions" not in table.found
        self._require_columns()
        self._possible_totals: list[Row] = []
        self._impressions: dict[tuple[str | None, int | None], int] = {}
        self._fractions: dict[str, float] = {}
        self.added = 0  # rows that went into an earlier row's sum

    def _require_columns(self) -> None:
        table = self._table
        table.require("arm")
        if self._experiment.metrics and table.unread.keys() & headed(table.header, ["metric"]):
            raise FileError(
                "Observations report the reward only, so every row would count for it. Delete "
                "the metrics' rows, and the column 'metric'."
            )
        table.require(self._experiment.kind.observed_fields[-1])
        if self._each_one and not (self._own_ids and "successes" in table.chosen):
            cells.require(table, ONE_VISITOR, "impressions")
        if not self._at:
            reason = "Or date the whole file with the option at, so that a repeat counts once."
            cells.require(table, reason, "at", "id")

    def blocks(self, scratch: IO[bytes]) -> Iterator[RowBlock]:
        """Some are empty, so that the caller gets its turn."""
        sorter, currencies = Sorter(scratch), Currencies(self._table)
        for chunk in self._table:
            currencies.check(chunk, map(bool, chunk["value"]))
            sorter.add(self._keyed(row) for row in self._rows(chunk) if not self._set_aside(row))
            yield RowBlock([], [])
        sent, read = [], 0
        for _, group in groupby(sorter, itemgetter(0)):
            rows = [Row._make(row[1:]) for row in islice(group, MOST_PARTS + 1)]
            if len(rows) > MOST_PARTS:
                raise sums.too_many(rows[0])
            sent += self._observations(rows)
            if (read := read + len(rows)) >= CHUNK_ROWS:
                yield _block(sent)
                sent, read = [], 0
        yield _block([*sent, *self._not_totals()])

    def _rows(self, chunk: Chunk) -> Iterator[Row]:
        table = self._table
        ids, arms = cells.ids(table, chunk), self._respelled(cells.texts(table, chunk, "arm"))
        impressions, successes, values = (
            cells.amounts(table, chunk, name) for name in ("impressions", "successes", "value")
        )
        if self._counts:
            successes = [count or 0 for count in successes]
        if self._each_one:
            if not set(successes) <= {0, 1}:
                cells.require(table, ONE_VISITOR, "impressions")
            impressions = [1] * len(chunk)
        contexts = contexts_of(table, chunk)
        texts: list[tuple[str, ...]] = [()] * len(chunk)
        if not self._own_ids:
            pairs = zip(contexts, table.unread_texts(chunk), strict=True)
            texts = [
                _texts_of(context) + unread if context else unread for context, unread in pairs
            ]
        at, days = cells.times(table, chunk, self._at)
        columns = chunk.lines, ids, arms, impressions, successes, values, at, days, contexts, texts
        return map(Row, *columns, strict=True)

    def _respelled(self, arms: list[Any]) -> list[Any]:
        """A name in another letter case is that arm's, unless two arms are spelled so."""
        own = {}
        for name in set(filter(None, arms)) - self._experiment.positions.keys():
            if len(alike := self._spellings.get(_caseless(name), [])) == 1:
                own[name] = alike[0]
        return [own.get(arm, arm) for arm in arms] if own else arms

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in self._experiment.positions:
            spellings[_caseless(name)].append(name)
        return spellings

    def _set_aside(self, row: Row) -> bool:
        """Totals are skipped. A row that lacks its arm or its time is one if the sums say so."""
        arm = row.arm or ""
        is_known = arm in self._experiment.positions
        has_arm = is_known or arm not in DASHES
        has_time = row.at is not None and "at" in self._table.found
        if (not is_known and says_total(arm)) or not (has_arm or has_time or row.id):
            self._table.skipped.add(row.line)
        elif has_arm and (row.id or row.at is not None):
            return False
        elif len(self._possible_totals) < MOST_PARTS:
            self._possible_totals.append(row if has_arm else row._replace(arm=None))
            self._impressions |= {(None, None): 0, (arm if has_arm else None, row.at): 0}
        else:
            raise self._table.empty_cell("at" if has_arm else "arm", row.line)
        return True

    def _not_totals(self) -> Iterator[tuple[int, SentObservation]]:
        for row in self._possible_totals:
            totals = self._impressions[row.arm, row.at], self._impressions[None, None]
            if row.impressions is not None and row.impressions in totals:
                self._table.skipped.add(row.line)
            elif row.arm is None:
                raise self._table.empty_cell("arm", row.line)
            else:
                yield self._sent(row)

    def _keyed(self, row: Row) -> tuple[Any, ...]:
        if self._own_ids and row.id:  # nothing is added to it, and it keeps its place
            return f"{row.line:09}", *row
        return f"#{row.id}" if row.id else f"@{row.at} {row.arm}", *row

    def _observations(self, rows: list[Row]) -> list[tuple[int, SentObservation]]:
        """Of the rows for one arm and time, or with one id."""
        if len(rows) == 1:
            return self._rounded([rows], dated=bool(rows[0].day) and not self._own_ids)
        if rows[0].id and "at" in self._table.misfits and not self._at:
            cells.require(self._table, "An id comes more than once, so rows need their date.", "at")
        by_time = defaultdict(list)
        for row in rows:
            by_time[row.at, row.arm].append(row)
        # An id that comes at several times is no row's own.
        dated = any(row.day or row.at != rows[0].at for row in rows)
        return [
            each for same in by_time.values() for each in self._rounded(self._parts(same), dated)
        ]

    def _parts(self, rows: list[Row]) -> list[list[Row]]:
        """For each context, the observation and then its repeats."""
        counted = [row for row in rows if row.impressions is not None]
        skipped = sums.subtotals(counted) if counted else set()
        contexts: dict[object, list[Row]] = defaultdict(list)
        for row in rows:
            if row.line in skipped:
                self._table.skipped.add(row.line)
            elif row.impressions is None and self._counts:
                contexts[row.line].append(row)  # to be rejected by itself
            else:
                contexts[row.texts[: len(row.context or ())]].append(row)
        return [self._added_up(part) for part in contexts.values()]

    def _added_up(self, rows: list[Row]) -> list[Row]:
        other = next((row for row in rows if row.texts != rows[0].texts), None)
        if other is None:
            return rows
        if not self._counts:
            raise FileError(
                f"this is another visit than line {rows[0].line}, with the same arm and time. "
                "Choose the column that tells visits apart with columns=id:HEADING.",
                other.line,
            )
        summed = list(sums.added_up(rows))
        self.added += len(rows) - len(summed)
        return summed

    def _rounded(self, parts: list[list[Row]], dated: bool) -> list[tuple[int, SentObservation]]:
        sent, divided = [], len(parts) > 1
        for part in parts:
            first = part[0]
            for key in (None, None), (first.arm, None), (None, first.at):
                if key in self._impressions:
                    self._impressions[key] += first.impressions or 0
            carried = self._carried(first) if first.successes and first.successes % 1 else 0
            sent += [self._sent(row, carried, dated or divided, divided) for row in part]
        return sent

    def _carried(self, row: Row) -> float:
        """What an arm's earlier fractions left over, so that its total is off by less than 1.

        It starts at a hash, so that the roundings of many small files cancel too.
        """
        arm = row.arm or ""
        carried = self._fractions.get(
            arm, crc32(f"{arm} {row.day or row.at} {row.id}".encode()) / 2**32
        )
        self._fractions[arm] = (carried + row.successes) % 1
        return carried

    def _sent(
        self, row: Row, carried: float = 0, dated: bool = False, divided: bool = False
    ) -> tuple[int, SentObservation]:
        line, id, arm, impressions, exact, value, at, day, context, _ = row
        unrounded = exact if exact and exact % 1 else None
        successes = exact and int(exact + carried)
        given = id, arm or "", impressions, successes, value, at, day, self._replace, context
        return line, SentObservation(*given, True, dated and at is not None, divided, unrounded)


def _caseless(name: str) -> str:
    return normalize("NFKC", name).casefold()


def _texts_of(context: dict[str, Any]) -> tuple[str, ...]:
    return tuple("" if value is None else str(value).casefold() for value in context.values())


def _block(sent: list[tuple[int, SentObservation]]) -> RowBlock:
    columns = zip(*(row for _, row in sent), strict=True)
    return RowBlock([line for line, _ in sent], list(map(list, columns)))
