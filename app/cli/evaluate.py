"""`highdraw evaluate`."""

import json
from functools import partial
from pathlib import Path

import click

from .common.calling import encoding_option, file_argument, progress_bar, sheet_option
from .common.options import plot_option
lazy from ..files import FileError, Options
lazy from ..lab.evaluation import ways
lazy from ..lab.evaluation.cells import Request
lazy from ..lab.evaluation.plot import plot
lazy from ..lab.evaluation.reading import read_log
lazy from ..lab.evaluation.show import show
lazy from ..lab.evaluation.summary import Summary


def _features(
    context: click.Context, option: click.Parameter, text: str | None
) -> dict[str, str] | None:
    if text is None:
        return None
    types: dict[str, str] = {}
    for item in filter(None, map(str.strip, text.split(","))):
        name, _, declared = item.rpartition(":")
        is_typed = name and declared in ("category", "number")
        types |= {name: declared} if is_typed else {item: ""}
    return types


@click.command()
@file_argument
@click.option("--columns", help="Which heading holds which field, as in arm:Variant,value:Bought.")
@click.option(
    "--randomised",
    "--randomized",
    is_flag=True,
    help="The arms had fixed shares, as in an A/B test.",
)
@click.option(
    "--features",
    callback=_features,
    metavar="A,B",
    help="The columns that describe a visitor, as in device,age,zip:category.  "
    "[default: those headed context.NAME]",
)
@click.option("--target", metavar="COLUMN", help="Holds the arm that your own policy would choose.")
@click.option(
    "--kind",
    type=click.Choice(["binary", "revenue", "gaussian"]),
    help="Of reward. An empty value is 0, unless gaussian.  [default: by the values]",
)
@click.option(
    "--finished", is_flag=True, help="No more rewards will come, though windows are still open."
)
@click.option("--decimal", metavar="MARK", help="The decimal mark: point or comma.")
@encoding_option
@sheet_option
@plot_option("Draw the intervals.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def evaluate(
    file: Path,
    randomised: bool,
    features: dict[str, str] | None,
    target: str | None,
    kind: str | None,
    finished: bool,
    picture: Path | None,
    as_json: bool,
    **options: str | None,
) -> None:
    """Say from a log what other ways of choosing would have earned.

    FILE is Highdraw's export, or any CSV or .xlsx table with a row for each impression: its arm,
    its value, and the probability that this arm had. No server is needed.
    """
    try:
        request = Request(Options(**options), features, target, randomised, kind, finished)  # type: ignore[arg-type]
        with progress_bar() as progress:
            task = progress.add_task("Reading", total=1)
            log = read_log(file, request, lambda share: progress.update(task, completed=share))
            task = progress.add_task("Estimating", total=1)
            summary = Summary(ways.evaluate(log, partial(progress.advance, task)))
    except FileError as error:
        raise click.ClickException(str(error)) from None
    try:
        if picture:  # First, because a reader such as `head` ends the command when it has enough.
            plot(picture, summary)
    except OSError as error:
        raise click.FileError(str(picture), error.strerror) from None
    finally:
        if as_json:
            click.echo(json.dumps(summary.as_json(), indent=2))
        else:
            show(summary)
