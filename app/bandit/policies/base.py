"""What every policy offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ..arrays import ArmIndex, Arms, Counts, Floats, Rng
from ..choice import Context
from ..model import Model
from ..periods import Evidence


class Policy(ABC):
    """A policy is a class, and an instance of it is a `Sampler` for one state of the counts."""

    name: ClassVar[str]
    title: ClassVar[str]  # in tables and plots
    about: ClassVar[str]  # in the dashboard's menu
    # Whether it has a `fit`. Without one, a sampler is built anew whenever a count changes.
    needs_fit: ClassVar[bool] = False
    fits_from: ClassVar[int] = 0  # impressions, below which a fit would add nothing
    # Whether it hands over to the contextual model where visitors differ, or arms have tags.
    uses_context: ClassVar[bool] = False
    # Whether reports should show the plain posterior, because that is what it draws from.
    textbook: ClassVar[bool] = False
    even: ClassVar[bool] = False  # whether every arm has the same chance, as the log then says

    @abstractmethod
    def __init__(self, model: Model, counts: Counts, fit: Any = None) -> None:
        """Runs inside a request, so it must be quick. `fit` is the latest, if there is any.

        The counts go on changing, and belong to the caller: copy those that are kept.
        """

    @classmethod
    def fit(cls, evidence: Evidence) -> Any:
        """The slow part of learning, which runs in the background and may read the periods."""
        return None

    @abstractmethod
    def draw(self, rng: Rng, arms: Arms, context: Context = ()) -> Floats:
        """A new array with a score for each of `arms`. Highest wins; ties go to the earliest."""

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:  # noqa: B027
        """Count a decision that was just made and has no reward yet. -1 takes one back."""
