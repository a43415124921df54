"""Options that replay and simulate share."""

from pathlib import Path

import click

POLICIES = ("auto", "thompson", "ucb", "uniform")
PICTURES = (".png", ".svg", ".pdf")


def items_of(text: str) -> list[str]:
    return text.lower().replace(",", " ").split() or [""]


def checked_picture(
    context: click.Context, option: click.Parameter, path: Path | None
) -> Path | None:
    """Checked now, because a typo should not cost a whole run."""
    if path and path.suffix.lower() not in PICTURES:
        raise click.BadParameter(f"end the name with one of {', '.join(PICTURES)}.")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"the folder {path.parent} does not exist.")
    return path
