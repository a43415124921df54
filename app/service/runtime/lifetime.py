"""Preparing storage, and running a service on it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from filelock import FileLock

from ...clock import Clock
from ...settings import Settings, SettingsError
from ...store.engine.change_feed import read_secret
from ...store.engine.database import Database
from ...store.engine.session import StorageError
from ...store.maintenance.migrate import migrate
from .service import Service
from .upkeep import Upkeep

log = logging.getLogger("highdraw")


def prepare(settings: Settings) -> None:
    """Make the data folder, the schema and the admin key, whichever is missing."""
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    _check_revoked_keys(settings.revoked_keys_folder)
    with closing(Database(settings.database)) as database:
        migrate(database)
    if settings.admin_key and len(settings.admin_key) < 16:
        log.warning("HIGHDRAW_ADMIN_KEY is short enough to guess. Try: openssl rand -hex 24")
    with FileLock(settings.data_dir / "admin.lock", mode=0o600):
        if settings.current_admin_key() is None:
            settings.write_admin_key()
            log.info("Wrote a new admin key to %s", settings.admin_key_file)


def _check_revoked_keys(folder: Path) -> None:
    """Serving without its marks could let a revoked key back in."""
    try:
        with suppress(FileNotFoundError):
            (folder / "any").stat()
    except OSError as error:
        raise SettingsError(
            f"Cannot read {folder}: {error.strerror}. Make it a folder that this user can open."
        ) from None


def can_reach_storage(settings: Settings) -> bool:
    try:
        with closing(Database(settings.database)) as database, database.session():
            return True
    except StorageError as error:
        log.error("This worker cannot start: %s", error)
        return False


@asynccontextmanager
async def running(settings: Settings, clock: Clock) -> AsyncIterator[Service]:
    with closing(Database(settings.database)) as database:
        service = Service(settings, clock, database, await database.read(read_secret))
        await service.writer.start()
        service.watcher.has_started = True
        count = len(service.catalog.listed())
        log.info("Started on %s, with %s experiment%s", database.name, count, "s" * (count != 1))
        tasks = [asyncio.create_task(job) for job in Upkeep(service).jobs()]
        try:
            yield service
        finally:
            tasks += service.trainer.under_way()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            with suppress(StorageError):
                await service.departures.save()
                await service.unrecorded.save()
            await service.writer.close()
            log.info("Stopped")
