"""`highdraw export`."""

from pathlib import Path

import click

from .common.calling import address, output_option, progress_bar, server, url_option, whole_output


@click.command()
@click.argument("name")
@click.option(
    "--since", metavar="TIME", help="The earliest decision, as a date or an RFC 3339 time."
)
@click.option("--until", metavar="TIME", help="Leave out the decisions from this time on.")
@output_option
@url_option
def export(
    name: str, since: str | None, until: str | None, output: Path | None, url: str | None
) -> None:
    """Write an experiment's decisions as CSV, oldest first."""
    with server(url) as client, whole_output(output) as out, progress_bar() as progress:
        # Only an estimate: observations count as impressions too, and unseen decisions do not.
        expected = client.call("GET", address(name))["impressions"]
        times = {key: time for key, time in (("since", since), ("until", until)) if time}
        task = progress.add_task("Exporting", total=None if times else expected or None)
        with client.stream("GET", address(name, "/decisions"), params=times) as response:
            for part in response.iter_bytes():
                out.write(part)
                progress.advance(task, part.count(b"\n"))
