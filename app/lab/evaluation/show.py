"""An evaluation for a terminal."""

from ..terminal import Terminal
from .summary import Summary
from .ways import Finding

MOST_ARMS = 20


def show(summary: Summary) -> None:
    terminal, ways = Terminal(), summary.ways(MOST_ARMS)
    terminal.say(summary.heading(), *summary.notes())
    columns = ["Mean", "95% interval", "Effective sample"]
    terminal.table(
        "",
        ["Way of choosing", *columns],
        [[label, *_cells(summary, finding if finding.told else None)] for label, finding in ways],
    )
    if (hidden := len(summary.log.arms) - MOST_ARMS) > 0:
        terminal.say(f"And {hidden:,} more arms; --json lists them all.")
    if parts := [
        [
            label,
            f"{part.share:.0%}",
            *_cells(summary, part)[:2],
            summary.number(part.value.mean - part.gain.mean),
        ]
        for label, part in ways
        if part.cause and part.value and part.gain
    ]:
        title = "Judged only on the rows that can tell, which differ from one way to another"
        terminal.table(title, ["Way of choosing", "Rows", *columns[:2], "As logged there"], parts)
    terminal.say("", *summary.conclusion())
    for cause in summary.causes():
        terminal.say("", cause)


def _cells(summary: Summary, finding: Finding | None) -> list[str]:
    if not finding or not finding.value:
        return ["-", "cannot tell", "-"]
    value = finding.value
    return [summary.number(value.mean), summary.interval(value), f"{finding.effective_sample:,.0f}"]
