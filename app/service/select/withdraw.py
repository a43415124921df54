"""Taking back decisions that were stored only after their page had been served without a token.

No reward could ever name them, so each would count as an impression that earned nothing.
"""

from collections.abc import Sequence

from ...store.engine.transaction import Transaction
from ...store.queries import decisions
from ...store.queries.counters import CounterUpdate
from ..experiments.beside import BesideTheReward
from .departures import Served, record_departures
from .draw import Pick, Recorded


def withdraw_decisions(
    transaction: Transaction, selects: list[tuple[Sequence[Pick], Sequence[Recorded | None]]]
) -> list[None]:
    """One stays if it has since been rewarded by its visitor, or given to them on a return."""
    made = {
        (pick.experiment.id, recorded.id): (pick, tuple(each.arm for each in picks))
        for picks, results in selects
        for pick, recorded in zip(picks, results, strict=True)
        if recorded and recorded.is_new and recorded.id is not None
    }
    events = decisions.find_events(transaction, of_decisions=list(made)).values()
    in_use = {(event.experiment, event.decision) for event in events}
    in_use.update(decisions.find_returns(transaction, made))
    found = decisions.find_decisions(transaction, made.keys() - in_use)
    counters, beside = CounterUpdate(transaction), BesideTheReward()
    alive = counters.load({(each.experiment, each.period) for each in found.values()})
    unused = {ref: each for ref, each in found.items() if ref[0] in alive and not each.renewed_at}
    departures = []
    for ref, decision in unused.items():
        (pick, arms), id = made[ref], decision.experiment
        if decision.seen:
            counters.add_impressions(id, decision.period, decision.arm, -1)
            beside.add_impression(pick.experiment, decision, -1)
        if described := pick.described:
            counters.add_targeting(id, decision.arm, -described.targeted, -described.forced)
        if decision.visitor is not None:  # their decision before this one is the latest again
            shown = () if pick.experiment.config.sticky else arms
            departures.append((Served(id, decision.visitor, shown), decision.at))
    decisions.delete_decisions(transaction, list(unused))
    record_departures(transaction, departures)
    counters.flush()
    beside.flush(transaction)
    return [None] * len(selects)
