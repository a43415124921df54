"""What the commands that open the database themselves have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ..settings import Settings


@contextmanager
def storage_settings() -> Iterator["Settings"]:
    """The settings. A fault in them, or in reaching storage, ends the command with one line."""
    from ..settings import Settings, SettingsError
    from ..store.session import StorageError

    try:
        yield Settings.from_environment()
    except (SettingsError, OSError) as error:
        raise click.ClickException(str(error)) from None
    except StorageError as error:
        raise click.ClickException(f"Cannot use the database: {error}") from None
