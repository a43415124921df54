"""Turning picks into logged decisions, inside the writer's transaction."""

from collections import defaultdict
from typing import Any

from ...clock import NEVER
from ...store.engine.transaction import Transaction
from ...store.queries import decisions
from ...store.queries.counters import CounterUpdate
from ...store.queries.decisions import Decision
from ...store.queries.labels import save_labels
from ..experiments.features import NewLabel
from ..experiments.state import Experiment
from .draw import UNDRAWN, Pick, Recorded
from .streams import draw_in_sequence
from .visitors import StickyVisitors, may_keep


def record_decisions(transaction: Transaction, picks: list[Pick]) -> list[Recorded | None]:
    """None for a pick whose experiment has been deleted."""
    counters, now = CounterUpdate(transaction), transaction.now
    experiments = {pick.experiment for pick in picks}
    alive = counters.load((experiment.id, NEVER) for experiment in experiments)
    streamed = (
        _draw_streams(transaction, picks, alive) if any(e.sequential for e in experiments) else {}
    )
    sticky = (
        StickyVisitors(transaction, picks) if any(e.config.sticky for e in experiments) else None
    )
    results: list[Recorded | None] = []
    rows: dict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
    anonymous, renewed, new_labels = rows[()], set(), list[NewLabel]()
    for pick in picks:
        experiment, arm, at = pick.experiment, streamed.get(pick, pick.arm), now
        if experiment.id not in alive:
            results.append(None)
            continue
        visitors, earlier = sticky if sticky and pick in sticky else None, None
        if visitors and (latest := visitors.latest(pick)):
            if may_keep(pick, latest.arm):
                arm = latest.arm
                if now <= latest.window_closes(experiment.window) and latest.left_at is None:
                    if now > latest.last_served:
                        latest.renewed_at = now
                        renewed.add(latest)
                    results.append(Recorded(latest.id, arm, False))
                    continue
            # Their latest decision, even if the clock went back.
            at, earlier = max(now, latest.at), visitors.earlier_on(pick, arm)
        id = transaction.last_id = transaction.last_id + 1
        if visitors and earlier:  # their first decision on this arm stands for them
            row, first = (
                (experiment.id, id, arm, 0, earlier.period, at),
                earlier.first or earlier.id,
            )
            rows["visitor", "first"].append((*row, pick.visitor, first))
            visitors.note(pick, Decision(*row, first=first))
            results.append(Recorded(id, arm, False))
            continue
        period = counters.admit(experiment.id, len(experiment.arms))
        row = experiment.id, id, arm, experiment.counts_on_select, period, at
        if described := pick.described:
            more = {
                "visitor": pick.visitor,
                "context": described.context,
                "barred": described.barred,
            }
            more = {name: value for name, value in more.items() if value is not None}
            rows[tuple(more)].append((*row, *more.values()))
            new_labels += described.new_labels
            counters.add_targeting(experiment.id, arm, described.targeted, described.forced)
        elif pick.visitor is None:
            anonymous.append(row)
        else:
            rows[("visitor",)].append((*row, pick.visitor))
        results.append(Recorded(id, arm, True))
        if experiment.counts_on_select:
            counters.add_impressions(experiment.id, period, arm, 1)
        if visitors:
            visitors.note(pick, Decision(*row))
    decisions.add_decisions(transaction, rows)
    save_labels(transaction, (new.label for new in new_labels))
    decisions.save_decisions(transaction, renewed)
    counters.flush()
    return results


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
