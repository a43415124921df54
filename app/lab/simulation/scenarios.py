"""Worlds with known true means, to measure policies in."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...bandit.arrays import TINY, Floats, Ints
from ...bandit.kinds.binary import Binary
from ...bandit.kinds.gaussian import Gaussian
from ...bandit.kinds.revenue import Revenue
from ...bandit.model import Kind
from ...files import Column, FileError, open_table
from ...files.columns import CellType

# True mean rewards by (run, arm), for a generator and a number of runs.
Means = Callable[[np.random.Generator, int], Floats]
# The rewards of decisions, from their true means and their arms. NaN is no hit.
Rewards = Callable[[np.random.Generator, Floats, Ints], Floats]
MOST_ARMS_AT_ONCE = 4000
MOST_DECISIONS_AT_ONCE = 1_000_000
ADS = (0.1703, 0.1295, 0.0728, 0.1196, 0.2695, 0.0126, 0.1112, 0.2091, 0.0952, 0.0489)


def clicks(rng: np.random.Generator, means: Floats, arms: Ints) -> Floats:
    return np.where(rng.random(means.shape) < means, 1.0, np.nan)


def scores(sigma: float) -> Rewards:
    return lambda rng, means, arms: rng.normal(means, sigma)


def orders(prices: Sequence[float], sigma: float) -> Rewards:
    """Log-normal around each arm's price. A mean over its price is the chance of buying."""

    def draw(rng: np.random.Generator, means: Floats, arms: Ints) -> Floats:
        price = np.array(prices)[arms]
        values: Floats = price * clicks(rng, means / price, arms)
        bought = ~np.isnan(values)
        values[bought] *= rng.lognormal(-(sigma**2) / 2, sigma, bought.sum())
        return values

    return draw


@dataclass(frozen=True)
class Scenario:
    """Traffic comes in steps, and a step's decisions are all made before its rewards arrive."""

    about: str
    means: Means  # a run with fewer arms than another ends in NaN
    steps: int
    batch: int
    runs: int = 400
    kind: Kind = field(default_factory=Binary)  # with the settings that the policy is told
    rewards: Rewards = clicks
    lag: float = 0  # mean steps until a reward arrives: exponential, and 4 times this at most
    churn: int = 0  # steps between replacements of the oldest arm
    eras: int = 1  # how many times the means are drawn
    swing: float = 0  # height of a sine wave that multiplies all means
    cycle: float = 100  # its length in steps


@dataclass(frozen=True)
class Worlds:
    """Draws of a scenario that have the same number of arms."""

    scenario: Scenario
    eras: Floats  # (eras, runs, arms)
    phase: Floats  # (runs, 1)

    def means(self, step: int) -> Floats:
        """By (run, arm); NaN for arms that cannot be served."""
        scenario = self.scenario
        wave = 1 + scenario.swing * np.sin(2 * np.pi * step / scenario.cycle + self.phase)
        means: Floats = self.eras[step * scenario.eras // scenario.steps] * wave
        if scenario.churn:
            retired = step // scenario.churn
            unborn = (scenario.steps - 1) // scenario.churn - retired
            means[:, :retired] = means[:, means.shape[1] - unborn :] = np.nan
        return means


def draw_worlds(scenario: Scenario, rng: np.random.Generator) -> Iterator[Worlds]:
    """All of a scenario's runs, in groups small enough to simulate at once."""
    eras = np.stack([scenario.means(rng, scenario.runs) for _ in range(scenario.eras)])
    phase = rng.uniform(0, 2 * np.pi, (scenario.runs, 1))
    sizes = np.isfinite(eras[0]).sum(axis=1)
    for arms in np.unique(sizes):
        runs = np.flatnonzero(sizes == arms)
        at_once = max(1, min(MOST_ARMS_AT_ONCE // arms, MOST_DECISIONS_AT_ONCE // scenario.batch))
        for group in np.array_split(runs, -(-len(runs) // at_once)):
            yield Worlds(scenario, eras[:, group, :arms], phase[group])


def fixed(*means: float) -> Means:
    return lambda rng, runs: np.tile(np.array(means, dtype=float), (runs, 1))


def beta(arms: int, alpha: float, beta: float) -> Means:
    return lambda rng, runs: rng.beta(alpha, beta, (runs, arms))


def normal(arms: int, sd: float) -> Means:
    return lambda rng, runs: rng.normal(0, sd, (runs, arms))


def price_test(chances: dict[float, float], sigma: float) -> Scenario:
    """From each price's chance of a purchase. Baskets vary around the price."""
    about = "Prices: " + ", ".join(f"{price} sells {p:.1%}" for price, p in chances.items())
    means = fixed(*(price * chance for price, chance in chances.items()))
    return Scenario(about, means, 250, 200, 300, Revenue(cap=1000.0), orders(tuple(chances), sigma))


def given(means: Sequence[float], sigma: float | None, decisions: int, batch: int) -> Scenario:
    """Click rates, or with `sigma` Gaussian means. The decisions are cut to whole steps."""
    batch = min(batch, decisions)
    listed = ", ".join(f"{mean:g}" for mean in means[:10]) + ", …" * (len(means) > 10)
    runs = max(20, min(400, 4000 // len(means)))
    scenario = Scenario(f"Rates {listed}", fixed(*means), decisions // batch, batch, runs)
    if sigma is None:
        return scenario
    about = f"Means {listed} with sigma {sigma:g}"
    return replace(scenario, about=about, kind=Gaussian(sigma), rewards=scores(sigma))


def headlines(path: Path) -> Scenario:
    """One test per run from the Upworthy Research Archive (Matias, Munger, Le Quere and
    Ebersole, 2021; CC BY 4.0), given as a table with a row for each headline."""
    tests = defaultdict(list)
    kinds: dict[str, CellType] = {"test": "id", "impressions": "count", "clicks": "count"}
    columns = [Column(name, kind, required=True) for name, kind in kinds.items()]
    with open_table(path, columns) as table:
        for chunk in table:
            cells = (chunk[name] for name in kinds)
            for line, test, impressions, clicked in zip(chunk.lines, *cells, strict=True):
                if clicked > impressions or not impressions:
                    raise FileError("a headline needs impressions, and no more clicks.", line)
                tests[test].append((impressions, clicked))
    contests = [test for test in tests.values() if len(test) > 1]
    if not contests:
        raise FileError("no test has two headlines or more.")
    rates = np.full((len(contests), max(map(len, contests))), np.nan)
    for row, test in zip(rates, contests, strict=True):
        row[: len(test)] = _without_sampling_noise(*np.array(test, dtype=float).T)
    about = "Real tests from the Upworthy Research Archive (CC BY 4.0)"
    return Scenario(about, lambda rng, runs: rng.choice(rates, runs), 200, 100, runs=500)


def _without_sampling_noise(impressions: Floats, clicks: Floats) -> Floats:
    """Observed rates differ more than true ones, so shrink them toward their mean."""
    rates, mean = clicks / impressions, clicks.sum() / impressions.sum()
    noise = mean * (1 - mean) / impressions
    spread = max(rates.var(ddof=1) - noise.mean(), 0)
    shrunk: Floats = mean + (rates - mean) * spread / (spread + noise + TINY)
    return shrunk


EIGHT = beta(8, 6, 114)
SCENARIOS = {
    "ads": Scenario("Ten ads, from 1% to 27%", fixed(*ADS), 500, 20, runs=200),
    "pair": Scenario("5% against 4%", fixed(0.05, 0.04), 250, 200, runs=500),
    "many": Scenario("200 arms near 2%", beta(200, 4, 196), 250, 200, runs=40),
    "delay": Scenario("8 arms near 5%, with late rewards", EIGHT, 400, 100, runs=200, lag=40),
    "churn": Scenario(
        "20 arms near 1%, replaced one by one", beta(20 + 49, 4, 396), 100, 2000, runs=100, churn=2
    ),
    "drift": Scenario("8 arms near 5%, drawn anew each quarter", EIGHT, 500, 400, runs=80, eras=4),
    "swing": Scenario("8 arms near 5%, swinging together", EIGHT, 400, 200, runs=200, swing=0.6),
    "days": Scenario(
        "8 arms near 5%, through three days' swings", EIGHT, 72, 2000, 200, swing=0.6, cycle=24
    ),
    "restaurants": Scenario(
        "Two restaurants, N(5, 1) and N(6, 1)",
        fixed(5, 6),
        steps=1000,
        batch=1,
        runs=200,
        kind=Gaussian(sigma=1.0, prior_sd=100.0),
        rewards=scores(1.0),
    ),
    "scores": Scenario(
        "8 Gaussian arms with unknown noise",
        normal(8, 0.15),
        200,
        50,
        runs=200,
        kind=Gaussian(),
        rewards=scores(1.0),
    ),
    "pricing": price_test({10: 0.03, 20: 0.02}, sigma=0.5),
    "price-list": price_test({10: 0.06, 14: 0.05, 20: 0.028}, sigma=0.8),
}
