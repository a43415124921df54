"""The `highdraw` command.

The commands import all that is slow with `lazy`, so that `--help` answers at once.
"""

import gc
import os

import click

from .assign import assign
from .demo import demo
from .evaluate import evaluate
from .export import export
from .maintenance import admin_key, backup, check, move
from .replay import replay
from .report import report
from .serve import serve
from .simulate import simulate
from .upload import upload


@click.group(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="highdraw")
def main() -> None:
    """Highdraw picks which ad to show, and learns from the clicks."""
    # Our matrices are small, and OpenBLAS's idle threads spin on the other cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # importing makes many objects, and hardly any garbage


for commands in (
    (serve, backup, check, move, admin_key),
    (upload, export, assign, report),
    (evaluate, replay, simulate, demo),
):
    for command in commands:
        main.add_command(command)
