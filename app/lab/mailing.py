"""Giving each row of a list of recipients its arm."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..client import Client, ClientError
from ..files import Chunk, Column, FileError, Table
from ..files.errors import listed
from ..files.header import fold
from ..files.records import ASSUMED, SAVE_AGAIN
from ..files.table import contexts_of

RECIPIENTS = [
    Column("visitor", "id", synonyms=("email", "email address", "mail", "recipient"), stored=True),
]
ADDED = ("arm", "decision", "link")
BATCH = 900  # whose answer stays under 64 MiB even with the largest payloads
THIS_MACHINE = re.compile(r"\w+://(localhost|127\.[\d.]+|\[::1\])([:/]|$)")
NO_VISITOR = {"error": {"detail": "the recipient's cell is empty."}}


class Mailing:
    """The list is read through once at the start, so that a fault in it records nothing."""

    def __init__(
        self,
        client: Client,
        experiment: dict[str, Any],
        table: Table,
        link_base: str,
        skip: int,
        limit: int | None,
    ) -> None:
        self._client, self._experiment, self._table = client, experiment, table
        self._link_base = link_base
        if not experiment["sticky"]:
            raise ClientError(
                f"{experiment['name']} is not sticky, so a rerun would count everyone again. "
                'Create an experiment with "sticky": true.'
            )
        if taken := [heading for heading in table.headings if fold(heading) in ADDED]:
            raise FileError(
                f"The list already has {listed(taken)}, which would then be there twice. Use the "
                "original list, or rename what is yours."
            )
        rows = sum(map(len, table))
        self._wave = range(rows)[skip : limit and skip + limit]
        self.size, self._left = len(self._wave), rows - self._wave.stop
        if not self.size:
            raise FileError(f"The list has {rows:,} rows, so there are none to assign.")
        if table.encoding_is_assumed and self.encoding() != table.encoding:
            raise FileError(
                "The list must be turned into UTF-8 to hold the arms' names, which could garble "
                f"its own letters. {SAVE_AGAIN}"
            )
        self.unrecorded: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}
        self._without_url: set[str] = set()

    def encoding(self) -> str:
        """The list's own. Where that will not do, UTF-8 marked so that a spreadsheet knows it."""
        try:
            (self._experiment["letters"] + self._link_base).encode(self._table.encoding)
        except UnicodeEncodeError:
            return "utf-8-sig"
        return "utf-8-sig" if self._table.from_sheet else self._table.encoding

    def assign(self) -> Iterator[tuple[int, str]]:
        """A batch at a time: how many rows it has, and their text."""
        for batch in self._batches():
            visitors = batch["visitor"]
            name = self._experiment["name"]
            requests = [
                {"experiment": name, "visitor": visitor} | ({"context": context} if context else {})
                for visitor, context in zip(visitors, contexts_of(self._table, batch), strict=True)
                if visitor
            ]
            answer = self._client.call("POST", "/select/batch", json={"requests": requests})
            results = iter(answer["results"])
            added = [
                self._cells(line, next(results) if visitor else NO_VISITOR)
                for line, visitor in zip(batch.lines, visitors, strict=True)
            ]
            yield len(batch), self._table.extended_rows(batch, added)

    def _batches(self) -> Iterator[Chunk]:
        passed = 0
        for chunk in self._table:
            first, last = (
                max(self._wave.start - passed, 0),
                min(self._wave.stop - passed, len(chunk)),
            )
            for start in range(first, last, BATCH):
                part = slice(start, min(start + BATCH, last))
                values = {name: cells[part] for name, cells in chunk.values.items()}
                yield Chunk(chunk.lines[part], values, chunk.records[part])
            passed += len(chunk)
            if passed >= self._wave.stop:
                return

    def _cells(self, line: int, choice: dict[str, Any]) -> tuple[str | None, ...]:
        if "error" in choice:
            self._note_unrecorded(line, choice["error"]["detail"])
            return None, None, None
        arm, decision = choice["arm"], choice["decision"]
        if decision is None:
            self._note_unrecorded(line, f"served but not counted ({choice['unrecorded']}).")
            return arm, None, choice["url"]
        if choice["url"] is None:
            self._without_url.add(arm)
        return arm, decision, f"{self._link_base}/click/{decision}"

    def _note_unrecorded(self, line: int, reason: str) -> None:
        self.unrecorded[reason] += 1
        self._first_lines.setdefault(reason, line)

    def summary(self) -> Iterator[str]:
        missed = self.unrecorded.total()
        yield f"{self.size - missed:,} assigned, {missed:,} not recorded."
        for reason, count in self.unrecorded.items():
            others = f" and {count - 1:,} more" if count > 1 else ""
            yield f"Line {self._first_lines[reason]}{others}: {reason}"
        if self._table.encoding_is_assumed and not self._experiment["letters"].isascii():
            yield ASSUMED
        if self._left:
            yield f"{self._left:,} are left. The next wave starts at --skip {self._wave.stop}."
        if self._without_url:
            names = listed(sorted(self._without_url))
            yield f"The links of {names} lead nowhere until those arms have a url."
        elif missed < self.size and THIS_MACHINE.match(self._link_base):
            yield "The links work only on this machine. For real mail, set --link-base."
