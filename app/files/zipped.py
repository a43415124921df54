"""Files that come gzipped."""

import gzip
import math
import zlib
from typing import IO

from .errors import FileError

GZIP = b"\x1f\x8b"
BLOCK = 1 << 20


def unzipped(file: IO[bytes], spare: IO[bytes], limit: float = math.inf) -> IO[bytes]:
    """`file` or, if it is gzipped, `spare` with its contents, which stop soon after `limit`."""
    file.seek(0)
    if file.read(2) != GZIP:
        return file
    file.seek(0)
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as contents:
            while spare.tell() <= limit and (block := contents.read(BLOCK)):
                spare.write(block)
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise FileError("The gzip is damaged or cut short. Zip it again.") from None
    return spare
