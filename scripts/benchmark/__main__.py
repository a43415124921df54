import shutil

import click

from . import (
    bulk,
    crowd,
    evaluation,
    learning,
    migration,
    peers,
    personalised,
    postgres,
    scale,
    serving,
    tour,
)
from .harness import Bench

PARTS = {
    part.__name__: part
    for part in (
        serving.core,
        serving.beside,
        serving.lone,
        serving.arms,
        serving.browsers,
        bulk.batches,
        bulk.heavy,
        bulk.files,
        bulk.orders,
        postgres.postgres,
        postgres.distant,
        scale.experiments,
        scale.concluded,
        scale.decisions,
        migration.migration,
        learning.learning,
        learning.waves,
        crowd.crowd,
        personalised.context,
        personalised.tastes,
        personalised.fits,
        peers.peers,
        evaluation.evaluate,
        evaluation.coverage,
        tour.tour,
    )
}


@click.command(context_settings={"show_default": True})
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--seconds", default=3, type=click.IntRange(1, 30), help="Length of each run.")
@click.option("--rounds", default=5, type=click.IntRange(1, 30), help="Runs of each case.")
@click.option(
    "--postgres", "url", metavar="URL", help="An empty PostgreSQL database on this machine."
)
@click.option(
    "--release", metavar="COMMAND", help="The highdraw command of a release, to compare with."
)
def main(
    parts: tuple[str, ...], seconds: int, rounds: int, url: str | None, release: str | None
) -> None:
    """Measure Highdraw on loopback, and print medians. With no PARTS, runs them all."""
    if shutil.which("wrk") is None:
        raise click.ClickException("The benchmark needs wrk: apt install wrk, or brew install wrk.")
    for name in parts or PARTS:
        with Bench(seconds, rounds, url, release) as bench:
            PARTS[name](bench)


main(prog_name="scripts/bench")
