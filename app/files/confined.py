"""Opening a stranger's workbook in a process of its own, since a small one can need gigabytes.

Run as a program, this turns the workbook on standard input into CSV on standard output.
"""

import asyncio
import errno
import json
import os
import sys
import zipfile
from contextlib import suppress
from subprocess import PIPE
from typing import IO

from .errors import FileError
from .options import Options
from .workbook import write_sheet

MIB = 1 << 20
UNZIPPED_BYTES = 128 * MIB
MEMORY_BYTES = 512 * MIB
CPU_SECONDS, WALL_SECONDS = 20, 60
REFUSED = 3  # the exit status that comes with a message for the user
TOO_LARGE = (
    "The workbook needs too much memory or time to open here. Delete any stray cells far from the "
    'table, or save the sheet as "CSV UTF-8" and upload that.'
)


async def write_sheet_confined(book: IO[bytes], out: IO[bytes], options: Options) -> None:
    """Both files must be ones that have a descriptor."""
    book.seek(0)
    book.flush()
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        json.dumps(
            {"decimal": options.decimal, "encoding": options.encoding, "sheet": options.sheet}
        ),
        stdin=book.fileno(),
        stdout=out.fileno(),
        stderr=PIPE,
    )
    try:
        _, message = await asyncio.wait_for(child.communicate(), WALL_SECONDS)
    except TimeoutError:
        raise FileError(TOO_LARGE, too_large=True) from None
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    if child.returncode == REFUSED:
        problem, no_room = json.loads(message.splitlines()[-1])
        raise OSError(no_room, problem) if no_room else FileError(problem)
    if child.returncode:
        raise FileError(TOO_LARGE, too_large=True)


def _convert(options: Options) -> None:
    import resource  # not on Windows, where the commands may run

    os.nice(10)
    limits = {
        resource.RLIMIT_AS: MEMORY_BYTES,
        resource.RLIMIT_CPU: CPU_SECONDS,
        resource.RLIMIT_FSIZE: UNZIPPED_BYTES,
        resource.RLIMIT_CORE: 0,
    }
    for name, limit in limits.items():
        with suppress(ValueError):  # the server's own limit is lower still
            resource.setrlimit(name, (limit, limit))
    book, out = sys.stdin.buffer, sys.stdout.buffer
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(book) as archive:
        parts = (part for part in archive.infolist() if part.filename.endswith(".xml"))
        if sum(part.file_size for part in parts) > UNZIPPED_BYTES:
            sys.exit(1)
    write_sheet(book, out, options, one_line_rows=True)
    out.flush()


if __name__ == "__main__":
    try:
        _convert(Options(**json.loads(sys.argv[1])))
    except (FileError, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.ENOSPC:
            raise
        print(json.dumps([str(error), getattr(error, "errno", None)]), file=sys.stderr, flush=True)
        os._exit(REFUSED)  # with no second try at writing to a full disk
