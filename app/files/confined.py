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
lazy import resource  # not on Windows, where the commands may run

from .errors import FileError
from .options import Options
from .workbook import TOO_LARGE, write_sheet

MIB = 1 << 20
UNZIPPED_BYTES = 128 * MIB
MEMORY_BYTES = 512 * MIB
CPU_SECONDS, WALL_SECONDS = 20, 60
REFUSED = 200  # the exit status that comes with a message for the user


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
        raise FileError(json.loads(message.splitlines()[-1]))
    if child.returncode == errno.ENOSPC:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if child.returncode:
        raise FileError(TOO_LARGE, too_large=True)


def _convert(options: Options) -> None:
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
            raise FileError(TOO_LARGE, too_large=True)
    write_sheet(book, out, options, one_line_rows=True)
    out.flush()


if __name__ == "__main__":
    try:
        _convert(Options(**json.loads(sys.argv[1])))
    except FileError as error:
        print(json.dumps(str(error)), file=sys.stderr)
        sys.exit(1 if error.too_large else REFUSED)
    except OSError as error:
        os._exit(error.errno or 1)  # with no second try at writing
