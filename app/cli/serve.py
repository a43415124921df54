"""`highdraw serve`."""

import os
import shlex
import socket
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from .storage import storage_settings

SHUTDOWN_SECONDS = 5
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
    "timeout_keep_alive": 75,  # longer than a proxy's 60, so that the proxy closes first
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
    import logging.config

    import uvicorn

    logging.config.dictConfig(LOGGING)
    _check_port(host, port)
    with ExitStack() as stack:
        if workers > 1:
            folder = stack.enter_context(TemporaryDirectory(prefix="highdraw-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        with storage_settings() as settings:
            from ..service.lifetime import prepare

            prepare(settings)
        _welcome(host, port, None if settings.admin_key else settings.admin_key_file)
        uvicorn.run(
            "highdraw.main:worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            **UVICORN_OPTIONS,
        )


def _check_port(host: str, port: int) -> None:
    try:
        socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ).close()
    except OSError as error:
        raise click.ClickException(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another --port or --host."
        ) from None


def _welcome(host: str, port: int, key_file: Path | None) -> None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    key = f"$(cat {shlex.quote(str(key_file.absolute()))})" if key_file else "$HIGHDRAW_ADMIN_KEY"
    click.echo(f"Highdraw's dashboard is at {url}/ and its API is described at {url}/docs. Try:")
    click.echo(f'  curl -H "Authorization: Bearer {key}" ' + shlex.quote(f"{url}/experiments"))
