"""Columns that are not read, and yet show that the rows must not be counted together."""

import re
from collections.abc import Iterable

from ..quoting import quoted
from .errors import FileError, listed
from .header import ROW_LABELS, fold, headed
from .numbers import DASHES, is_figure, is_flag, is_zero
from .rows import cells_at
from .table import NAMING, Chunk, Table

# An export's features are no part of its amounts.
CURRENCY = re.compile(r"(?!context\.)(.*)(?:currency|währung|devise|moneda)(?:code)?")
EVENTS = ("event", "event type", "event name", "action", "activity", "activity type")
# These headings have other uses too, so they count only with a mailing's words under them.
PERHAPS_EVENTS = ("type", "status")
MOST_EVENTS = 100
MAIL_EVENT = re.compile(r"bounce|unsub|deliver|open|sent|spam")
YES, NO = {"y", "t", "x", "ja", "oui"}, {"n", "f", "nein", "non"}
BLANKS = DASHES | {"n/a", "na", "nan", "null", "none"}


class Currencies:
    """Refuses a file whose amounts are in several currencies."""

    def __init__(self, table: Table) -> None:
        value = fold(table.found.get("value", ""))
        prefixes = {
            at: found[1]
            for at, heading in table.unread.items()
            if (found := CURRENCY.fullmatch(fold(heading)))
        }
        # 'Converted Amount' is in 'Converted Currency', and 'Amount' in 'Currency'.
        own = [at for at, prefix in prefixes.items() if prefix in value]
        self._at = max(own, key=lambda at: len(prefixes[at]), default=min(prefixes, default=None))
        self._table, self._first = table, dict[object, str]()

    def check(self, chunk: Chunk, summed_in: Iterable[object]) -> None:
        """`summed_in` has what each row's amount is added to, or None if it has no amount."""
        if self._at is None:
            return
        rows = zip(chunk.lines, cells_at(chunk.records, self._at), summed_in, strict=True)
        for line, cell, total in rows:
            if (
                cell
                and total
                and (first := self._first.setdefault(total, cell)).upper() != cell.upper()
            ):
                heading = self._table.headings[self._at]
                raise FileError(
                    f"the column {quoted(heading)} has {quoted(cell)} after {quoted(first)}. "
                    "Convert the amounts to one currency and delete that column, or choose the "
                    f"rows with where={heading}:{first}.",
                    line,
                )


class Events:
    """Refuses a file of clicks that also lists opens, bounces and the like."""

    def __init__(self, table: Table, chosen_by: Iterable[str]) -> None:
        found = headed(table.header, EVENTS + PERHAPS_EVENTS, but=chosen_by)
        self._seen: dict[int, set[str]] = {at: set() for at in found if at in table.unread}
        self._table, self._sure = table, headed(table.header, EVENTS)

    def check(self, chunk: Chunk) -> None:
        for at, seen in self._seen.items():
            new = set(map(str.lower, cells_at(chunk.records, at))) - {""}
            events = sorted(seen | new)
            if len(events) > 1 and (at in self._sure or any(map(MAIL_EVENT.match, events))):
                heading = self._table.headings[at]
                wanted = next((event for event in events if "click" in event), events[0])
                raise FileError(
                    f"The column {quoted(heading)} has {listed(events)}, and every row would "
                    f"count as a success. Choose the rows with where={heading}:{wanted}."
                )
            self._seen[at] = set(events[:MOST_EVENTS])


class Outcomes:
    """Refuses a file of successes if another column may say that some rows earned nothing."""

    def __init__(self, table: Table, explained: Iterable[str]) -> None:
        others = headed(table.header, [*explained, *ROW_LABELS])
        self._table, self._filled = table, set[int]()
        self._first_blanks: dict[int, int] = {}
        self._suspects = [
            at for at, name in table.unread.items() if at not in others and not NAMING.search(name)
        ]

    def check(self, chunk: Chunk) -> None:
        for at in list(self._suspects):
            cells = list(map(str.lower, cells_at(chunk.records, at)))
            given = set(cells) - BLANKS
            if not all(is_figure(cell) or is_flag(cell) for cell in given - YES - NO):
                self._suspects.remove(at)
                continue
            for line, cell in zip(chunk.lines, cells, strict=True):
                if cell in BLANKS:
                    self._first_blanks.setdefault(at, line)
                elif cell in NO or is_zero(cell):
                    raise self._refusal(at, f"says {quoted(cell)}", line)
            if given:
                self._filled.add(at)
            if at in self._filled and at in self._first_blanks:
                raise self._refusal(at, "is empty", self._first_blanks[at])

    def _refusal(self, at: int, what: str, line: int) -> FileError:
        return FileError(
            f"the column {quoted(self._table.headings[at])} {what}, but it is not read, so this "
            "row would count as a success. If that column is the outcome, delete such rows, or "
            "choose it with columns=value:HEADING. If every row is a success, send "
            "columns=value:-.",
            line,
        )
