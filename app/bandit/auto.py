"""The default policy."""

from dataclasses import dataclass

from .beliefs import Arm, Arms, Belief, Rng, posterior
from .evidence import Counts, Floats, Model
from .periods import Periods


@dataclass(slots=True)
class Fit:
    mean: Floats
    sd: Floats
    since: int
    belief: Belief

    def draw(self, rng: Rng, arms: Arms) -> Floats:
        return self.belief.draw(rng, arms)

    def add_silence(self, arm: Arm, count: int = 1) -> None:
        self.belief.add_silence(arm, count)


def fit(model: Model, counts: Counts, periods: Periods) -> Fit:
    belief = posterior(model, counts)
    return Fit(belief.mean, belief.sd, 0, belief)
