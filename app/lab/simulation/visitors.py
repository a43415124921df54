"""Worlds whose visitors differ in taste, with each visitor's true mean rewards known."""

import csv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ...bandit.arrays import Floats, Ints

Rng = np.random.Generator
# A column for each feature: integers from 1 for a category, floats for a number.
Visitors = Mapping[str, NDArray[Any]]
Tags = Sequence[Mapping[str, str]]
# What the visitors' tastes add to the log-odds, by (visitor, arm), for each arm's group.
Tastes = Callable[[Rng, Visitors, Ints], Floats]

BATCH = 200
GAUSSIAN_NOISE = 3.0  # about as hard to see through as clicks at 10%
PURCHASE_NOISE = 0.5  # of the logarithm


def _by_rank(values: int) -> Floats:
    return 1 / np.arange(1.0, values + 1)


SHARES = {
    "device": np.array([0.55, 0.35, 0.1]),
    "returning": np.array([0.7, 0.3]),
    "country": _by_rank(12),
    "source": _by_rank(6),
    "browser": _by_rank(5),
    "page": _by_rank(100),
}


@dataclass(frozen=True)
class World:
    """One run, with its luck drawn in advance so that every policy meets the same."""

    kind: str
    visitors: Visitors
    tags: Tags
    means: Floats  # (visitors, arms); NaN while an arm cannot be served
    prices: Floats  # (arms,) the mean value of a hit
    luck: Floats  # (visitors,) a hit comes if this is below its chance
    noise: Floats  # (visitors,) standard normal
    waits: Ints  # (visitors,) steps until the reward arrives

    def steps(self) -> list[Ints]:
        """The visitors of each step. All are served before any of their rewards arrives."""
        return np.split(np.arange(len(self.means)), range(BATCH, len(self.means), BATCH))

    def rewards(self, visitors: Ints, arms: Ints) -> Floats:
        means, noise = self.means[visitors, arms], self.noise[visitors]
        if self.kind == "gaussian":
            return means + GAUSSIAN_NOISE * noise
        spread = PURCHASE_NOISE if self.kind == "revenue" else 0
        sizes: Floats = self.prices[arms] * np.exp(spread * noise - spread**2 / 2)
        return sizes * (self.luck[visitors] < means / self.prices[arms])

    def regrets(self, visitors: Ints, arms: Ints) -> Floats:
        """Against the best arm for each visitor."""
        lost: Floats = np.nanmax(self.means[visitors], axis=1) - self.means[visitors, arms]
        return lost


@dataclass(frozen=True)
class Audience:
    """A scenario whose visitors differ."""

    about: str
    _: KW_ONLY
    decisions: int = 50_000
    kind: str = "binary"
    runs: int = 4
    batch: ClassVar[int] = BATCH

    @property
    def steps(self) -> int:
        return -(-self.decisions // BATCH)


@dataclass(frozen=True)
class Invented(Audience):
    """Invented visitors, with six categories and an age. Each category moves all arms alike."""

    tastes: Tastes
    arms: int = 6
    groups: int = 0  # values of the arms' one tag; without it each arm is its own group
    noise_features: int = 0  # more that mean nothing, and then one unique to each visitor
    lag: float = 0  # mean steps until a reward arrives: exponential, and 4 times this at most
    swing: float = 0  # height of a sine wave that multiplies all means, four times in a run
    replaced: int = 0  # how many arms, oldest first, give way to a new one during the run
    eras: int = 1  # how many times the arms' rates and the tastes are drawn

    def world(self, rng: Rng) -> World:
        size, arms = self.decisions, self.arms + self.replaced
        visitors: dict[str, NDArray[Any]] = {
            name: 1 + rng.choice(len(shares), size, p=shares / shares.sum())
            for name, shares in SHARES.items()
        }
        common = sum(rng.normal(0, 0.3, len(SHARES[name]))[visitors[name] - 1] for name in SHARES)
        visitors["age"] = rng.uniform(18, 70, size)
        groups = rng.integers(self.groups, size=arms) if self.groups else np.arange(arms)
        log_odds = np.empty((size, arms))
        for era in np.array_split(np.arange(size), self.eras):
            rates = rng.beta(6, 114, arms)
            log_odds[era] = np.log(rates / (1 - rates)) + self.tastes(rng, visitors, groups)[era]
        log_odds += np.reshape(common, (-1, 1))
        luck, noise = rng.random(size), rng.standard_normal(size)
        waits = np.minimum(rng.exponential(self.lag, size), 4 * self.lag).astype(np.int64)
        prices = rng.uniform(10, 20, arms) if self.kind == "revenue" else np.ones(arms)
        means = self._over_time(rng, self._means(log_odds, prices))
        tags = [{"group": str(group)} if self.groups else {} for group in groups]
        visitors |= self._noise(rng)
        return World(self.kind, visitors, tags, means, prices, luck, noise, waits)

    def _means(self, log_odds: Floats, prices: Floats) -> Floats:
        if self.kind == "gaussian":
            return log_odds
        # A dearer arm sells less often.
        means: Floats = prices / (1 + np.exp(-log_odds) * prices / prices.mean())
        return means

    def _over_time(self, rng: Rng, means: Floats) -> Floats:
        progress = np.arange(len(means))[:, None] // BATCH * BATCH / len(means)
        if self.swing:
            wave = np.sin(2 * np.pi * (4 * progress + rng.random()))
            means = np.minimum(means * (1 + self.swing * wave), 1)
        place = np.arange(means.shape[1]) - np.floor(progress * (self.replaced + 1))
        return np.where((place >= 0) & (place < self.arms), means, np.nan)

    def _noise(self, rng: Rng) -> dict[str, NDArray[Any]]:
        size, columns = self.decisions, dict[str, NDArray[Any]]()
        for index in range(self.noise_features):
            values = (0, 2, 5, 0, 20, 200)[index % 6]
            column = 1 + rng.integers(values, size=size) if values else rng.normal(size=size)
            columns[f"noise{index}"] = column
        return columns | {"id": 1 + rng.permutation(size)} if columns else columns


@dataclass(frozen=True)
class Labelled(Audience):
    """Shuffled rows of numbers with a class. Each class is an arm, and the right one earns 1."""

    numbers: Visitors = field(repr=False)
    classes: Ints = field(repr=False)

    def world(self, rng: Rng) -> World:
        rows = rng.permutation(len(self.classes))[: self.decisions]
        arms, zeros = int(self.classes.max()) + 1, np.zeros(len(rows))
        visitors = {name: column[rows] for name, column in self.numbers.items()}
        means, waits = np.eye(arms)[self.classes[rows]], zeros.astype(np.int64)
        return World("binary", visitors, [{}] * arms, means, np.ones(arms), zeros, zeros, waits)


def by_value(sd: float, *names: str) -> Tastes:
    """An effect for each group of arms and each combination of these categories' values."""

    def tastes(rng: Rng, visitors: Visitors, groups: Ints) -> Floats:
        table = rng.normal(0, sd, (*(len(SHARES[name]) for name in names), groups.max() + 1))
        effects: Floats = table[tuple(visitors[name] - 1 for name in names)][..., groups]
        return effects

    return tastes


def summed(*parts: Tastes) -> Tastes:
    def tastes(rng: Rng, visitors: Visitors, groups: Ints) -> Floats:
        total = np.zeros((len(visitors["age"]), len(groups)))
        for part in parts:
            total += part(rng, visitors, groups)
        return total

    return tastes


def by_age(rng: Rng, visitors: Visitors, groups: Ints) -> Floats:
    years = visitors["age"][:, None] - rng.uniform(18, 70, len(groups))
    effects: Floats = 1.2 * np.exp(-((years / 10) ** 2)) - 0.4
    return effects


SEGMENTS = Invented(
    "Tastes differ by device, country and whether the visitor is returning",
    summed(*(by_value(0.4, name) for name in ("device", "returning", "country"))),
)
USELESS = Invented("All visitors have the same taste", summed())
INVENTED = {
    "segments": SEGMENTS,
    "useless": USELESS,
    "pages": Invented("Tastes differ over 100 pages", by_value(0.6, "page")),
    "ages": Invented("Each arm suits one age", by_age),
    "crossed": Invented(
        "Tastes differ by device and source together", by_value(0.7, "device", "source")
    ),
    "catalog": Invented(
        "100 arms in 8 groups, which suit different devices and sources",
        summed(by_value(0.3), by_value(0.5, "device"), by_value(0.5, "source")),
        arms=100,
        groups=8,
    ),
    "useless-wide": replace(USELESS, about="31 more features of no use", noise_features=30),
    "segments-delay": replace(SEGMENTS, about="Segments, with late rewards", lag=25),
    "segments-swing": replace(SEGMENTS, about="Segments, all swinging together", swing=0.6),
    "segments-churn": replace(SEGMENTS, about="Segments, with arms replaced", replaced=6),
    "segments-drift": replace(SEGMENTS, about="Segments, drawn anew half way", eras=2),
    "segments-revenue": replace(SEGMENTS, about="Segments, with revenue", kind="revenue"),
    "segments-gaussian": replace(SEGMENTS, about="Segments, with scores", kind="gaussian"),
}
# Each file's title and the column of its classes.
DATA_SETS = {
    "shuttle": ("Statlog (Shuttle)", "Class"),
    "letters": ("Letter Recognition, by David Slate", "lettr"),
}


def labelled(name: str, folder: Path) -> Labelled:
    """One of DATA_SETS, from the UCI Machine Learning Repository as R's mlbench has it."""
    title, label = DATA_SETS[name]
    with (folder / f"{name}.csv").open(newline="") as file:
        columns = {cells[0]: cells[1:] for cells in zip(*csv.reader(file), strict=True)}
    classes = np.unique(columns.pop(label), return_inverse=True)[1]
    numbers = {heading: np.array(cells, dtype=float) for heading, cells in columns.items()}
    about = f"{title}, from the UCI Machine Learning Repository"
    return Labelled(about, numbers, classes, decisions=min(len(classes), 20_000))


def draw_world(scenario: Invented | Labelled, seed: int, run: int) -> World:
    """A run's world does not depend on how many runs there are."""
    return scenario.world(np.random.default_rng([seed, run]))
