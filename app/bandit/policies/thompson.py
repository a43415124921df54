"""Thompson sampling (Thompson, 1933): serve the best of one draw from each arm's posterior."""

from ..arrays import ArmIndex, Arms, Counts, Floats, Rng
from ..choice import Context
from ..model import Model
from .base import Policy


class Thompson(Policy):
    name, title, about = "thompson", "Thompson", "Textbook Thompson sampling"
    textbook = True

    def __init__(self, model: Model, counts: Counts, fit: None = None) -> None:
        self._belief = model.kind.posterior(model, counts)

    def draw(self, rng: Rng, arms: Arms, context: Context = ()) -> Floats:
        return self._belief.draw(rng, arms)

    def add_pending(self, arm: ArmIndex, count: int = 1) -> None:
        self._belief.add_pending(arm, count)
