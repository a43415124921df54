"""What goes wrong with a file."""

from collections.abc import Sequence

from ..quoting import quoted


class FileError(ValueError):
    """A file that cannot be read with certainty. The message gives the line, cause and cure.

    `too_large` tells a file past its limit of rows from a malformed one.
    """

    def __init__(self, problem: str, line: int | None = None, *, too_large: bool = False) -> None:
        super().__init__(problem if line is None else f"Line {line}: {problem}")
        self.line = line
        self.too_large = too_large


class BadCell(Exception):
    """Raised where a cell is read; the table adds its line and column, and makes a FileError."""

    def __init__(self, cell: str, problem: str) -> None:
        self.cell = cell
        self.problem = problem


class MissingColumn(FileError):
    pass


def listed(texts: Sequence[str]) -> str:
    return ", ".join(map(quoted, texts[:12])) + (", ..." if len(texts) > 12 else "")
