"""A real server in a process of its own, for as long as it is needed."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from ..client import ClientError

START_SECONDS = 60


def free_port() -> int:
    """It is left in TIME_WAIT, so that for a minute only one who asks for it by number gets it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)):
            listener.accept()[0].close()
        return port


class Server:
    """It has only the HIGHDRAW_* settings passed in, so it cannot touch the user's data."""

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, str] | None = None,
        arguments: Sequence[str] = (),
        port: int | None = None,
        program: str | None = None,  # the `highdraw` command of another installation
    ) -> None:
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.data_dir, self.log_file = folder / "data", folder / f"server-{self.port}.log"
        inherited = {
            name: v for name, v in os.environ.items() if not name.upper().startswith("HIGHDRAW_")
        }
        self.environment = {
            **inherited,
            "HIGHDRAW_DATA_DIR": str(self.data_dir),
            **(settings or {}),
        }
        self.program = [program] if program else [sys.executable, "-m", "highdraw"]
        self.command = [*self.program, "serve", f"--port={self.port}", *arguments]

    @property
    def key(self) -> str:
        return (
            self.environment.get("HIGHDRAW_ADMIN_KEY")
            or (self.data_dir / "admin.key").read_text().strip()
        )

    def launch(self) -> None:
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that its workers can be signalled with it
            )

    def wait_until_up(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        with httpx.Client(trust_env=False, verify=False) as client:
            while self.process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.get(f"{self.url}/healthz").is_success:
                        return
                time.sleep(0.02)
        raise ClientError(f"The server did not start: {self.log_file.read_text().strip()}")

    def start(self) -> None:
        self.launch()
        self.wait_until_up()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.kill()


@contextmanager
def temporary_server(
    settings: Mapping[str, str] | None = None,
    arguments: Sequence[str] = (),
    port: int | None = None,
) -> Iterator[Server]:
    with TemporaryDirectory(prefix="highdraw-") as folder:
        server = Server(Path(folder), settings, arguments, port)
        server.launch()
        try:
            server.wait_until_up()
            yield server
        finally:
            server.stop()
