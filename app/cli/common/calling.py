"""What the commands that call a server have in common."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote

import click
lazy from rich.console import Console
lazy from rich.progress import Progress

lazy from ...client import Client, ClientError, connect
lazy from ...files import FileError


def _writable(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() in (".xlsx", ".xls", ".ods", ".gz"):
        raise click.BadParameter("what is written is plain CSV, so end the name with .csv.")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"the folder {path.parent} does not exist.")
    return None if str(path) == "-" else path


url_option = click.option("--url", help="The server.  [default: http://127.0.0.1:8000]")
sheet_option = click.option("--sheet", help="The sheet to read, if a workbook has several.")
encoding_option = click.option(
    "--encoding", help="As in windows-1250, unless it is UTF-8, UTF-16 or Windows-1252."
)
file_argument = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
output_option = click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_writable,
    metavar="OUT.csv",
    help="Write here instead of to standard output.",
)


@contextmanager
def server(url: str | None) -> Iterator[Client]:
    """A client. A refusal, or a fault in a file, ends the command with one line."""
    try:
        with connect(url) as client:
            yield client
    except BrokenPipeError:
        raise  # click ends quietly, as a reader such as `head` expects
    except (ClientError, FileError, OSError) as error:
        hint = " Here that is --day-first or --month-first." if "day_first" in str(error) else ""
        raise click.ClickException(f"{error}{hint}") from None


def address(experiment: str, part: str = "") -> str:
    if not experiment.strip(".") or "/" in experiment:
        raise click.UsageError(f"{experiment!r} is not the name of an experiment.")
    return f"/experiments/{quote(os.fsencode(experiment))}{part}"


def progress_bar() -> Progress:
    console, hidden = Console(stderr=True), not sys.stderr.isatty()
    return Progress(console=console, transient=True, disable=hidden, redirect_stdout=False)


@contextmanager
def whole_output(path: Path | None) -> Iterator[IO[bytes]]:
    """What is written reaches `path`, or standard output, only if the block succeeds."""
    if path and (path.is_file() or not path.exists()):
        path = path.resolve()
        with tempfile.TemporaryDirectory(prefix=".highdraw-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        return
    with tempfile.TemporaryFile() as held:
        yield held
        held.seek(0)
        with click.open_file(path or "-", "wb") as out:
            shutil.copyfileobj(held, out)
            out.flush()
