"""`highdraw serve`."""

import os
import resource
import shlex
import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
lazy import logging.config

import click
lazy import uvicorn

from .common.signals import signals_interrupt
from .common.storage import storage_settings
lazy from ..api.protocol import Protocol
lazy from ..service.runtime.lifetime import prepare
lazy from .workers import Workers

SHUTDOWN_SECONDS = 5
OPEN_FILES = 65_536
LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "%(asctime)s %(levelname)s [%(process)d] %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "loggers": {
        "highdraw": {"handlers": ["stderr"], "level": "INFO", "propagate": False},
        "uvicorn": {"handlers": ["stderr"], "level": "WARNING", "propagate": False},
    },
}
UVICORN_OPTIONS: dict[str, Any] = {
    "access_log": False,  # addresses hold tokens
    "proxy_headers": False,  # the API reads them itself, and only for keyless calls
    "server_header": False,
    "ws": "none",
    # A proxy must close first. Google's waits for 600 seconds, and Cloudflare's for 900.
    "timeout_keep_alive": 960,
    "timeout_graceful_shutdown": SHUTDOWN_SECONDS,
    "timeout_worker_healthcheck": 30,
    "log_config": LOGGING,
}


@click.command()
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", default=8000, type=click.IntRange(1, 65535), help="The port to listen on.")
@click.option("--workers", default=1, type=click.IntRange(1), help="How many processes serve.")
def serve(host: str, port: int, workers: int) -> None:
    """Migrate the database and serve. Settings are HIGHDRAW_* environment variables."""
    logging.config.dictConfig(LOGGING)
    _raise_file_limit()
    # Listening comes first, so that a call made as soon as the address is printed is answered.
    with listen(host, port) as listener, ExitStack() as stack:
        if workers > 1:
            folder = stack.enter_context(TemporaryDirectory(prefix="highdraw-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        with storage_settings() as settings:
            prepare(settings)
        _welcome(host, port, None if settings.admin_key else settings.admin_key_file)
        _run(listener, workers)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise click.ClickException(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port."
        ) from None


def _raise_file_limit() -> None:
    """Each connection is an open file, and the usual soft limit is only 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a further limit of its own
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _run(listener: socket.socket, workers: int) -> None:
    config = uvicorn.Config(
        "highdraw.main:worker", factory=True, workers=workers, http=Protocol, **UVICORN_OPTIONS
    )
    if workers > 1:
        supervisor = Workers(config, sockets=[listener])
        supervisor.run()
        if supervisor.failed:
            raise click.ClickException("No worker could start.")
        return
    server = uvicorn.Server(config)
    with signals_interrupt(), suppress(KeyboardInterrupt):
        server.run(sockets=[listener])
    if not server.started:
        raise click.ClickException("The server did not start.")
    if server.lifespan.error_occurred:
        raise click.ClickException("The server failed.")


def _welcome(host: str, port: int, key_file: Path | None) -> None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    key = f"$(cat {shlex.quote(str(key_file.absolute()))})" if key_file else "$HIGHDRAW_ADMIN_KEY"
    click.echo(f"Highdraw's dashboard is at {url}/ and its API is described at {url}/docs. Try:")
    click.echo(f'  curl -H "Authorization: Bearer {key}" ' + shlex.quote(f"{url}/experiments"))
