"""`highdraw simulate`."""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from ..limits import MOST_ARMS
from .common.calling import progress_bar
from .common.options import items_of, plot_option
lazy from ..files import FileError
lazy from ..lab.simulation import personalise, results, run
lazy from ..lab.simulation.results import Comparison
lazy from ..lab.simulation.run import SIMULATED
lazy from ..lab.simulation.scenarios import SCENARIOS, Scenario, given, headlines
lazy from ..lab.simulation.visitors import DATA_SETS, INVENTED, Invented, Labelled, labelled

type AnyScenario = Scenario | Invented | Labelled


CLICK_SCENARIOS = ("ads", "headlines", "pair", "many", "delay", "churn", "drift", "swing")
CONTEXT_SCENARIOS = (
    "segments",
    "useless",
    "pages",
    "ages",
    "crossed",
    "catalog",
    "shuttle",
    "letters",
)
VARIANTS = ("delay", "swing", "churn", "drift", "revenue", "gaussian")
NAMES = (*CLICK_SCENARIOS, "days", "restaurants", "scores", "pricing", "price-list")
CONTEXT_NAMES = (*CONTEXT_SCENARIOS, "useless-wide", *(f"segments-{each}" for each in VARIANTS))
GROUPS = {"clicks": CLICK_SCENARIOS, "context": CONTEXT_SCENARIOS}
HEADLINES_FILE = "upworthy_headline_tests.csv"
MOST_BATCH = 100_000


def _policies(context: click.Context, option: click.Parameter, text: str) -> list[str]:
    choice = click.Choice(list(SIMULATED))
    return list(dict.fromkeys(choice.convert(name, option, context) for name in items_of(text)))


def _numbers(
    low: float, high: float, context: click.Context, option: click.Parameter, text: str | None
) -> list[float]:
    if text is None:
        return []
    numbers = [
        click.FLOAT(item.removesuffix("%"), option, context) / (100 if item.endswith("%") else 1)
        for item in items_of(text)
    ]
    if not all(low <= number <= high for number in numbers):
        raise click.BadParameter(f"each must be from {low:g} to {high:g}; 5% is 0.05 or 5%.")
    if not 2 <= len(numbers) <= MOST_ARMS:
        raise click.BadParameter(f"give 2 to {MOST_ARMS:,} numbers, with commas between them.")
    return numbers


@click.command()
@click.argument(
    "names", nargs=-1, type=click.Choice([*NAMES, *CONTEXT_NAMES, *GROUPS]), metavar="[SCENARIO]..."
)
@click.option("--policies", default="thompson,auto", callback=_policies, help="What to compare.")
@click.option("--rates", callback=partial(_numbers, 0, 1), help="Your own, as in 0.05,0.04.")
@click.option("--means", callback=partial(_numbers, -1e12, 1e12), help="Your own Gaussian means.")
@click.option("--sigma", type=float, help="The noise around --means.  [default: 1]")
@click.option(
    "--decisions", type=click.IntRange(1, 10**8), help="With --rates or --means.  [default: 10000]"
)
@click.option(
    "--batch",
    type=click.IntRange(1, MOST_BATCH),
    help="Decisions in a step, with --rates or --means.  [default: a 250th of them]",
)
@click.option("--lag", type=click.IntRange(0, 10**6), help="Mean steps until a reward arrives.")
@click.option("--runs", type=click.IntRange(2, 100_000), help="[default: the scenario's own]")
@click.option("--seed", default=0, type=click.IntRange(0), help="Picks the worlds and the luck.")
@click.option(
    "--data",
    envvar="HIGHDRAW_TEST_DATA",
    show_envvar=True,
    type=click.Path(exists=True, path_type=Path),
    help=f"The folder with {HEADLINES_FILE}, shuttle.csv and letters.csv.",
)
@plot_option("Draw the regret over time.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def simulate(
    names: tuple[str, ...],
    policies: list[str],
    rates: list[float],
    means: list[float],
    sigma: float | None,
    decisions: int | None,
    batch: int | None,
    lag: int | None,
    runs: int | None,
    seed: int,
    data: Path | None,
    picture: Path | None,
    as_json: bool,
) -> None:
    """Compare policies in simulated worlds, with no server.

    \b
    SCENARIO, for clicks: ads (the default), headlines, pair, many, delay,
      churn, drift, swing, or clicks for all eight; and days, a fast swing
    For Gaussian rewards: restaurants, scores
    For revenue: pricing, price-list
    With context: segments, useless, pages, ages, crossed, catalog, shuttle,
      letters, or context for all eight; and variants such as segments-drift
    """
    own = _own_scenario(rates, means, sigma, decisions, batch)
    scenarios = _named_scenarios(names or (() if own else ("ads",)), data) | own
    if not scenarios:
        sys.exit(1)
    for name, scenario in scenarios.items():
        kind = scenario.kind if isinstance(scenario.kind, str) else scenario.kind.name
        if "gaussian" in policies and kind != "revenue":
            raise click.UsageError(f"The policy gaussian is for revenue, which {name} has not.")
        if lag is not None and not hasattr(scenario, "lag"):
            raise click.UsageError(f"--lag does not go with {name}.")
        given: dict[str, Any] = {"runs": runs, "lag": lag}
        scenarios[name] = replace(scenario, **{k: v for k, v in given.items() if v is not None})
    comparisons = _compare(scenarios, policies, seed)
    summary = results.summarise(comparisons, seed)
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        results.show(summary)
    if picture:
        try:
            results.plot(picture, comparisons)
        except OSError as error:
            raise click.FileError(str(picture), error.strerror) from None


def _own_scenario(
    rates: list[float],
    means: list[float],
    sigma: float | None,
    decisions: int | None,
    batch: int | None,
) -> dict[str, AnyScenario]:
    if rates and means:
        raise click.UsageError("Give --rates or --means, not both.")
    if sigma is not None and not (means and 1e-12 <= sigma <= 1e12):
        raise click.UsageError("--sigma goes with --means, and is from 1e-12 to 1e12.")
    if not rates and not means:
        if decisions or batch:
            raise click.UsageError("--decisions and --batch go with --rates or --means.")
        return {}
    decisions = decisions or 10_000
    batch = batch or min(max(1, decisions // 250), MOST_BATCH)
    return {"yours": given(rates or means, (sigma or 1.0) if means else None, decisions, batch)}


def _named_scenarios(names: tuple[str, ...], data: Path | None) -> dict[str, AnyScenario]:
    wanted = [each for name in names for each in GROUPS.get(name, [name])]
    known: dict[str, AnyScenario] = {**SCENARIOS, **INVENTED}
    for name in (name for name in DATA_SETS if name in wanted):
        if data and (data / f"{name}.csv").is_file():
            try:
                known[name] = labelled(name, data)
            except KeyError, ValueError:
                needs = f"a column {DATA_SETS[name][1]} and others of numbers"
                raise click.ClickException(f"{name}.csv needs {needs}.") from None
        else:
            click.echo(f"Skipped: {name} needs {name}.csv; see --data.", err=True)
    if "headlines" in wanted:
        path = data / HEADLINES_FILE if data and data.is_dir() else data
        if path and path.exists():
            try:
                known["headlines"] = headlines(path)
            except FileError as error:
                raise click.ClickException(f"{path}: {error}") from None
        else:
            needs = f"the Upworthy Research Archive's {HEADLINES_FILE}"
            click.echo(f"Skipped: headlines needs {needs}; see --data.", err=True)
    return {name: known[name] for name in wanted if name in known}


def _compare(scenarios: dict[str, AnyScenario], policies: list[str], seed: int) -> list[Comparison]:
    def play(scenario: AnyScenario, policy: str) -> run.Regrets:
        if isinstance(scenario, Scenario):
            return run.simulate(scenario, policy, seed, advance)
        return personalise.simulate(scenario, policy, seed, advance)

    total = len(policies) * sum(scenario.runs * scenario.steps for scenario in scenarios.values())
    with progress_bar() as progress:
        advance = partial(progress.advance, progress.add_task("Simulating", total=total))
        return [
            Comparison(name, scenario, {p: play(scenario, p) for p in policies})
            for name, scenario in scenarios.items()
        ]
