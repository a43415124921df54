"""What is assumed about an experiment's rewards: their kind, and each arm's prior."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from .arrays import ArmIndex, Arms, Counts, Flags, Floats, Rng
from .context.families import Family
from .context.sample import Stated
from .estimation.inputs import Inputs
from .shapes import Shape


@dataclass(slots=True)
class Model:
    kind: Kind
    alpha: Floats  # Beta prior on the chance of a hit
    beta: Floats
    own_prior: Flags  # whether the user chose this arm's alpha and beta
    textbook: bool = False  # whether reports keep to these priors, or learn the default one
    retired: int = 0  # how many of the arms will never be served again

    @classmethod
    def plain(cls, kind: Kind, arms: int) -> Self:
        """Beta(1, 1) for every arm."""
        return cls(kind, np.ones(arms), np.ones(arms), np.zeros(arms, dtype=bool))


class Belief(Protocol):
    """A distribution over each arm's mean reward."""

    @property
    def mean(self) -> Floats:
        """NaN where nothing is known."""

    @property
    def sd(self) -> Floats: ...

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        """One plausible mean reward for each of `arms`, in their order."""

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:
        """Count a decision that was just made and has no reward yet."""

    def shape(self) -> Shape: ...


class Bounds(Protocol):
    def __call__(self, impressions: Floats, reach: Floats, rng: Rng, arms: Arms) -> Floats:
        """For `arms`, which have these impressions. A bonus is sqrt(reach / trials)."""


class Words(NamedTuple):
    """What a kind's figures are called."""

    goal: str  # the kind's name in the dashboard
    hint: str
    rewards: str  # as they are sent
    hits: str
    mean: str
    hits_field: str  # in the API
    total_field: str | None = None  # where the API and the dashboard show the sum of the rewards
    style: str = "f"  # how a mean is written: as a plain number, or with "%" as a percentage

    @property
    def adds_up(self) -> bool:
        """Whether a sum of the rewards means anything, as that of scores does not."""
        return self.style == "%" or self.total_field is not None


class Setting(NamedTuple):
    """How the dashboard asks for one of a kind's fields, from that field's `metadata`."""

    label: str
    hint: str = ""


class Noise(NamedTuple):
    """How each arm's rewards vary from trial to trial."""

    variance: Floats
    jump: Floats  # what one hit is worth, where hits can be rare, and otherwise 0
    freedom: Floats | None = None  # degrees of freedom, where the variance is only estimated

    @property
    def unit(self) -> Floats:
        """In which the test for a winner measures rewards."""
        return self.jump if self.jump.any() else np.sqrt(self.variance)


@dataclass(frozen=True)
class Kind(ABC):
    """All that differs between kinds of reward. A subclass's fields are its settings."""

    name: ClassVar[str]
    words: ClassVar[Words]
    family: ClassVar[Family]  # how the contextual model fits it
    # What a reward is worth if it gives no value. Where there is such a thing, a page or a link
    # may report it, and no two reports can disagree about an amount.
    click_value: ClassVar[float | None] = None
    observed_fields: ClassVar[tuple[str, ...]] = ("value",)  # that an observation must give

    @property
    @abstractmethod
    def ceiling(self) -> float | None:
        """The most that a decision can earn where no reward means 0, and otherwise None."""

    @classmethod
    def settings(cls) -> dict[str, Setting]:
        return {
            field.name: Setting(**{"label": field.name, **field.metadata}) for field in fields(cls)
        }

    # Values. A ValueError's message is for the caller, and has {} for the experiment's name.

    def check_settings(self) -> None:  # noqa: B027
        """For new experiments only, so that no rule can keep a stored one from opening."""

    def check_prior(self) -> None:  # noqa: B027
        """Raises ValueError if arms cannot have Beta priors of their own."""

    def checked(self, value: float | None) -> float:
        """A reward's value, as it is stored."""
        if value is None or isinstance(value, bool):
            raise ValueError(f"value: {{}} has {self.name} rewards, so a number is required.")
        return value

    def observed(
        self, impressions: int | None, successes: int | None, value: float | None
    ) -> tuple[int, float]:
        """An observation's impressions and value, as they are stored."""
        if impressions is not None or successes is not None:
            raise ValueError(
                f"impressions: {{}} has {self.name} rewards, so send a row for each visit, with "
                "its value."
            )
        return 1, self.checked(value)

    def rewards_in(self, observed: float) -> tuple[float, int]:
        """The reward that an observation's stored value stands for, and how many times."""
        return observed, 1

    def describe(self, impressions: int, observed: float) -> str:
        """A stored observation, for a message."""
        return f"{observed:.15g}"

    @abstractmethod
    def counted(self, value: float | None) -> float | None:
        """What a decision's reward counts as, or None if it is no hit."""

    @abstractmethod
    def takes_several(self, sticky: bool) -> bool:
        """Whether one decision can have several rewards, told apart by their ids."""

    @staticmethod
    @abstractmethod
    def combined(values: Sequence[float], weights: Sequence[int]) -> float:
        """Several rewards of one decision or one visitor, as one.

        A value that was itself combined has the number of its rewards as its weight.
        """

    def summed(self, counted: float) -> tuple[float, ...]:
        """The numbers of a hit whose means and scatters `Counts` keeps."""
        return (counted,)

    def tallies(self, impressions: float, hits: float, total: float) -> dict[str, float]:
        """An arm's counts, as the API shows them."""
        tallies: dict[str, float] = {"impressions": int(impressions)}
        tallies[self.words.hits_field] = int(hits)
        if self.words.total_field:
            # Rounded, since the last digits of a float would show as fractions of a cent.
            tallies[self.words.total_field] = float(f"{total:.14g}") if hits else 0.0
        return tallies

    def parameters(self, model: Model, counts: Counts) -> dict[str, Floats]:
        """What else the API shows of each arm's posterior."""
        return {}

    # Maths

    @abstractmethod
    def trials[Tally: (int, Floats)](self, impressions: Tally, hits: Tally) -> Tally:
        """What a mean reward is an average over."""

    def totals(self, counts: Counts) -> Floats:
        """The sum of each arm's rewards."""
        return counts.hits * counts.mean

    def cells(self, counts: Counts) -> Floats:
        """Each arm's whole life as one cell, by (arm, field)."""
        return np.stack([counts.impressions, counts.hits, self.totals(counts)], axis=-1)

    @abstractmethod
    def posterior(self, model: Model, counts: Counts) -> Belief:
        """The textbook belief, from lifetime counts."""

    @abstractmethod
    def upper_bounds(self, counts: Counts) -> Bounds:
        """UCB's scores."""

    @abstractmethod
    def inputs(self, model: Model, counts: Counts, cells: Floats, inner_effects: Floats) -> Inputs:
        """Cells by (run, period, arm, field) and their merge corrections, ready to be fitted."""

    @abstractmethod
    def learned_posterior(self, model: Model, counts: Counts) -> Belief:
        """The `posterior`, from a prior learned from the other arms where the user gave none."""

    @abstractmethod
    def stated(self, model: Model, counts: Counts) -> Stated:
        """The user's own priors and settings, for the contextual model."""

    def in_rewards(self, counts: Counts, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """Turns an estimate that was fitted to the `inputs` into one of the mean reward."""
        return mean, sd

    @abstractmethod
    def scores(self, counts: Counts, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """An estimate of the mean reward on a scale where it is close to normal.

        NaN marks an arm that must be tried before it can be scored.
        """

    @abstractmethod
    def shape(self, mean: Floats, sd: Floats) -> Shape:
        """A distribution of mean rewards that has these moments."""

    def least_interval(self, counts: Counts) -> tuple[Floats, Floats] | None:
        """What a 95% interval must hold at least, where the posterior alone can be too sure."""
        return None

    @abstractmethod
    def noise(self, counts: Counts) -> Noise: ...

    @abstractmethod
    def null_variance(
        self, counts: Counts, leader: int, unit: Floats, means: Floats, trials: Floats
    ) -> Floats:
        """The variance of a trial, in `unit`s squared, if the leader equals its rival.

        `means` and `trials` are of the two together, by (period, rival).
        """
