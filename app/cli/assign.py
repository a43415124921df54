"""`highdraw assign`."""

import codecs
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from .common.calling import (
    address,
    encoding_option,
    file_argument,
    output_option,
    progress_bar,
    server,
    sheet_option,
    url_option,
    whole_output,
)
lazy from ..files import Options, open_table
lazy from ..files.columns import context_columns
lazy from ..lab.mailing import ADDED, RECIPIENTS, Mailing


def _web_address(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not text.lower().startswith(("http://", "https://")):
        raise click.BadParameter("give a full address, such as https://go.example.com.")
    return text and text.rstrip("/")


@click.command()
@click.argument("name")
@file_argument
@output_option
@click.option("--columns", help="Which heading names the recipient, as in visitor:Customer.")
@encoding_option
@sheet_option
@click.option("--skip", default=0, type=click.IntRange(0), metavar="N", help="Leave out N rows.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Then take only N: one wave.")
@click.option(
    "--link-base",
    metavar="URL",
    callback=_web_address,
    help="Where recipients reach the server.  [default: --url]",
)
@url_option
def assign(
    name: str,
    file: Path,
    output: Path | None,
    columns: str | None,
    encoding: str | None,
    sheet: str | None,
    skip: int,
    limit: int | None,
    link_base: str | None,
    url: str | None,
) -> None:
    """Add an arm, a decision and a click link to each row of a list of recipients.

    FILE is CSV or .xlsx, with a column headed visitor or e-mail. The experiment must be sticky, so
    that a rerun gives everyone the same arm. The exit status is 1 if any row was not recorded.
    """
    if output and output.exists() and output.samefile(file):
        raise click.UsageError("--output would overwrite the list. Choose another name.")
    with ExitStack() as stack:
        client = stack.enter_context(server(url))
        experiment = client.call("GET", address(name, "/mailing"))
        wanted = RECIPIENTS + context_columns(experiment["features"])
        options = Options(columns, encoding=encoding, sheet=sheet)
        table = stack.enter_context(open_table(file, wanted, options))
        mailing = Mailing(client, experiment, table, link_base or client.url, skip, limit)
        with whole_output(output) as out, progress_bar() as progress:
            encode = codecs.getincrementalencoder(mailing.encoding())().encode
            out.write(encode(table.extended_header(ADDED)))
            task = progress.add_task("Assigning", total=mailing.size)
            for count, text in mailing.assign():
                out.write(encode(text))
                progress.advance(task, count)
    click.echo("\n".join(mailing.summary()), err=True)
    if mailing.unrecorded:
        sys.exit(1)
