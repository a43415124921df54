"""Choosing arms from memory. Nothing here waits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from ...bandit.arrays import Arms, Ints
from ...bandit.choice import Context, Sampler, choose, choose_slate
from ...bandit.policies.leader import Leader
from ...store.contexts import pack_barred
from ..experiments.features import NewLabel, StoredLabels
from ..experiments.state import EVERY_ARM, Experiment
from ..schemas.calls import SelectCall
from ..schemas.errors import Problem, invalid
from .unrecorded import Reason

UNDRAWN = -1
_SHUFFLER = np.random.default_rng()


@dataclass(slots=True)
class Recorded:
    id: int
    arm: int
    is_new: bool  # or else a sticky visitor has returned, which is no new impression


@dataclass(slots=True, eq=False)
class Pick:
    experiment: Experiment
    arm: int  # the writer draws an UNDRAWN one, and gives a returning visitor their own
    candidates: Arms
    visitor: int | None
    unrecorded: Reason | None
    held: bool  # whether the learner counts it as a pending impression
    described: "Description | None" = None


@dataclass(slots=True)
class Description:
    """What a request said about its visitor, as it is stored."""

    context: bytes | None
    barred: bytes | None  # the arms that `eligible` or `exclude` ruled out
    new_labels: Sequence[NewLabel]
    targeted: bool  # whether either had a say in a choice among arms
    forced: bool  # whether the request left only one arm


class Generators:
    """Gives each request the generator of its own (seed, worker seed, number).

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
        learner = experiment.learner
        self._key[:] = experiment.config.seed, learner.seed
        self._counter[2] = learner.draws
        learner.draws += 1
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


def barred_from(experiment: Experiment, candidates: Arms, now: int) -> bytes | None:
    barred = experiment.mask(experiment.servable(now)) & ~experiment.mask(candidates)
    return pack_barred(barred) if barred.any() else None


def _positions(experiment: Experiment, names: list[str], field: str) -> Ints:
    return np.array([experiment.position_of(name, field) for name in names], dtype=np.int64)


def check_options(experiment: Experiment, call: SelectCall, slots: int | None) -> None:
    if experiment.sequential and call.seed is not None:
        raise invalid("seed: a sequential stream has one generator of its own. Leave seed out.")
    if slots is not None and (experiment.sequential or experiment.config.sticky):
        kind = "sequential" if experiment.sequential else "sticky"
        raise invalid(f"slots: a {kind} experiment serves no slates. Use /select.")


def draw(
    sampler: Sampler,
    rng: np.random.Generator,
    arms: Arms,
    explore: float,
    slots: int | None,
    context: Context = (),
) -> list[int]:
    if slots is None:
        chosen = [choose(sampler, rng, arms, explore, context)]
    else:
        chosen = choose_slate(sampler, rng, arms, explore, slots, context)
    return chosen if isinstance(arms, slice) else arms[chosen].tolist()


def rank(experiment: Experiment, sampler: Sampler, arms: Arms, slots: int | None) -> list[int]:
    """Like `draw` from a `Leader`, but with the default arm before all others."""
    scores = sampler.draw(_SHUFFLER, EVERY_ARM)
    if experiment.config.default_arm is not None:
        scores[experiment.positions[experiment.config.default_arm]] = np.inf
    return draw(Leader(experiment.model, experiment.counts, scores), _SHUFFLER, arms, 0, slots)


def release(picks: list[Pick], results: Sequence[Recorded | None], labels: StoredLabels) -> None:
    """The picks are now in the counts, or else never will be."""
    for pick, recorded in zip_longest(picks, results):
        is_new = bool(recorded and recorded.is_new)
        if pick.held:
            pick.experiment.learner.release(pick.arm, is_new)
        if is_new and pick.described and pick.described.new_labels:
            labels.note(pick.described.new_labels)
