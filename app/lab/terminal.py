"""Sentences and tables for a terminal, in which users' text stays text."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def printable(name: str) -> str:
    """An arm's name on one line, with nothing that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in name)


class Terminal:
    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        if not self._console.is_terminal:
            self._console.width = 1000  # a pipe has no edge to wrap at

    def say(self, *lines: str, style: str | None = None) -> None:
        for line in lines:
            self._console.print(self._legible(line), style=style, soft_wrap=True)

    def table(
        self,
        title: str,
        headings: Sequence[str],
        rows: Iterable[Sequence[str]],
        tight: bool = False,
    ) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=tight)
        for position, heading in enumerate(map(self._legible, headings)):
            table.add_column(heading, justify="right" if position else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(self._legible, row))
        self.say("", *[title] * bool(title), style="bold")
        self._console.print(table)

    def _legible(self, text: str) -> str:
        encoding = self._console.encoding
        return printable(text).encode(encoding, "replace").decode(encoding)
