"""`highdraw replay`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from .common.calling import encoding_option, progress_bar, sheet_option
from .common.options import items_of, plot_option
from .common.signals import signals_interrupt
lazy from ..bandit.policies import POLICIES
lazy from ..client import Client, ClientError, connect
lazy from ..files import FileError, Options
lazy from ..files.records import ASSUMED
lazy from ..lab.replay.play import Replay, Run
lazy from ..lab.replay.plot import plot
lazy from ..lab.replay.scores import score
lazy from ..lab.replay.show import show
lazy from ..lab.replay.table import ClickTable
lazy from ..lab.server import temporary_server


def _policies(context: click.Context, option: click.Parameter, text: str) -> list[str]:
    if text == "all":
        return list(POLICIES)
    choice = click.Choice(list(POLICIES))
    names = ("uniform" if name == "random" else name for name in items_of(text))
    return list(dict.fromkeys(choice.convert(name, option, context) for name in names))


def _seeds(context: click.Context, option: click.Parameter, text: str) -> list[int]:
    seed = click.IntRange(0, 2**32 - 1)
    return list(dict.fromkeys(seed(item, option, context) for item in items_of(text)))


@click.command()
@click.argument(
    "file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--url", help="Use this server instead of a temporary one. Needs its admin key.")
@click.option("--policies", default="all", callback=_policies, help="What to compare.")
@click.option("--seeds", default="111", callback=_seeds, help="Run once for each, as in 1,7,42.")
@click.option(
    "--batch", default=1, type=click.IntRange(1), metavar="N", help="Send rewards every N rounds."
)
@click.option(
    "--rounds", type=click.IntRange(1, 10**7), metavar="N", help="Play only the first N rounds."
)
@click.option(
    "--stream",
    default="sequential",
    type=click.Choice(["sequential", "per_request"]),
    help="One stored generator for a whole run, as in a textbook, or draws as in production.",
)
@encoding_option
@sheet_option
@plot_option("Draw the selections, the regret and the final beliefs.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def replay(
    file: Path | None,
    url: str | None,
    policies: list[str],
    seeds: list[int],
    batch: int,
    rounds: int | None,
    stream: str,
    encoding: str | None,
    sheet: str | None,
    picture: Path | None,
    as_json: bool,
) -> None:
    """Score the policies on a table of clicks, through the HTTP API.

    FILE is a CSV or .xlsx table with a column for each ad and a row for each user: 1 if that user
    would click that ad, or else 0. Without it, a table is simulated.
    """
    try:
        options = Options(encoding=encoding, sheet=sheet)
        table = ClickTable.read(file, options, rounds) if file else ClickTable.simulate(rounds)
        if table.may_be_garbled:
            click.echo(ASSUMED, err=True)
        with signals_interrupt(), _server(url) as connect:
            runs = _run(Replay(table, connect, policies, seeds, batch, stream), url)
    except (FileError, ClientError) as error:
        raise click.ClickException(str(error)) from None
    results = score(table, runs, seeds, batch)
    try:
        if picture:  # First, because a reader such as `head` ends the command when it has enough.
            plot(picture, table, runs, results)
    except OSError as error:
        raise click.FileError(str(picture), error.strerror) from None
    finally:
        if as_json:
            click.echo(json.dumps(results, indent=2))
        else:
            show(results)


@contextmanager
def _server(url: str | None) -> Iterator[Callable[[], Client]]:
    if url is not None:
        yield partial(connect, url)
    else:
        with temporary_server() as server:
            yield partial(Client, server.url, server.key)


def _run(replay: Replay, url: str | None) -> dict[str, list[Run]]:
    progress = progress_bar()
    task = progress.add_task("Replaying", total=replay.total_rounds)
    try:
        with progress:
            return replay.run(partial(progress.advance, task))
    finally:
        if url and replay.left_behind:
            names = ", ".join(replay.left_behind)
            click.echo(f"Could not delete these experiments; please do: {names}", err=True)
