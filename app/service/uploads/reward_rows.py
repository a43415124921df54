"""From the rows of a file to its rewards."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...bandit.model import Kind
from ...files import Options, Table
from ...files.mixed import Currencies, Events
from ..runtime.service import Service
from ..schemas.errors import Problem
from ..schemas.fields import plain_visitor
from . import cells
from .run import UploadOptions
from .spool import RowBlock


def reward_blocks(
    service: Service, table: Table, options: UploadOptions, reading: Options
) -> Iterator[RowBlock]:
    _require_columns(table, options)
    has_value = may_lack_value = "value" in table.found
    currencies, events = Currencies(table), Events(table, reading.filters())
    for chunk in table:
        tokens, names, metrics = (
            cells.texts(table, chunk, name) for name in ("decision", "experiment", "metric")
        )
        names = [name or options.experiment for name in names]
        metrics = [metric or options.metric for metric in metrics]
        ids, visitors = cells.ids(table, chunk), chunk["visitor"]
        values = cells.amounts(table, chunk, "value")
        measured = (_measured(service, *row) for row in zip(tokens, names, metrics, strict=True))
        if has_value:
            pairs = zip(measured, values, strict=True)
            currencies.check(
                chunk,
                (it[0] if it and value and not it[1].click_value else None for it, value in pairs),
            )
        else:
            may_lack_value = may_lack_value or _any_takes_clicks(table, measured)
            events.check(chunk)
        if "visitor" in table.found:
            # A list that `assign` wrote has both, and the decision is the more exact.
            visitors = [None if token else v for token, v in zip(tokens, visitors, strict=True)]
            visitors = cells.each(table, chunk, "visitor", plain_visitor, visitors)
        at, days = cells.times(table, chunk, reading.moment())
        replacing = [options.replace or bool(flag) for flag in chunk["replace"]]
        blank = [has_value and value is None for value in values]
        hashes = None if any(ids) else [hash(text.rstrip()) for _, _, text in chunk.records]
        columns = [tokens, names, visitors, values, ids, at, replacing, metrics, days, blank]
        yield RowBlock(chunk.lines, columns, hashes)


def _require_columns(table: Table, options: UploadOptions) -> None:
    table.require("decision", "visitor")
    if "decision" not in table.found and options.experiment is None:
        cells.require(table, "Or set the option experiment.", "experiment")
    if "decision" not in table.found and not options.at:
        cells.require(table, "Rows by visitor need their time, so that a repeat counts once.", "at")
    if options.replace and not options.at:
        cells.require(table, "Corrections need their time, so that the latest stands.", "at")


def _measured(
    service: Service, token: str | None, name: str | None, metric: str | None
) -> tuple[tuple[int, int], Kind] | None:
    """The experiment and the metric that a row reports, if they are known, and its kind."""
    with suppress(Problem):
        experiment = service.decision(token)[0] if token else service.catalog.named(name or "")
        number = experiment.metric_named(metric) if metric else 0
        return (experiment.id, number), experiment.measures[number].kind
    return None


def _any_takes_clicks(table: Table, measured: Iterator[Any]) -> bool:
    """Refuses a file with no values, if its first known experiments all need them."""
    kinds = set()
    for _, kind in filter(None, measured):
        if kind.click_value:
            return True
        kinds.add(kind.name)
    if kinds:
        cells.require(table, f"Each {min(kinds)} reward needs its amount.", "value")
    return False
