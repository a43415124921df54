"""`highdraw report`."""

import json
from typing import Any

import click

from ..sentences import lift_in_words, mean_in_words
from .common.calling import address, server, url_option
lazy from ..bandit.kinds import KINDS, TALLIES
lazy from ..bandit.model import Words
lazy from ..lab.terminal import Terminal


@click.command()
@click.argument("name")
@click.option(
    "--top", default=20, type=click.IntRange(1), metavar="N", help="Show the best N arms."
)
@click.option("--by", metavar="FEATURE", help="Show the best arm for each value of this feature.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
@url_option
def report(name: str, top: int, by: str | None, as_json: bool, url: str | None) -> None:
    """Show which arm of an experiment leads, and whether it has won."""
    with server(url) as client:
        # First, so that the report has every metric that the settings name.
        settings = {} if as_json else client.call("GET", address(name))
        query = {} if by is None else {"by": by}
        found = client.call("GET", address(name, "/report"), params=query)
    if as_json:
        click.echo(json.dumps(found, indent=2))
    else:
        _show(found, settings, top, by)


def _show(found: dict[str, Any], settings: dict[str, Any], top: int, by: str | None) -> None:
    terminal = Terminal()

    def print_table(headings: list[str], *rows: list[str]) -> None:
        terminal.table("", headings, rows, tight=True)

    arms = sorted(found["arms"], key=lambda arm: _rank(arm, found["leader"]), reverse=True)
    words = KINDS[settings["reward"]["kind"]].words
    if "rewards_stopped" in found["warnings"]:
        terminal.say(f"Warning: {words.rewards} have stopped coming. Check the tracking.")
    terminal.say(_verdict(found, words), *_standing(found, settings))
    print_table(*_arm_rows(arms[:top], words))
    terminal.say(*_notes(found, len(arms) - top))
    for name, metric in settings["metrics"].items():
        print_table(*_metric_rows(name, metric, arms[:top], KINDS[metric["kind"]].words))
    if any(_is_unlike(own) for arm in arms[:top] for own in arm["metrics"].values()):
        terminal.say(
            "An own average is among the visitors that the arm got, so it does not show which arm "
            "is better. A mean is on like traffic."
        )
    if found["features"]:
        gains = ([each["name"], mean_in_words(each["gain"], words)] for each in found["features"])
        print_table(["Feature", "Gain from choosing by it"], *gains)
    if by and found["segments"]:
        segments = (_segment_row(segment, words) for segment in found["segments"])
        print_table([by, "Impressions", "Best arm", "Its mean"], *segments)
    elif by:
        terminal.say(f"There are no results by {by} yet.")


def _arm_rows(arms: list[dict[str, Any]], words: Words) -> list[list[str]]:
    """The headings come first."""
    counts = [count for count in ("impressions", *TALLIES) if count in arms[0]]
    rows = [["Arm", *map(str.title, counts), "Mean", "95% interval", "P(best)", "Exp. loss"]]
    for arm in arms:
        marks = [arm["state"]] * (arm["state"] != "active") + ["not yet tried"] * (not arm["tried"])
        state = f" ({', '.join(marks)})" if marks else ""
        numbers = (format(arm[c], ",.2f" if TALLIES.get(c) is float else ",") for c in counts)
        rows.append([arm["name"] + state, *numbers, *_beliefs(arm, words)])
    return rows


def _metric_rows(
    name: str, settings: dict[str, Any], arms: list[dict[str, Any]], words: Words
) -> list[list[str]]:
    limits = (
        f"{end} {mean_in_words(settings[end], words)}"
        for end in ("min", "max")
        if settings[end] is not None
    )
    heading, owns = ", ".join([name, *limits]), [arm["metrics"][name] for arm in arms]
    differs = any(map(_is_unlike, owns))
    rows = [[heading, "Impressions", "Count", *["Own average"] * differs, "Mean", "95% interval"]]
    for arm, own in zip(arms, owns, strict=True):
        average, figures = "-", ["-", "-"]
        if own["mean"] is not None:
            average, figures = mean_in_words(own["average"], words), ["-", "not comparable"]
        if own["comparable"]:
            mean, low, high = (
                mean_in_words(x, words, own["mean"]) for x in (own["mean"], *own["interval"])
            )
            figures = [mean, f"{low} to {high}"]
        counts = (f"{own[count]:,}" for count in ("impressions", words.hits_field))
        rows.append([arm["name"], *counts, *[average] * differs, *figures])
    return rows


def _is_unlike(own: dict[str, Any]) -> bool:
    """Whether an arm's average for a metric would mislead beside the others'."""
    return own["mean"] is not None and (own["adjusted"] or not own["comparable"])


def _standing(found: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    lines, earlier, holdout = [], found["last_winner"], settings["holdout"]
    if earlier and earlier["arm"] != (found["winner"] or {}).get("arm"):
        how = "was the provisional winner" if earlier["provisional"] else "won"
        lines.append(
            f"{earlier['arm']} {how} on {earlier['at'][:10]}, among the arms of that time."
        )
    if conclusion := settings["conclusion"]:
        served = conclusion["arm"] or (settings["features"] and "the arm that suits them")
        since = f", and each visitor now gets {served}" if served else ""
        lines.append(f"It concluded on {conclusion['at'][:10]}{since}.")
    if holdout and found["lift"]:
        lines.append(
            lift_in_words(found["lift"], KINDS[settings["reward"]["kind"]], holdout["arm"])
        )
    elif holdout:
        lines.append("The holdout has too little traffic yet to say what was earned.")
    return lines + [
        f"{arm['name']} was paused by the guardrail on {arm['paused_by']}."
        for arm in settings["arms"]
        if arm["paused_by"]
    ]


def _segment_row(segment: dict[str, Any], words: Words) -> list[str]:
    means = {arm["name"]: mean_in_words(arm["mean"], words) for arm in segment["arms"]}
    value, leader = segment["value"] or "(other or unknown)", segment["leader"]
    return [value, f"{segment['impressions']:,}", leader or "-", means.get(leader, "-")]


def _rank(arm: dict[str, Any], leader: str | None) -> tuple[bool, bool, float]:
    return arm["name"] == leader, arm["tried"], arm["mean"] or 0


def _verdict(found: dict[str, Any], words: Words) -> str:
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


def _beliefs(arm: dict[str, Any], words: Words) -> list[str]:
    def shown(value: float | None) -> str:
        return (
            "-" if value is None or not arm["tried"] else mean_in_words(value, words, arm["mean"])
        )

    interval = " to ".join(map(shown, arm["interval"])) if arm["tried"] else "-"
    best = "-" if arm["prob_best"] is None or not arm["tried"] else f"{arm['prob_best']:.1%}"
    return [shown(arm["mean"]), interval, best, shown(arm["expected_loss"])]


def _notes(found: dict[str, Any], hidden: int) -> list[str]:
    notes = [f"And {hidden:,} more; --top shows them."] if hidden > 0 else []
    if found["left_out"]:
        notes.append(f"Means leave out {found['left_out']:,} impressions whose rewards were lost.")
    if found["adjusted"]:
        notes.append("Arms are compared on like traffic, because lifetime rates would mislead.")
    if reasons := [f"{count:,} {reason}" for reason, count in found["unrecorded"].items() if count]:
        notes.append(f"Served but not recorded: {', '.join(reasons)}.")
    return notes
