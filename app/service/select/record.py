"""Turning picks into logged decisions, inside the writer's transaction."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from ...clock import NEVER
from ...store.engine.transaction import Transaction
from ...store.queries import decisions
from ...store.queries.counters import CounterUpdate
from ...store.queries.decisions import Decision
from ...store.queries.labels import save_labels
from ...store.queries.lineups import save_lineups
from ..experiments.beside import BesideTheReward
from ..experiments.features import NewLabel
from ..experiments.state import Experiment
from .draw import UNDRAWN, Pick, Recorded
from .holdout import assign_groups
from .streams import draw_in_sequence
from .visitors import StickyVisitors, may_keep, own_arm, under_aliases

_LOGGED = "probability", "lineup"


def record_decisions(transaction: Transaction, picks: list[Pick]) -> list[Recorded | None]:
    """None for a pick whose experiment has been deleted."""
    counters, now = CounterUpdate(transaction), transaction.now
    experiments = {pick.experiment for pick in picks}
    alive = counters.load((experiment.id, NEVER) for experiment in experiments)
    signed_out: Collection[Pick] = ()
    if counters.linked:
        picks, signed_out = under_aliases(transaction, picks)
    if any(e.status.stretches for e in experiments):
        picks = assign_groups(transaction, picks)
    streamed = (
        _draw_streams(transaction, picks, alive) if any(e.sequential for e in experiments) else {}
    )
    sticky = (
        StickyVisitors(transaction, picks) if any(e.config.sticky for e in experiments) else None
    )
    results: list[Recorded | None] = []
    rows: dict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
    plain, renewed, new_labels = rows[_LOGGED], set(), list[NewLabel]()
    beside, id = BesideTheReward(), transaction.last_id
    for pick in picks:
        experiment, arm, at = pick.experiment, streamed.get(pick, pick.arm), now
        if experiment.id not in alive:
            results.append(None)
            continue
        visitors, earlier = sticky if sticky and pick in sticky else None, None
        if visitors and pick in signed_out:
            results.append(Recorded(None, own_arm(pick, visitors.latest(pick)), False))
            continue
        if visitors and (latest := visitors.latest(pick)):
            if may_keep(pick, latest.arm):
                arm = latest.arm
                if now <= latest.window_closes(experiment.window) and latest.left_at is None:
                    if now >= latest.last_served:
                        latest.renewed_at = now
                        renewed.add(latest)
                    results.append(Recorded(latest.id, arm, False))
                    continue
            # Their latest decision, even if the clock went back.
            at, earlier = max(now, latest.at), visitors.earlier_on(pick, arm)
        id += 1
        if visitors and earlier:  # their first decision on this arm stands for them
            row, first = (
                (experiment.id, id, arm, 0, earlier.period, at),
                earlier.first or earlier.id,
            )
            rows["visitor", "first", "cohort"].append((*row, pick.visitor, first, pick.cohort))
            visitors.note(pick, Decision(*row, first=first))
            results.append(Recorded(id, arm, False))
            continue
        period = counters.admit(experiment.id, experiment.live_arms)
        row = experiment.id, id, arm, experiment.counts_on_select, period, at
        logged = *row, pick.probability, pick.lineup.id
        if pick.described or pick.split or experiment.metrics:
            more = _more_columns(pick)
            rows[*_LOGGED, *more].append((*logged, *more.values()))
            if described := pick.described:
                new_labels += described.new_labels
                counters.add_targeting(experiment.id, arm, described.targeted, described.forced)
            if experiment.counts_on_select and (pick.split or experiment.metrics):
                made = Decision(*row, visitor=pick.visitor, cohort=pick.cohort)
                made.metrics = more.get("metrics")
                beside.add_impression(experiment, made)
        elif pick.visitor is None:
            plain.append(logged)
        else:
            rows[*_LOGGED, "visitor"].append((*logged, pick.visitor))
        results.append(Recorded(id, arm, True))
        if experiment.counts_on_select:
            counters.add_impressions(experiment.id, period, arm, 1)
        if visitors:
            visitors.note(pick, Decision(*row))
    transaction.last_id = id
    decisions.add_decisions(transaction, rows)
    save_lineups(transaction, [pick.lineup for pick in picks if pick.lineup.unsaved])
    save_labels(transaction, (new.label for new in new_labels))
    decisions.save_decisions(transaction, renewed)
    counters.flush()
    beside.flush(transaction)
    return results


def _more_columns(pick: Pick) -> dict[str, Any]:
    more: dict[str, Any] = {}
    if pick.visitor is not None:
        more["visitor"] = pick.visitor
    if pick.described and pick.described.context:
        more["context"] = pick.described.context
    if pick.described and pick.described.barred:
        more["barred"] = pick.described.barred
    if pick.cohort is not None:
        more["cohort"] = pick.cohort
    if pick.experiment.metrics:
        more["metrics"] = pick.experiment.metrics
    return more


def _draw_streams(transaction: Transaction, picks: list[Pick], alive: set[int]) -> dict[Pick, int]:
    waiting: dict[Experiment, list[Pick]] = defaultdict(list)
    for pick in picks:
        if pick.arm == UNDRAWN and pick.experiment.id in alive:
            waiting[pick.experiment].append(pick)
    drawn: dict[Pick, int] = {}
    for experiment, own in waiting.items():
        arms = draw_in_sequence(transaction, experiment, [pick.candidates for pick in own])
        drawn.update(zip(own, arms, strict=True))
    return drawn
