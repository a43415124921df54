"""`highdraw export`."""

from pathlib import Path

import click

from .common.calling import address, output_option, progress_bar, server, url_option, whole_output


@click.command()
@click.argument("name")
@output_option
@url_option
def export(name: str, output: Path | None, url: str | None) -> None:
    """Write an experiment's decisions as CSV, oldest first."""
    with server(url) as client, whole_output(output) as out, progress_bar() as progress:
        # Only an estimate: observations count as impressions too, and unseen decisions do not.
        expected = client.call("GET", address(name))["impressions"]
        task = progress.add_task("Exporting", total=expected or None)
        with client.stream("GET", address(name, "/decisions")) as response:
            for part in response.iter_bytes():
                out.write(part)
                progress.advance(task, part.count(b"\n"))
