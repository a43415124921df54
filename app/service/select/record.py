"""Turning picks into logged decisions, inside the writer's transaction."""

from collections import defaultdict

from ...clock import NEVER
from ...store.engine.transaction import Transaction
from ...store.queries import decisions
from ...store.queries.counters import CounterUpdate
from ...store.queries.decisions import Decision
from ..experiments.state import Experiment
from .draw import UNDRAWN, Pick, Recorded
from .streams import draw_in_sequence

VisitorRef = tuple[int, int, int]


def record_decisions(transaction: Transaction, picks: list[Pick]) -> list[Recorded | None]:
    """None for a pick whose experiment has been deleted."""
    counters, now = CounterUpdate(transaction), transaction.now
    experiments = {pick.experiment for pick in picks}
    alive = counters.load((experiment.id, NEVER) for experiment in experiments)
    streamed = (
        _draw_streams(transaction, picks, alive) if any(e.sequential for e in experiments) else {}
    )
    visits = _visits(picks) if any(e.config.sticky for e in experiments) else {}
    latest = decisions.find_latest_decisions(transaction, set(visits.values()))
    results: list[Recorded | None] = []
    anonymous, identified, renewed = [], [], set()
    for pick in picks:
        experiment, arm = pick.experiment, streamed.get(pick, pick.arm)
        if experiment.id not in alive:
            results.append(None)
            continue
        visit = visits.get(pick)
        previous = latest.get(visit) if visit else None
        if previous and _may_keep(pick, previous.arm):
            arm = previous.arm
            if now <= previous.window_closes(experiment.window):
                if now > (previous.renewed_at or previous.at):
                    previous.renewed_at = now
                    renewed.add(previous)
                results.append(Recorded(previous.id, arm, False))
                continue
        id = transaction.last_id = transaction.last_id + 1
        period = counters.admit(experiment.id, len(experiment.arms))
        at = max(now, previous.at) if previous else now  # their latest, even if the clock went back
        row = experiment.id, id, arm, experiment.counts_on_select, period, at
        if pick.visitor is None:
            anonymous.append(row)
        else:
            identified.append((*row, pick.visitor))
        results.append(Recorded(id, arm, True))
        if experiment.counts_on_select:
            counters.add_impressions(experiment.id, period, arm, 1)
        if visit:
            latest[visit] = Decision(*row)
    decisions.add_decisions(transaction, anonymous, identified)
    decisions.save_decisions(transaction, renewed)
    counters.flush()
    return results


def own_arms(transaction: Transaction, picks: list[Pick]) -> list[int]:
    """The arm that each sticky visitor already has, or else the pick's. Records nothing."""
    visits = _visits(picks)
    latest = decisions.find_latest_decisions(transaction, set(visits.values()))
    previous = [latest.get(visits[pick]) for pick in picks]
    return [
        decision.arm if decision and _may_keep(pick, decision.arm) else pick.arm
        for pick, decision in zip(picks, previous, strict=True)
    ]


def _visits(picks: list[Pick]) -> dict[Pick, VisitorRef]:
    return {
        pick: (pick.experiment.id, pick.visitor, NEVER)
        for pick in picks
        if pick.visitor is not None and pick.experiment.config.sticky
    }


def _may_keep(pick: Pick, arm: int) -> bool:
    added_elsewhere = arm >= len(pick.experiment.arms)  # the change feed will bring it
    return isinstance(pick.candidates, slice) or added_elsewhere or arm in pick.candidates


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
