"""A log as arrays, with a row for each impression."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...bandit.arrays import Flags, Floats, Ints
from ...bandit.context.sample import Values

NO_ARM = -1


@dataclass(frozen=True)
class Log:
    kind: str
    arms: list[str]
    arm: Ints
    value: Floats
    probability: Floats | None  # NaN where it is not known; None for a test with fixed shares
    visitor: Ints  # numbered from 0; a row that names no visitor has one of its own
    candidates: Ints  # a row of `candidate_sets`
    candidate_sets: Flags  # by (set, arm); the first set has every arm that was served
    features: Mapping[str, Values] = field(default_factory=dict)
    target: Ints | None = None  # NO_ARM where it names none of `arms`
    day: Ints | None = None  # equal for the rows of one day
    notes: list[str] = field(default_factory=list)  # what the reader left out or assumed
    too_early: bool = False  # every row may still be waiting for its reward

    def __len__(self) -> int:
        return len(self.arm)

    def could_serve(self, arm: int | Ints) -> Flags:
        """For each row, whether this arm, or the row's own of these, was a candidate."""
        could: Flags = self.candidate_sets[self.candidates, arm] & (arm != NO_ARM)
        return could
