"""What the commands that open the database themselves have in common."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import click

lazy from ...settings import Settings, SettingsError
lazy from ...store.engine.database import Database
lazy from ...store.engine.session import StorageError
lazy from ...store.maintenance.migrate import is_current


@contextmanager
def storage_settings() -> Iterator[Settings]:
    """The settings. A fault in them, or in reaching storage, ends the command with one line."""
    try:
        yield Settings.from_environment()
    except (SettingsError, OSError) as error:
        raise click.ClickException(str(error)) from None
    except StorageError as error:
        raise click.ClickException(f"Cannot use the database: {error}") from None


@contextmanager
def existing_database() -> Iterator[Database]:
    with storage_settings() as settings, closing(Database(settings.database)) as database:
        if database.file and not database.file.exists():
            raise click.ClickException(f"There is no {database.file}. Set HIGHDRAW_DATA_DIR.")
        with database.session() as session:
            if not is_current(session):
                raise click.ClickException(
                    f"{database.name} is not set up. Run highdraw serve once."
                )
        yield database
