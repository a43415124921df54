"""Working on some of an experiment's arms, as if it had no others."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import ArmIndex, Arms, Counts, Floats, Ints, Rng
from .choice import Context, Sampler
from .model import Model


@dataclass(frozen=True, slots=True, eq=False)
class Subset:
    """An arm has a position in the experiment, and a place in the subset."""

    positions: Ints  # rising
    total: int

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def is_whole(self) -> bool:
        return len(self.positions) == self.total

    def places(self, positions: Ints) -> Ints:
        """-1 for an arm that is not in it."""
        places = self.positions.searchsorted(positions)
        return np.where(self.positions.take(places, mode="clip") == positions, places, -1)

    def runs(self) -> list[tuple[int, int]]:
        """The first and the last of each stretch of neighbouring positions."""
        ends = np.flatnonzero(np.diff(self.positions) > 1)
        firsts, lasts = self.positions[[0, *ends + 1]], self.positions[[*ends, -1]]
        return list(zip(firsts.tolist(), lasts.tolist(), strict=True))

    def take[Array: NDArray[Any]](self, values: Array) -> Array:
        """A copy."""
        taken: Array = values[self.positions]
        return taken

    def spread(self, values: NDArray[Any], others: float) -> NDArray[Any]:
        """From an entry for each place to one for each position."""
        spread = np.full(self.total, others, values.dtype)
        spread[self.positions] = values
        return spread

    def counts(self, counts: Counts) -> Counts:
        return Counts(*(self.take(getattr(counts, field.name)) for field in fields(Counts)))

    def model(self, model: Model) -> Model:
        alpha, beta, own = self.take(model.alpha), self.take(model.beta), self.take(model.own_prior)
        retired = model.retired - (self.total - len(self))
        return replace(model, alpha=alpha, beta=beta, own_prior=own, retired=max(retired, 0))


class SubsetSampler:
    """A sampler that was built for a subset, called with the positions of arms."""

    def __init__(self, sampler: Sampler, subset: Subset) -> None:
        self._sampler, self._subset = sampler, subset

    def draw(self, rng: Rng, arms: Arms, context: Context = ()) -> Floats:
        if isinstance(arms, slice):
            return self._subset.spread(self._sampler.draw(rng, arms, context), -np.inf)
        # A candidate that has just been retired borrows a neighbour's score.
        return self._sampler.draw(rng, self._subset.positions[:-1].searchsorted(arms), context)

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:
        positions = self._subset.positions
        place = int(positions.searchsorted(arm))
        if place < len(positions) and positions[place] == arm:  # it may just have been retired
            self._sampler.add_pending(place, count)
