"""From the rows of a file to its rewards."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from ...bandit.model import Kind
from ...files import Chunk, FileError, Options, Table
from ...files.columns import CONTEXT
from ...files.header import headed
from ...files.mixed import Currencies, Events, Outcomes
from ...files.numbers import is_number
from ...files.rows import cells_at
from ...quoting import quoted
from ..experiments.state import Experiment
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
    outcomes = None
    for chunk in table:
        tokens = cells.texts(table, chunk, "decision")
        names = cells.texts(table, chunk, "experiment", options.experiment)
        metrics = cells.texts(table, chunk, "metric", options.metric)
        ids, visitors = cells.ids(table, chunk), chunk["visitor"]
        values = cells.amounts(table, chunk, "value")
        measured = (_measured(service, *row) for row in zip(tokens, names, metrics, strict=True))
        if has_value:
            pairs = zip(measured, values, strict=True)
            currencies.check(
                chunk,
                (it[0] if it and value and not it[1].click_value else None for it, value in pairs),
            )
        elif table.unread or not may_lack_value:
            known = dict(filter(None, measured))
            for experiment in {experiment for experiment, _ in known}:
                _refuse_a_metrics_column(table, chunk, experiment)
            may_lack_value = may_lack_value or _any_takes_clicks(table, known.values())
            events.check(chunk)
            if known and "value" not in table.chosen:
                features = (name for it, _ in known for name in _feature_headings(it))
                outcomes = outcomes or Outcomes(table, [*reading.filters(), *features])
                outcomes.check(chunk)
        if "visitor" in table.found:
            # A list that `assign` wrote has both, and the decision is the more exact.
            visitors = [None if token else v for token, v in zip(tokens, visitors, strict=True)]
            visitors = cells.each(table, chunk, "visitor", plain_visitor, visitors)
        at, days = cells.times(table, chunk, reading.moment())
        replacing = [True] * len(chunk) if options.replace else list(map(bool, chunk["replace"]))
        blank = [has_value and value is None for value in values]
        columns = [tokens, names, visitors, values, ids, at, replacing, metrics, days, blank]
        yield RowBlock(chunk.lines, columns, (text for _, _, text in chunk.records))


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
) -> tuple[tuple[Experiment, int], Kind] | None:
    """The experiment and the metric that a row reports, if they are known, and its kind."""
    with suppress(Problem):
        experiment = service.decision(token)[0] if token else service.catalog.named(name or "")
        number = experiment.metric_named(metric) if metric else 0
        return (experiment, number), experiment.measures[number].kind
    return None


def _feature_headings(experiment: Experiment) -> list[str]:
    return [prefix + name for name in experiment.config.features for prefix in ("", CONTEXT)]


def _refuse_a_metrics_column(table: Table, chunk: Chunk, experiment: Experiment) -> None:
    """In a file with no values, whose every row would count as a click, even those with a 0."""
    for name in () if "value" in table.chosen else experiment.config.metrics:
        for at in table.unread.keys() & headed(table.header, [name, f"metric.{name}"]):
            if any(map(is_number, cells_at(chunk.records, at))):
                heading = table.headings[at]
                raise FileError(
                    f"The column {quoted(heading)} is named like a metric, but would not be read. "
                    f"Send metric={name} and columns=value:{heading}. If every row is a success, "
                    "send columns=value:-."
                )


def _any_takes_clicks(table: Table, kinds: Collection[Kind]) -> bool:
    """Refuses a file with no values, if its first known experiments all need them."""
    if any(kind.click_value for kind in kinds):
        return True
    if kinds:
        name = min(kind.name for kind in kinds)
        cells.require(table, f"Each {name} reward needs its amount.", "value")
    return False
