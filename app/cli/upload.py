"""`highdraw upload`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import click

from .common.calling import (
    address,
    encoding_option,
    file_argument,
    progress_bar,
    server,
    sheet_option,
    url_option,
)
lazy from ..files import Options, open_as_csv

BLOCK = 1 << 18
PROBLEMS_SHOWN = 10


@click.command()
@file_argument
@click.option("--experiment", metavar="NAME", help="For rows that name none.")
@click.option("--metric", metavar="NAME", help="The rows report this metric, not the reward.")
@click.option("--observations", is_flag=True, help="The rows are traffic served elsewhere.")
@click.option("--columns", help="Which heading holds which field, as in visitor:E-mail,id:Order.")
@click.option("--where", help="Which rows to read, as in event:click.")
@click.option("--at", metavar="DATE", help="The date or time of a file that has none.")
@click.option("--timezone", help="Of times that have no offset, as in Europe/Berlin.")
@click.option("--day-first/--month-first", default=None, help="How to read 03/04/2026.")
@click.option("--decimal", metavar="MARK", help="The decimal mark: point or comma.")
@encoding_option
@sheet_option
@click.option("--replace", is_flag=True, help="Every row is a correction, and gives the new total.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the receipt as JSON.")
@url_option
def upload(
    file: Path,
    observations: bool,
    sheet: str | None,
    as_json: bool,
    url: str | None,
    **options: Any,
) -> None:
    """Send a file of rewards or observations.

    FILE is CSV, .xlsx or .json. Sending it again is always safe. The exit status is 1 if any row
    is rejected.
    """
    if observations and not options["experiment"]:
        raise click.UsageError("--observations needs --experiment NAME.")
    path = address(options["experiment"], "/observations") if observations else "/reward/batch"
    is_json = ".json" in map(str.lower, file.suffixes[-2:])
    decimal, encoding = options["decimal"], options["encoding"]
    with (
        server(url) as client,
        open_as_csv(file, Options(decimal=decimal, encoding=encoding, sheet=sheet)) as source,
        progress_bar() as progress,
    ):
        size = source.seek(0, 2)
        task = progress.add_task("Sending", total=size)

        def blocks(source: IO[bytes]) -> Iterator[bytes]:
            source.seek(0)
            while block := source.read(BLOCK):
                yield block
                progress.advance(task, len(block))
            progress.remove_task(task)
            progress.add_task("Checking and counting", total=None)

        receipt = client.call(
            "POST",
            path,
            content=blocks(source),
            params={name: value for name, value in options.items() if value is not None},
            headers={
                "Content-Type": "application/json" if is_json else "text/csv",
                "Content-Length": str(size),
            },
        )
    lines = _in_words(receipt, "Row" if is_json else "Line", options["dry_run"])
    click.echo(json.dumps(receipt, indent=2) if as_json else "\n".join(lines))
    if receipt["rejected"]:
        sys.exit(1)


def _in_words(receipt: dict[str, Any], row: str, dry_run: bool) -> Iterator[str]:
    if dry_run:
        yield "A dry run: nothing has changed."
    if "note" in receipt:
        yield receipt["note"]
    counts = ", ".join(f"{receipt[key]:,} {key}" for key in ("counted", "duplicate", "rejected"))
    counts += f", {receipt['ignored']:,} ignored" if receipt.get("ignored") else ""
    codes = ", ".join(f"{count:,} {code}" for code, count in receipt["by_code"].items())
    yield f"{counts} ({codes})." if codes else f"{counts}."
    for problem in receipt["problems"][:PROBLEMS_SHOWN]:
        yield f"{row} {problem['row']}: {problem['detail']}"
    if receipt["rejected"] > PROBLEMS_SHOWN:
        yield f"And {receipt['rejected'] - PROBLEMS_SHOWN:,} more; --json lists the first 100."
