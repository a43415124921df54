"""The columns that a caller asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

CellType = Literal["text", "id", "number", "count", "credit", "flag", "time"]


@dataclass(frozen=True)
class Column:
    """A column to look for. An empty cell is read as None, and any other by `cell_type`:

    text    str
    id      str; 1001.0 is 1001, and one that a spreadsheet has rounded (1.23E+15) is refused
    number  a finite float, or a bool where the cell says TRUE or FALSE
    count   int, not negative; 2,000 and 2.000 are 2000
    credit  a count that may have a fraction, as attributed conversions do
    flag    bool, from TRUE, FALSE, yes, no, 1 or 0
    time    a `Moment`
    """

    name: str
    cell_type: CellType = "text"
    required: bool = False  # The header must have it, and every row must fill it.
    synonyms: tuple[str, ...] = ()  # Guesses, if `name` is absent. Finding two is an error.
    rarer: tuple[str, ...] = ()  # Guesses that give way to the others.
    stored: bool = False  # Its text is kept, and nothing known would show it to be garbled.


REWARD_COLUMNS = (
    Column("decision", "id"),
    Column("experiment"),
    Column("visitor", "id"),
    Column("id", "id", stored=True),
    Column("value", "number"),
    Column("at", "time"),
    Column("replace", "flag"),
    Column("metric"),
)

OBSERVATION_COLUMNS = (
    Column("id", "id", stored=True),
    Column("arm", synonyms=("ad", "ad name", "creative", "variant"), rarer=("ad title",)),
    Column("impressions", "count", synonyms=("impr", "impr.")),
    Column("successes", "credit", synonyms=("clicks", "conversions")),
    Column("value", "number"),
    Column("at", "time", synonyms=("date", "day", "time", "timestamp"), rarer=("time period",)),
)


CONTEXT = "context."


def context_columns(features: Mapping[str, str]) -> list[Column]:
    """A feature's column is headed by its name, with or without the prefix."""
    return [
        Column(CONTEXT + name, "number", synonyms=(name,))
        if type == "number"
        else Column(CONTEXT + name, synonyms=(name,), stored=True)
        for name, type in features.items()
    ]
