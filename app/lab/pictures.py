"""What the commands' pictures have in common."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from .terminal import printable

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#009E73", "#0072B2", "#E69F00", "#999999", "#CC79A7", "#D55E00", "#56B4E9")


@contextmanager
def picture(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure of so many inches, which is saved when the block ends."""
    style = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    style |= {"legend.frameon": False, "axes.axisbelow": True}
    with mpl.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Drawn as a box, and no worse.
        figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
        yield figure
        figure.savefig(path)


def short(name: str, longest: int = 22) -> str:
    """Long names often differ only at one end, so the middle goes."""
    half = longest // 2
    return printable(name if len(name) <= longest else f"{name[:half]}…{name[1 - half :]}")
