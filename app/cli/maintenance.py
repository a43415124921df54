"""The commands for whoever has the machine: backup, check, move and admin-key."""

import os
from contextlib import closing
from pathlib import Path

import click

from .common.storage import existing_database, storage_settings
lazy from ..store.engine.database import Database
lazy from ..store.maintenance.backup import back_up, move_database
lazy from ..store.maintenance.migrate import migrate
lazy from ..store.maintenance.verify import differences


@click.command()
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
def backup(out: Path) -> None:
    """Copy the SQLite database to a new file, while it serves."""
    if out.exists():
        raise click.ClickException(f"{out} exists, and is not overwritten. Choose another name.")
    if not os.access(out.parent, os.W_OK):
        raise click.ClickException(f"{out.parent.absolute()} is no folder that you can write in.")
    with existing_database() as database:
        if database.file is None:
            raise click.ClickException("This backs up SQLite. For PostgreSQL, use pg_dump.")
        back_up(database, out)
    click.echo(f"Backed up to {out} ({out.stat().st_size:,} bytes).")


@click.command()
def check() -> None:
    """Verify that the counters equal the log."""
    with existing_database() as database, database.session() as session:
        found = list(differences(session))
    if found:
        raise click.ClickException("\n".join(["The counters differ from the log.", *found]))
    click.echo("The counters equal the log.")


@click.command()
@click.argument("url")
def move(url: str) -> None:
    """Copy everything from SQLite to the PostgreSQL at URL.

    Stop the server first. The SQLite file is left as it is.
    """
    with existing_database() as source, closing(Database(url)) as target:
        if source.file is None or target.file is not None:
            raise click.ClickException(
                "This moves from SQLite, which the HIGHDRAW_* settings must name, to a "
                "postgresql:// URL."
            )
        migrate(target)
        move_database(source, target, lambda table, rows: click.echo(f"{rows:>12,} {table}"))
    click.echo("Moved. Now set HIGHDRAW_DATABASE_URL to that URL, and start the server.")


@click.command("admin-key")
def admin_key() -> None:
    """Replace the admin key in admin.key.

    Running servers take the new key, and refuse the old, within a second.
    """
    with storage_settings() as settings:
        if settings.admin_key:
            raise click.ClickException("HIGHDRAW_ADMIN_KEY is set: change that, and restart.")
        if not settings.data_dir.is_dir():
            raise click.ClickException(f"There is no {settings.data_dir}. Set HIGHDRAW_DATA_DIR.")
        settings.write_admin_key()
    click.echo(f"The new admin key is in {settings.admin_key_file}.")
