"""`highdraw report`."""

import json
from typing import TYPE_CHECKING, Any

import click

from .common.calling import address, server, url_option

if TYPE_CHECKING:
    from ..bandit.model import Words


@click.command()
@click.argument("name")
@click.option(
    "--top", default=20, type=click.IntRange(1), metavar="N", help="Show the best N arms."
)
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
@url_option
def report(name: str, top: int, as_json: bool, url: str | None) -> None:
    """Show which arm of an experiment leads, and whether it has won."""
    with server(url) as client:
        found = client.call("GET", address(name, "/report"))
    if as_json:
        click.echo(json.dumps(found, indent=2))
    else:
        _show(found, top)


def _show(found: dict[str, Any], top: int) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from ..bandit.kinds import KINDS, TALLIES
    from ..lab.replay.scores import printable

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # a pipe has no edge to wrap at

    def legible(text: str) -> str:
        return printable(text).encode(console.encoding, "replace").decode(console.encoding)

    arms = sorted(found["arms"], key=lambda arm: _rank(arm, found["leader"]), reverse=True)
    words = next(kind.words for kind in KINDS.values() if kind.words.hits_field in arms[0])
    counts = [count for count in ("impressions", *TALLIES) if count in arms[0]]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Arm", overflow="fold")
    for heading in (*map(str.title, counts), "Mean", "95% interval", "P(best)", "Exp. loss"):
        table.add_column(heading, justify="right", overflow="fold")
    for arm in arms[:top]:
        marks = [arm["state"]] * (arm["state"] != "active") + ["not yet tried"] * (not arm["tried"])
        state = f" ({', '.join(marks)})" if marks else ""
        numbers = (
            format(arm[count], ",.2f" if TALLIES.get(count) is float else ",") for count in counts
        )
        table.add_row(legible(arm["name"]) + state, *numbers, *_beliefs(arm, words))
    console.print(legible(_verdict(found, words)), end="\n\n", soft_wrap=True)
    console.print(table)
    for note in _notes(found, len(arms) - top):
        console.print(note, soft_wrap=True)


def _rank(arm: dict[str, Any], leader: str | None) -> tuple[bool, bool, float]:
    return arm["name"] == leader, arm["tried"], arm["mean"] or 0


def _verdict(found: dict[str, Any], words: "Words") -> str:
    start, winner = f"{found['experiment']}: {found['impressions']:,} impressions.", found["winner"]
    if winner and winner["provisional"]:
        return f"{start} {winner['arm']} is the provisional winner: rewards may still arrive."
    if winner:
        return f"{start} {winner['arm']} is the winner."
    if found["leader"] is None or not found["impressions"]:
        return f"{start} No arm leads yet."
    if not any(arm[words.hits_field] for arm in found["arms"]):
        return f"{start} It is too early to tell: there are no {words.hits} yet."
    return f"{start} {found['leader']} leads, but has not won."


def _beliefs(arm: dict[str, Any], words: "Words") -> list[str]:
    def shown(value: float | None) -> str:
        if value is None or not arm["tried"]:
            return "-"
        if words.style == "%":
            return f"{value:.2%}"
        return f"{value:,.2f}" if abs(arm["mean"] or 0) >= 1 else f"{value:.3g}"

    interval = " to ".join(map(shown, arm["interval"])) if arm["tried"] else "-"
    best = "-" if arm["prob_best"] is None or not arm["tried"] else f"{arm['prob_best']:.1%}"
    return [shown(arm["mean"]), interval, best, shown(arm["expected_loss"])]


def _notes(found: dict[str, Any], hidden: int) -> list[str]:
    notes = [f"And {hidden:,} more; --top shows them."] if hidden > 0 else []
    if found["adjusted"]:
        notes.append("Means are compared within periods, because lifetime rates would mislead.")
    if reasons := [f"{count:,} {reason}" for reason, count in found["unrecorded"].items() if count]:
        notes.append(f"Served but not recorded: {', '.join(reasons)}.")
    return notes
