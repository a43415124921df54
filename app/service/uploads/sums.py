"""Adding up the rows into which a report has split one arm's traffic at one time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...files import FileError
from ...files.rows import says_total

MOST_PARTS = 100_000  # of one arm's traffic at one time, which are held in memory together
MOST_LEVELS = 32  # of subtotals


class Row(NamedTuple):
    line: int
    id: str | None
    arm: str | None
    impressions: Any
    successes: Any
    value: float | None
    at: int | None
    day: int
    context: dict[str, Any] | None
    texts: tuple[str, ...]  # its context's, and then those of the columns that are not read


def subtotals(rows: list[Row]) -> set[int]:
    """The lines of rows that say Total where others have a name, or that are blank or say All
    there and have the others' sum."""
    distinct = {row.texts: row for row in reversed(rows)}
    varying = [at for at, cells in enumerate(zip(*distinct, strict=True)) if len(set(cells)) > 1]
    levels = defaultdict(list)
    for texts, row in distinct.items():
        levels[tuple(at for at in varying if not _is_open(texts[at]))].append(row)
    if len(levels) > MOST_LEVELS:
        raise too_many(rows[0])
    details: list[Row] = []
    found = set()
    for named in sorted(levels, key=len, reverse=True):
        sums: Counter[tuple[str, ...]] = Counter()
        for row in details:
            sums[tuple(row.texts[at] for at in named)] += row.impressions
        for row in levels[named]:
            below = sums.get(tuple(row.texts[at] for at in named))
            labelled = says_total(*(row.texts[at] for at in varying))
            if below is not None and (
                row.impressions >= below if labelled else row.impressions == below
            ):
                found.add(row.texts)
            else:
                details.append(row)
    return {row.line for row in rows if row.texts in found}


def _is_open(text: str) -> bool:
    return text.strip("()").partition(" ")[0] in ("", "all") or says_total(text)


def added_up(rows: list[Row]) -> Iterator[Row]:
    """Their sum, and then again for each row whose texts an earlier one has.

    Such a row changes the sum by what it differs, so that it is a duplicate or a conflict.
    """
    firsts = {row.texts: row for row in reversed(rows)}
    impressions = sum(row.impressions for row in firsts.values())
    successes = sum(row.successes for row in firsts.values())
    for row in rows:
        first = firsts[row.texts]
        if row is rows[0] or row is not first:
            yield row._replace(
                impressions=impressions + row.impressions - first.impressions,
                successes=round(successes + row.successes - first.successes, 6),
            )


def too_many(row: Row) -> FileError:
    return FileError(
        "too many rows share this row's arm and time to be added up here. Export the report "
        "with fewer breakdowns, or choose the column of ids with columns=id:HEADING.",
        row.line,
    )
