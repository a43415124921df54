"""Choosing arms from memory. Nothing here waits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from ...bandit.beliefs import Arms
from ...bandit.evidence import Ints
from ...bandit.policies import POLICIES, Sampler, choose, choose_slate
from ..experiments.state import Experiment
from ..schemas.calls import SelectCall
from ..schemas.errors import Problem, invalid
from .unrecorded import Reason

UNDRAWN = -1
# A decision's id, its arm, and whether it is new. None if the experiment has been deleted.
Recorded = tuple[int, int, bool] | None


@dataclass(slots=True, eq=False)
class Pick:
    experiment: Experiment
    arm: int  # the writer draws an UNDRAWN one, and gives a returning visitor their own
    candidates: Arms
    visitor: int | None
    unrecorded: Reason | None
    held: Sampler | None  # which has counted it as a silence, as `experiment.pending` has


class Generators:
    """Gives each request the generator of its own (seed, worker_seed, number).

    Philox is counter-based, so setting its state is a seeding, at a fortieth of the usual cost.
    """

    def __init__(self) -> None:
        self._bits = np.random.Philox(0)
        self._generator = np.random.Generator(self._bits)
        self._key, self._counter = [0, 0], [0, 0, 0, 0]
        state = {"state": {"key": self._key, "counter": self._counter}, "buffer": [0, 0, 0, 0]}
        self._state: Any = {**self._bits.state, **state}

    def next_of(self, experiment: Experiment) -> np.random.Generator:
        """Valid until the next call."""
        self._key[:] = experiment.config.seed, experiment.worker_seed
        self._counter[2] = experiment.draws
        experiment.draws += 1
        self._bits.state = self._state
        return self._generator


def candidates_for(experiment: Experiment, call: SelectCall, now: int) -> Arms:
    arms = experiment.servable(now)
    if call.eligible is not None or call.exclude is not None:
        mask = experiment.mask(arms)
        if call.eligible is not None:
            mask &= experiment.mask(_positions(experiment, call.eligible, "eligible"))
        mask[_positions(experiment, call.exclude or [], "exclude")] = False
        arms = mask.nonzero()[0]
    if not isinstance(arms, slice) and not len(arms):
        raise Problem(
            "no_eligible_arm",
            f"No arm of {experiment.name} can be served: each is paused, retired, outside its "
            "schedule or ruled out by eligible or exclude. Activate one, or widen the request.",
        )
    return arms


def _positions(experiment: Experiment, names: list[str], field: str) -> Ints:
    return np.array([experiment.position_of(name, field) for name in names], dtype=np.int64)


def check_options(experiment: Experiment, call: SelectCall, slots: int | None) -> None:
    if experiment.sequential and call.seed is not None:
        raise invalid("seed: a sequential stream has one generator of its own. Leave seed out.")
    if slots is not None and (experiment.sequential or experiment.config.sticky):
        kind = "sequential" if experiment.sequential else "sticky"
        raise invalid(f"slots: a {kind} experiment serves no slates. Use /select.")


def sampler_of(experiment: Experiment) -> Sampler:
    if experiment.sampler is None:
        sampler = POLICIES[experiment.config.policy](experiment.model, experiment.counts)
        for arm, count in experiment.pending.items():
            sampler.add_pending(arm, count)
        experiment.sampler = sampler
    return experiment.sampler


def draw(
    sampler: Sampler, rng: np.random.Generator, arms: Arms, explore: float, slots: int | None
) -> list[int]:
    if slots is None:
        chosen = [choose(sampler, rng, arms, explore)]
    else:
        chosen = choose_slate(sampler, rng, arms, explore, slots)
    return chosen if isinstance(arms, slice) else arms[chosen].tolist()


def hold(experiment: Experiment, sampler: Sampler, arm: int) -> None:
    """Count a silence from the moment of the draw, so that a batch chooses as singles would."""
    experiment.pending[arm] = experiment.pending.get(arm, 0) + 1
    sampler.add_pending(arm)


def release(picks: list[Pick], recorded: Sequence[Recorded]) -> None:
    """The picks are now in the counts, or else never will be."""
    for pick, result in zip_longest(picks, recorded):
        if pick.held:
            experiment = pick.experiment
            if (count := experiment.pending.pop(pick.arm)) > 1:
                experiment.pending[pick.arm] = count - 1
            if not experiment.needs_fit:
                experiment.sampler = None
            elif not (result and result[2]):
                pick.held.add_pending(pick.arm, -1)
