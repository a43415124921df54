"""`highdraw demo`."""

from contextlib import suppress
from threading import Thread
lazy import webbrowser

import click

from .common.signals import signals_interrupt
from .serve import listen
lazy from ..client import ClientError
lazy from ..lab.demo.run import demo_site, send_visitors


@click.command()
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    show_default="a free one",
    help="The port of the server and its dashboard.",
)
@click.option("--no-open", is_flag=True, help="Print the addresses, but open no browser.")
def demo(port: int | None, no_open: bool) -> None:
    """Try Highdraw on a sample page of ads, with simulated visitors. Nothing is kept."""
    if port:  # or another Highdraw on it would pass for the temporary one
        listen("127.0.0.1", port).close()
    try:
        with suppress(KeyboardInterrupt), signals_interrupt(), demo_site(port) as site:
            entrance = f"{site.url}/dashboard"
            click.echo(f"Dashboard:   {entrance} (needs no key)")
            click.echo(f"Sample page: {site.url}/ (click an ad, and watch the traffic move)")
            click.echo(f"API:         {site.service.url}/docs")
            click.echo(f"Admin key:   in {site.service.data_dir / 'admin.key'}")
            click.echo("Ctrl-C stops the demo and deletes its data.")
            if not no_open:  # some browsers do not return until they are closed
                Thread(target=_open, args=[f"{site.url}/", entrance], daemon=True).start()
            send_visitors(site.crowd)
    except ClientError as error:
        raise click.ClickException(str(error)) from None


def _open(*urls: str) -> None:
    for url in urls:
        webbrowser.open_new_tab(url)
