"""Every arm has the same chance: a plain A/B test."""

from ..arrays import Arms, Counts, Floats, Rng
from ..choice import Context
from ..model import Model
from .base import Policy


class Uniform(Policy):
    name, title, about = "uniform", "Random", "An even split, as in an A/B test"
    even = True

    def __init__(self, model: Model, counts: Counts, fit: None = None) -> None:
        self._arms = counts.hits  # only for its shape

    def draw(self, rng: Rng, arms: Arms, context: Context = ()) -> Floats:
        return rng.random(self._arms[arms].shape)
