"""An additive model, fitted one term at a time by Newton's method (backfitting)."""

from dataclasses import dataclass, field

import numpy as np

from ...arrays import Floats, Ints
from ..families import Family
from ..sample import Sample
from .shrinkage import VARIANCES, Posterior, independent, related, shared

# The log prior of each spread. Arms always differ a little, and a tag may or may not matter.
ARM_PRIOR = np.array([-60, -1.4, -0.3, 0, -0.5, -1.6, -3, -4])
TAG_PRIOR = np.array([1, -1.4, -0.3, 0, -0.5, -1.6, -3, -4])


@dataclass(slots=True)
class Term:
    """The effects of one way to divide the visitors into cells."""

    cells: Ints  # (rows,)
    size: int
    prior: Floats  # the log prior of each spread between groups of arms
    basis: Floats | None = None  # None if the cells are unrelated
    features: dict[str, Ints] = field(default_factory=dict)  # what each code adds to the cell
    tables: dict[int, Posterior] = field(default_factory=dict)  # by grouping
    common: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.common = np.zeros(self.size)

    @property
    def chance(self) -> float:
        """That these cells differ in which arms they like."""
        return max((float(table.odds[1:].sum()) for table in self.tables.values()), default=0.0)

    @property
    def importance(self) -> float:
        """The expected variance of these cells' effects between arms."""
        return sum(float(table.odds @ VARIANCES) for table in self.tables.values())


class Control(Term):
    """A term that moves all arms alike. Its `prior` is that of the spread between its cells."""

    extra_variance: Floats  # by arm


class Regression:
    """`groupings` give each arm's group: first the arm itself, then its value of each tag."""

    def __init__(self, sample: Sample, family: Family, groupings: list[Ints], sigma: float) -> None:
        arm, weight = sample.arm, sample.weight
        self.family, self.arm, self.weight, self.groupings = family, arm, weight, groupings
        self.scaled = family.scale(family.clipped(sample.outcome), weight, sigma)
        self.predictor = np.full(len(arm), self.scaled.start)
        self.arms = len(groupings[0])
        self.levels = Term(np.zeros_like(arm), 1, ARM_PRIOR)  # what holds for every visitor
        self.dispersion = 1.0
        self._slopes: tuple[Floats, Floats] | None = None

    def slopes(self) -> tuple[Floats, Floats]:
        """The curvature and the gradient of each row's log likelihood."""
        if self._slopes is None:
            mean, weight = self.family.mean(self.predictor), self.weight / self.dispersion
            self._slopes = weight * self.family.slope(mean), weight * (self.scaled.outcome - mean)
        return self._slopes

    def learn_dispersion(self) -> None:
        """How much noisier the rows are than the link implies, their weights included."""
        curvature, gradient = self.slopes()
        # One more row that fits nothing keeps a handful of rows from looking free of noise.
        unfitted = (self.scaled.outcome**2).sum() / max(len(gradient), 1)
        noise = self.dispersion**2 * (gradient @ gradient) + unfitted
        found = noise / (self.dispersion * curvature.sum() + 1e-9)
        self.dispersion, self._slopes = max(float(found), self.scaled.least_dispersion), None

    def by_cell_and_arm(self, cells: Ints, size: int, *columns: Floats) -> list[Floats]:
        """The sums of each of the `columns`, or else of the curvature and the gradient."""
        slots = cells * self.arms + self.arm
        return [
            np.bincount(slots, each, size * self.arms).reshape(size, -1).astype(float, copy=False)
            for each in columns or self.slopes()
        ]

    def level_variance(self, grouping: int) -> float:
        """The prior variance of a group's level."""
        return float(self.levels.tables[grouping].odds @ VARIANCES)

    def update(self, term: Term, least_chance: float = 0) -> bool:
        """Take one step, unless a new term's chance proves to be below `least_chance`."""
        curvature, gradient = self.by_cell_and_arm(term.cells, term.size)
        move, shifts = np.zeros_like(gradient), {}
        # Tags go first, so that arms do not each learn alone what they share.
        for index in reversed(range(len(self.groupings))):
            groups = self.groupings[index]
            precision, pull = (_by_group(each, groups) for each in (curvature, gradient))
            change, shifts[index] = self._step(term, index, precision, pull)
            move += change[:, groups]
            gradient = gradient - curvature * change[:, groups]
        if term.chance < least_chance:
            return False
        for index, shift in shifts.items():
            self.levels.tables[index].mean[0] += shift
        self._move(term, move)
        return True

    def update_control(self, term: Control) -> None:
        precision, gradient = self.by_cell_and_arm(term.cells, term.size)
        total, level = gradient + precision * term.common[:, None], self.levels.tables[0].mean[0]
        found = shared(precision, total, term.prior, level, self.level_variance(0))
        common, shift, term.extra_variance = found
        change = (common - term.common)[:, None] + shift
        share = self._share(change, precision)
        term.common += share * (common - term.common)
        level += share * shift
        self._move(term, share * change)

    def _share(self, change: Floats, precision: Floats) -> float:
        """How much of a step is safe to take."""
        longest = float((abs(change) * (precision > 0)).max())
        return min(1.0, self.family.longest_step / max(longest, 1e-9))

    def _move(self, term: Term, change: Floats) -> None:
        self.predictor += change.take(term.cells * self.arms + self.arm)
        self._slopes = None

    def _step(
        self, term: Term, grouping: int, precision: Floats, gradient: Floats
    ) -> tuple[Floats, Floats]:
        """Renew one table. Returns the predictor's change, and the levels' part in it."""
        old = term.tables[grouping].mean if grouping in term.tables else np.zeros_like(gradient)
        total = gradient + precision * (term.common[:, None] + old)
        if term.basis is None:
            prior = TAG_PRIOR if term is self.levels and grouping else term.prior
            found = independent(precision, total, prior)
        else:
            level, variance = self.levels.tables[grouping].mean[0], self.level_variance(grouping)
            found = related(precision, total, term.prior, term.basis, level, variance)
        change = (found.common - term.common)[:, None] + found.mean - old + found.shift
        share = self._share(change, precision)
        term.common = term.common + share * (found.common - term.common)
        term.tables[grouping] = found._replace(mean=old + share * (found.mean - old))
        return share * change, share * found.shift


def _by_group(table: Floats, groups: Ints) -> Floats:
    size = int(groups[-1]) + 1  # the last arm stands for new ones, and is in the last group
    if size == len(groups):
        return table
    slots = np.arange(len(table))[:, None] * size + groups
    return np.bincount(slots.ravel(), table.ravel()).reshape(-1, size).astype(float, copy=False)
