"""What a person needs besides the receipt, to hold an upload against its file."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...files import Column, FileError
from ...files.header import Header, position_of


@dataclass
class Sum:
    count: int = 0  # the impressions of observations, or the number of rewards
    value: float = 0


class Preview:
    """Filled in as the upload goes, so the headings are known even if it is refused."""

    def __init__(self) -> None:
        self.headings: list[str] = []
        self.chosen: Mapping[str, str] = {}
        self.guessed: dict[str, str | None] = {}  # each column's heading, unless one is chosen
        self.sums: dict[tuple[str, str], Sum] = defaultdict(Sum)  # by experiment and arm

    def see_header(
        self, header: Header, columns: Sequence[Column], chosen: Mapping[str, str]
    ) -> None:
        names = header.names()
        self.headings, self.chosen = list(dict.fromkeys(filter(None, names))), chosen
        for column in columns:
            others = {name: it for name, it in chosen.items() if name != column.name.lower()}
            self.guessed[column.name] = None
            with suppress(FileError):  # two headings compete
                at = position_of(header, column, others)
                self.guessed[column.name] = None if at is None else names[at]

    def see_counted(self, rows: Iterable[Any]) -> None:
        """`rows` are rewards or observations."""
        for row in rows:
            total = self.sums[row.experiment.name, row.experiment.arms[row.arm].name]
            total.count += getattr(row, "impressions", 1)
            total.value += row.value
