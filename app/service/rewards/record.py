"""Applying rewards and impressions inside the writer's transaction, each exactly once.

The transaction holds the one write lock, so what it reads cannot change under it.
"""

from collections import defaultdict
from math import fsum
from typing import Any, Literal

from ...clock import NEVER, SKEW, to_text
from ...store.engine.session import Session
from ...store.engine.transaction import Transaction
from ...store.queries import decisions
from ...store.queries.counters import CounterUpdate
from ...store.queries.decisions import Decision, Event, Ref
from ..schemas.errors import Problem, invalid, unknown_decision
from . import corrections
from .validate import ValidReward

Status = Literal["counted", "duplicate"]


def record_rewards(transaction: Transaction, rewards: list[ValidReward]) -> list[Status | Problem]:
    recorder = RewardRecorder(transaction, rewards)
    recorder.save()
    return recorder.outcomes


def _event_key(reward: ValidReward) -> str | None:
    """A reward by visitor is tied to the decision it first found, even if it has no id."""
    if reward.id is not None:
        return f"#{reward.id}"
    return None if reward.visitor is None else f"@{reward.visitor} {reward.at}"


class RewardRecorder:
    """Reads all that the rewards touch, judges them in order, and writes back what changed."""

    def __init__(
        self, transaction: Transaction, rewards: list[ValidReward], dry_run: Session | None = None
    ) -> None:
        self._transaction, self._counters, self._dry_run = (
            transaction,
            CounterUpdate(transaction),
            dry_run,
        )
        keys = {(reward.experiment.id, key) for reward in rewards if (key := _event_key(reward))}
        self._events = self._find_events(keys=list(keys))
        refs = {(c.experiment.id, c.decision) for c in rewards if c.decision is not None}
        refs.update((event.experiment, event.decision) for event in self._events.values())
        self._decisions = decisions.find_decisions(transaction, refs)
        self._by_visitor = self._find_by_visitor([c for c in rewards if c.visitor is not None])
        if dry_run:
            self._decisions |= decisions.find_decisions(dry_run, self._decisions)
        self._alive = self._counters.load(
            {(d.experiment, d.period) for d in self._decisions.values()}
        )
        with_orders = {r.experiment.id for r in rewards if r.experiment.kind.has_orders}
        self._orders = self._find_orders(
            [ref for ref, found in self._decisions.items() if found.experiment in with_orders]
        )
        self._changed_decisions: dict[Decision, None] = {}
        self._changed_events: dict[Event, None] = {}
        self.outcomes = list(map(self._outcome, rewards))

    def _find_events(self, **wanted: Any) -> dict[tuple[int, str], Event]:
        found = decisions.find_events(self._transaction, **wanted)
        return found | decisions.find_events(self._dry_run, **wanted) if self._dry_run else found

    def _find_by_visitor(self, rewards: list[ValidReward]) -> dict[ValidReward, Ref]:
        found: dict[ValidReward, Ref] = {}
        for slack in (0, SKEW):
            wanted = {
                reward: (
                    reward.experiment.id,
                    reward.visitor,
                    NEVER if reward.at is None else reward.at + slack,
                )
                for reward in rewards
                if reward.visitor is not None and reward not in found
            }
            latest = decisions.find_latest_decisions(self._transaction, set(wanted.values()))
            for reward, visit in wanted.items():
                if decision := latest.get(visit):
                    found[reward] = ref = decision.experiment, decision.id
                    self._decisions.setdefault(ref, decision)
        return found

    def _find_orders(self, refs: list[Ref]) -> dict[Ref, list[Event]]:
        orders = defaultdict(list)
        for key, event in self._find_events(of_decisions=refs).items():
            if event.value is not None:
                orders[event.experiment, event.decision].append(self._events.setdefault(key, event))
        return orders

    def save(self) -> None:
        decisions.save_decisions(self._transaction, self._changed_decisions)
        decisions.save_events(self._transaction, self._changed_events)
        self._counters.flush()

    def save_dry_run(self, dry_run: Session) -> None:
        decisions.save_dry_run(dry_run, self._changed_decisions)
        decisions.save_events(dry_run, self._changed_events)

    def _outcome(self, reward: ValidReward) -> Status | Problem:
        key = _event_key(reward)
        event = self._events.get((reward.experiment.id, key)) if key else None
        try:
            decision = self._decision_of(reward, event)
            if reward.value is None:
                return "duplicate" if reward.silent else self._confirm(reward, decision)
            if key and event is None:
                event = Event(decision.experiment, key, decision.id)
            status = self._reward(reward, decision, event)
        except Problem as problem:
            return problem.with_traceback(None)
        if event and (event.experiment, event.key) not in self._events:
            self._keep(event)
        return status

    def _keep(self, event: Event) -> None:
        self._events[event.experiment, event.key] = event
        self._changed_events[event] = None

    def _decision_of(self, reward: ValidReward, event: Event | None) -> Decision:
        experiment = reward.experiment.id
        if event:
            decision = self._decisions.get((experiment, event.decision))
        elif reward.decision is not None:
            decision = self._decisions.get((experiment, reward.decision))
            if decision and decision.arm != reward.arm:
                decision = None
        elif reward in self._by_visitor:
            decision = self._decisions[self._by_visitor[reward]]
        else:
            raise Problem(
                "unknown_visitor",
                "visitor: has no decision in this experiment before that time. Send the same "
                "visitor as select got.",
            )
        if decision is None or experiment not in self._alive:
            raise unknown_decision()
        if reward.at is not None and reward.at < decision.at - SKEW:
            raise invalid(
                f"at: {to_text(reward.at)} is before the decision, made {to_text(decision.at)}. "
                "Check its time zone."
            )
        return decision

    def _confirm(self, reward: ValidReward, decision: Decision) -> Status:
        if decision.seen:
            return "duplicate"
        self._check_window(reward, decision, self._transaction.now)
        self._count(reward, decision, decision.value)
        return "counted"

    def _reward(self, reward: ValidReward, decision: Decision, event: Event | None) -> Status:
        at = self._transaction.now if reward.at is None else reward.at
        order = None
        if reward.experiment.kind.has_orders:
            if reward.id is None and not reward.replace and reward.value == decision.value:
                return "duplicate"  # the total of its orders, as an export gives it
            order = self._order_of(reward, decision, event)
        amount, before = order or decision, decision.value
        previous = amount.value
        if (
            corrections.is_superseded(amount, reward)
            if reward.replace
            else corrections.repeats(amount, reward)
        ):
            return "duplicate"
        # The refund of an order that came too late to count corrects nothing, and is late too.
        if not reward.replace or (order and reward.id is not None and previous is None):
            self._check_window(reward, decision, at)
        if reward.replace:
            corrections.correct(amount, reward, at)
        else:
            amount.value = reward.value
        if order:
            orders = self._orders[decision.experiment, decision.id]
            if previous is None:
                orders.append(order)
            self._keep(order)
            decision.value = fsum(order.value or 0 for order in orders)
        if decision.rewarded_at is None:
            decision.rewarded_at = at
        self._count(reward, decision, before)
        return "duplicate" if previous == reward.value else "counted"

    def _order_of(self, reward: ValidReward, decision: Decision, event: Event | None) -> Event:
        """Revenue without an id is about the decision's only order, or else its nameless one."""
        if event and reward.id is not None:
            return event
        orders, nameless = self._orders[decision.experiment, decision.id], f"={decision.id}"
        if len(orders) <= 1:
            return orders[0] if orders else Event(decision.experiment, nameless, decision.id)
        if not reward.replace and (order := self._events.get((decision.experiment, nameless))):
            return order
        raise Problem(
            "conflict", f"id: this decision has {len(orders)} orders. Say which is meant."
        )

    def _check_window(self, reward: ValidReward, decision: Decision, at: int) -> None:
        closed = decision.window_closes(reward.experiment.window)
        if at > closed:
            raise Problem(
                "expired",
                f"at: this decision's reward_window closed at {to_text(closed)}. If the event "
                "came earlier, give its time in at; if such delays are usual, widen the window.",
            )

    def _count(self, reward: ValidReward, decision: Decision, before: float | None) -> None:
        counters, kind, experiment = self._counters, reward.experiment.kind, decision.experiment
        period = counters.holder(experiment, decision.period)
        if not decision.seen:
            decision.seen = True
            counters.add_impressions(experiment, period, decision.arm, 1)
        if before is not None:
            counters.add_reward(kind, experiment, period, decision.arm, before, -1)
        counters.add_reward(kind, experiment, period, decision.arm, decision.value, 1)
        self._changed_decisions[decision] = None
