"""Holding some traffic out: the draw in memory, and each visitor's group in the transaction."""

from dataclasses import replace
from hashlib import blake2s

import numpy as np

from ...bandit.arrays import Arms, Rng
from ...clock import NEVER
from ...store.engine.transaction import Transaction
from ...store.queries.decisions import find_latest_decisions
from ...store.queries.groups import (
    Member,
    cohort_of,
    find_members,
    is_held,
    save_members,
    stretch_of,
)
from ..experiments.state import Experiment
from .draw import Pick, Split, count_of, probability_of


def split(
    experiment: Experiment,
    rng: Rng,
    visitor: str | None,
    arms: Arms,
    chosen: list[int],
    favourite: int | None,
) -> list[Split]:
    """For each arm that the policy has chosen."""
    stretches, count = experiment.status.stretches, count_of(experiment, arms)
    share, arm, _ = stretches[-1]
    inside: list[int | None]
    if arm is None:
        places = rng.choice(count, len(chosen), replace=False)
        inside = (places if isinstance(arms, slice) else arms[places]).tolist()
    else:
        servable = favourite is not None and (isinstance(arms, slice) or arm in arms)
        inside = [arm if servable else None] * len(chosen)
    held = (rng.random() if visitor is None else _lot(experiment, visitor)) < share
    return [
        Split(stretches, held, *both, favourite, count, experiment.evenness)
        for both in zip(inside, chosen, strict=True)
    ]


def _lot(experiment: Experiment, visitor: str) -> float:
    """Always the same, so that a visitor's group can be guessed while storage is down."""
    text = f"{experiment.config.seed} {experiment.name} {visitor}"
    return int.from_bytes(blake2s(text.encode(), digest_size=6).digest()) / 2**48


def assign_groups(transaction: Transaction, picks: list[Pick]) -> list[Pick]:
    """The picks as they are to be served, each with its cohort if it has one."""
    visitors = {(p.experiment.id, p.visitor) for p in picks if p.split and p.visitor is not None}
    members, joined = find_members(transaction, visitors), []
    strangers = [(*visitor, NEVER) for visitor in visitors - members.keys()]
    from_before = {ref[:2] for ref in find_latest_decisions(transaction, strangers)}
    assigned = []
    for pick in picks:
        if (drawn := pick.split) is None:
            assigned.append(pick)
            continue
        experiment, visitor = pick.experiment, (pick.experiment.id, pick.visitor or 0)
        cohort: int | None = cohort_of(len(drawn.stretches) - 1, drawn.held)
        if member := members.get(visitor):
            current = stretch_of(member.cohort) >= experiment.first_stretch
            cohort = member.cohort if current else None
        elif visitor in from_before or (experiment.config.sticky and drawn.inside is None):
            from_before.add(visitor)
            cohort = None
        elif pick.visitor is not None and cohort is not None:
            joined.append(members.setdefault(visitor, Member(*visitor, cohort)))
        assigned.append(_in_cohort(pick, drawn, cohort))
    save_members(transaction, joined)
    return assigned


def _in_cohort(pick: Pick, drawn: Split, cohort: int | None) -> Pick:
    stretches, _, inside, outside, favourite, count, evenness = drawn
    sticky = pick.experiment.config.sticky
    if cohort is None or inside is None:
        # A sticky visitor's every reward counts for their group, or a pause would cost only one.
        chance = probability_of(outside, favourite, evenness, count)
        return replace(pick, arm=outside, probability=chance, cohort=cohort if sticky else None)
    arm, candidates = inside if is_held(cohort) else outside, pick.candidates
    chance = probability_of(arm, favourite, evenness, count)
    if chance is None or stretch_of(cohort) >= len(stretches):  # another worker knows a later one
        chance = None
    else:
        share, fixed, _ = stretches[stretch_of(cohort)]
        chance += share * ((1 / count if fixed is None else arm == fixed) - chance)
    if sticky and is_held(cohort) and stretches[-1].arm is not None:
        candidates = np.array([arm])
    return replace(pick, arm=arm, candidates=candidates, probability=chance, cohort=cohort)
