"""Sparing the tests, and the processes that they start, work that tests nothing."""

import gc
import os
import shutil
import sys
import tempfile

MEMORY = "/dev/shm"


def tune():
    """To be called before NumPy is loaded."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the `highdraw` command does
    gc.set_threshold(20_000)
    # Or every process would compile app/ again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    # Each commit waits for the disk, which only a power cut could tell from memory.
    if "TMPDIR" not in os.environ and _can_hold_tests(MEMORY):
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY


def _can_hold_tests(folder):
    return (
        os.access(folder, os.W_OK)
        and shutil.disk_usage(folder).free > 2 << 30
        and not os.statvfs(folder).f_flag & os.ST_NOEXEC
    )
