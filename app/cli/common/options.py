"""Options that replay and simulate share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PICTURES = (".png", ".svg", ".pdf")


def items_of(text: str) -> list[str]:
    return text.lower().replace(",", " ").split() or [""]


def _checked_picture(
    context: click.Context, option: click.Parameter, path: Path | None
) -> Path | None:
    """Checked now, because a typo should not cost a whole run."""
    if path and path.suffix.lower() not in PICTURES:
        raise click.BadParameter(f"end the name with one of {', '.join(PICTURES)}.")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"the folder {path.parent} does not exist.")
    return path


def plot_option[Command: Callable[..., Any]](help: str) -> Callable[[Command], Command]:
    path = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.option(
        "--plot", "picture", type=path, callback=_checked_picture, metavar="OUT.png", help=help
    )
