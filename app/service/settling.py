"""Applying rewards and impressions inside the writer's transaction, each exactly once.

The transaction holds the one write lock, so what it reads cannot change under it.
"""

from collections import defaultdict
from math import fsum
from typing import Any, Literal

from ..store import log
from ..store.ledger import FOR_EVER, Ledger
from ..store.log import Decision, Event, Ref
from ..store.session import Session
from ..store.transaction import Transaction
from . import amounts
from .claims import Claim
from .clock import SKEW, to_text
from .problems import Problem, invalid, unknown_decision

Status = Literal["counted", "duplicate"]


def settle(transaction: Transaction, claims: list[Claim]) -> list[Status | Problem]:
    settlement = Settlement(transaction, claims)
    settlement.save()
    return settlement.outcomes


def _event_key(claim: Claim) -> str | None:
    """A reward by visitor is tied to the decision it first found, even if it has no id."""
    if claim.id is not None:
        return f"#{claim.id}"
    return None if claim.visitor is None else f"@{claim.visitor} {claim.at}"


class Settlement:
    """Reads all that the claims touch, judges them in order, and writes back what changed."""

    def __init__(
        self, transaction: Transaction, claims: list[Claim], draft: Session | None = None
    ) -> None:
        self._transaction, self._ledger, self._draft = transaction, Ledger(transaction), draft
        keys = {(claim.experiment.id, key) for claim in claims if (key := _event_key(claim))}
        self._events = self._find_events(keys=list(keys))
        refs = {(c.experiment.id, c.decision) for c in claims if c.decision is not None}
        refs.update((event.experiment, event.decision) for event in self._events.values())
        self._decisions = log.find_decisions(transaction, refs)
        self._by_visitor = self._find_by_visitor([c for c in claims if c.visitor is not None])
        if draft:
            self._decisions |= log.find_decisions(draft, self._decisions)
        self._alive = self._ledger.load(
            {(d.experiment, d.period) for d in self._decisions.values()}
        )
        revenue = {
            claim.experiment.id for claim in claims if claim.experiment.rule.kind == "revenue"
        }
        self._orders = self._find_orders([ref for ref in self._decisions if ref[0] in revenue])
        self._changed_decisions: dict[Decision, None] = {}
        self._changed_events: dict[Event, None] = {}
        self.outcomes = list(map(self._outcome, claims))

    def _find_events(self, **wanted: Any) -> dict[tuple[int, str], Event]:
        found = log.find_events(self._transaction, **wanted)
        return found | log.find_events(self._draft, **wanted) if self._draft else found

    def _find_by_visitor(self, claims: list[Claim]) -> dict[Claim, Ref]:
        found: dict[Claim, Ref] = {}
        for slack in (0, SKEW):
            wanted = {
                claim: (
                    claim.experiment.id,
                    claim.visitor,
                    FOR_EVER if claim.at is None else claim.at + slack,
                )
                for claim in claims
                if claim.visitor is not None and claim not in found
            }
            latest = log.find_latest_decisions(self._transaction, set(wanted.values()))
            for claim, visit in wanted.items():
                if decision := latest.get(visit):
                    found[claim] = ref = visit[0], decision.id
                    self._decisions.setdefault(ref, decision)
        return found

    def _find_orders(self, refs: list[Ref]) -> dict[Ref, list[Event]]:
        orders = defaultdict(list)
        for key, event in self._find_events(of_decisions=refs).items():
            if event.value is not None:
                orders[event.experiment, event.decision].append(self._events.setdefault(key, event))
        return orders

    def save(self) -> None:
        log.save_decisions(self._transaction, self._changed_decisions)
        log.save_events(self._transaction, self._changed_events)
        self._ledger.flush()

    def save_draft(self, draft: Session) -> None:
        log.draft_decisions(draft, self._changed_decisions)
        log.save_events(draft, self._changed_events)

    def _outcome(self, claim: Claim) -> Status | Problem:
        key = _event_key(claim)
        event = self._events.get((claim.experiment.id, key)) if key else None
        try:
            decision = self._decision_of(claim, event)
            if claim.value is None:
                return "duplicate" if claim.silent else self._confirm(claim, decision)
            if key and event is None:
                event = Event(decision.experiment, key, decision.id)
            status = self._reward(claim, decision, event)
        except Problem as problem:
            return problem.with_traceback(None)
        if event and (event.experiment, event.key) not in self._events:
            self._keep(event)
        return status

    def _keep(self, event: Event) -> None:
        self._events[event.experiment, event.key] = event
        self._changed_events[event] = None

    def _decision_of(self, claim: Claim, event: Event | None) -> Decision:
        experiment = claim.experiment.id
        if event:
            decision = self._decisions.get((experiment, event.decision))
        elif claim.decision is not None:
            decision = self._decisions.get((experiment, claim.decision))
            if decision and decision.arm != claim.arm:
                decision = None
        elif claim in self._by_visitor:
            decision = self._decisions[self._by_visitor[claim]]
        else:
            raise Problem(
                "unknown_visitor",
                "visitor: has no decision in this experiment before that time. Send the same "
                "visitor as select got.",
            )
        if decision is None or experiment not in self._alive:
            raise unknown_decision()
        if claim.at is not None and claim.at < decision.at - SKEW:
            raise invalid(
                f"at: {to_text(claim.at)} is before the decision, made {to_text(decision.at)}. "
                "Check its time zone."
            )
        return decision

    def _confirm(self, claim: Claim, decision: Decision) -> Status:
        if decision.seen:
            return "duplicate"
        self._check_window(claim, decision, self._transaction.now)
        self._count(claim, decision, decision.value)
        return "counted"

    def _reward(self, claim: Claim, decision: Decision, event: Event | None) -> Status:
        at = self._transaction.now if claim.at is None else claim.at
        order = None
        if claim.experiment.rule.cap:
            if claim.id is None and not claim.replace and claim.value == decision.value:
                return "duplicate"  # the total of its orders, as an export gives it
            order = self._order_of(claim, decision, event)
        amount, before = order or decision, decision.value
        previous = amount.value
        if (
            amounts.is_superseded(amount, claim)
            if claim.replace
            else amounts.repeats(amount, claim)
        ):
            return "duplicate"
        # The refund of an order that came too late to count corrects nothing, and is late too.
        if not claim.replace or (order and claim.id is not None and previous is None):
            self._check_window(claim, decision, at)
        if claim.replace:
            amounts.correct(amount, claim, at)
        else:
            amount.value = claim.value
        if order:
            orders = self._orders[decision.experiment, decision.id]
            if previous is None:
                orders.append(order)
            self._keep(order)
            decision.value = fsum(order.value or 0 for order in orders)
        if decision.rewarded_at is None:
            decision.rewarded_at = at
        self._count(claim, decision, before)
        return "duplicate" if previous == claim.value else "counted"

    def _order_of(self, claim: Claim, decision: Decision, event: Event | None) -> Event:
        """Revenue without an id is about the decision's only order, or else its nameless one."""
        if event and claim.id is not None:
            return event
        orders, nameless = self._orders[decision.experiment, decision.id], f"={decision.id}"
        if len(orders) <= 1:
            return orders[0] if orders else Event(decision.experiment, nameless, decision.id)
        if not claim.replace and (order := self._events.get((decision.experiment, nameless))):
            return order
        raise Problem(
            "conflict", f"id: this decision has {len(orders)} orders. Say which is meant."
        )

    def _check_window(self, claim: Claim, decision: Decision, at: int) -> None:
        closed = decision.window_closes(claim.experiment.window)
        if at > closed:
            raise Problem(
                "expired",
                f"at: this decision's reward_window closed at {to_text(closed)}. If the event "
                "came earlier, give its time in at; if such delays are usual, widen the window.",
            )

    def _count(self, claim: Claim, decision: Decision, before: float | None) -> None:
        ledger, rule, experiment = self._ledger, claim.experiment.rule, decision.experiment
        period = ledger.holder(experiment, decision.period)
        if not decision.seen:
            decision.seen = True
            ledger.add_impressions(experiment, period, decision.arm, 1)
        if before is not None:
            ledger.add_reward(rule, experiment, period, decision.arm, before, -1)
        ledger.add_reward(rule, experiment, period, decision.arm, decision.value, 1)
        self._changed_decisions[decision] = None
