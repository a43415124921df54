"""Choosing arms from memory. Nothing here waits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...bandit.arrays import Arms, Ints
from ...bandit.choice import Context, Sampler, chance_of, choose, choose_slate
from ...bandit.policies.leader import Leader
from ...store.contexts import pack_barred
from ...store.queries.lineups import Lineup
from ...store.rows import Stretch
from ..experiments.features import NewLabel, StoredLabels
from ..experiments.state import EVERY_ARM, Experiment
from ..schemas.calls import SelectCall
from ..schemas.errors import Problem, invalid
from .unrecorded import Reason

UNDRAWN = -1
_SHUFFLER = np.random.default_rng()


@dataclass(slots=True)
class Recorded:
    id: int | None  # None if the caller may not have the visitor's decision
    arm: int
    is_new: bool  # or else a sticky visitor has returned, which is no new impression


@dataclass(slots=True, eq=False)
class Pick:
    experiment: Experiment
    arm: int  # the writer draws an UNDRAWN one, and gives a returning visitor their own
    candidates: Arms
    visitor: int | None
    unrecorded: Reason | None
    pending: bool  # whether the learner counts it as a pending impression
    probability: float | None
    lineup: Lineup
    described: Description | None = None
    keyless: bool = False  # set only where there is a visitor
    split: Split | None = None
    cohort: int | None = None


class Split(NamedTuple):
    """Both outcomes of a select under a holdout. The writer knows a returning visitor's group."""

    stretches: Sequence[Stretch]  # up to the one in force
    held: bool  # if this is a new visitor
    inside: int | None  # None if the request cannot be served the holdout's arm
    outside: int
    favourite: int | None  # the policy's own choice; a slate has none
    candidates: int
    evenness: float


@dataclass(slots=True)
class Description:
    """What a request said about its visitor, as it is stored."""

    context: bytes | None
    barred: bytes | None  # the arms that `eligible` or `exclude` ruled out
    new_labels: Sequence[NewLabel]
    targeted: bool  # whether either had a say in a choice among arms
    forced: bool  # whether the request left only one arm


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
) -> tuple[list[int], int | None]:
    """The arms to serve and, unless they are a slate, the policy's own favourite."""
    if slots is not None:
        slate = choose_slate(sampler, rng, arms, explore, slots, context)
        return slate if isinstance(arms, slice) else arms[slate].tolist(), None
    chosen, favourite = choose(sampler, rng, arms, explore, context)
    if isinstance(arms, slice):
        return [chosen], favourite
    return [int(arms[chosen])], int(arms[favourite])


def count_of(experiment: Experiment, arms: Arms) -> int:
    return len(experiment.arms) if isinstance(arms, slice) else len(arms)


def probability_of(arm: int, favourite: int | None, evenness: float, arms: int) -> float | None:
    if favourite is None and evenness < 1:
        return None
    return chance_of(arm == favourite, evenness, arms)


def rank(
    experiment: Experiment, sampler: Sampler, arms: Arms, slots: int | None, context: Context = ()
) -> list[int]:
    """The best by a sampler that leaves nothing to chance, but the default arm before all."""
    scores = sampler.draw(_SHUFFLER, EVERY_ARM, context)
    if (default := experiment.default_arm) is not None:
        scores[default] = np.inf
    return draw(Leader(experiment.model, experiment.counts, scores), _SHUFFLER, arms, 0, slots)[0]


def release(picks: list[Pick], results: Sequence[Recorded | None], labels: StoredLabels) -> None:
    """The picks are now in the counts, or else never will be."""
    for pick, recorded in zip_longest(picks, results):
        is_new = bool(recorded and recorded.is_new)
        if pick.pending:
            pick.experiment.learner.release(pick.arm, is_new)
        if is_new and pick.described and pick.described.new_labels:
            labels.note(pick.described.new_labels)
        if is_new:
            pick.lineup.unsaved = None
