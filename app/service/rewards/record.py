"""Applying rewards and impressions inside the writer's transaction, each exactly once.

The transaction holds the one write lock, so what it reads cannot change under it.
"""

from bisect import bisect_right
from typing import Literal

from ...bandit.model import Kind
from ...clock import SKEW, to_text
from ...store.engine.session import Session
from ...store.engine.transaction import Transaction
from ...store.queries import decisions
from ...store.queries.counters import CounterUpdate
from ...store.queries.decisions import Decision, Event
from ...store.queries.metrics import Measurement, save_measurements
from ..experiments.beside import BesideTheReward
from ..experiments.state import Experiment
from ..schemas.errors import Problem, invalid, unknown_decision
from . import corrections
from .found import Found
from .validate import ValidReward

Status = Literal["counted", "duplicate", "ignored"]
Holder = Decision | Measurement


def record_rewards(transaction: Transaction, rewards: list[ValidReward]) -> list[Status | Problem]:
    recorder = RewardRecorder(transaction, rewards)
    recorder.save()
    return recorder.outcomes


class RewardRecorder:
    """Judges the rewards in order, against all that they touch, and writes back what changed."""

    def __init__(
        self, transaction: Transaction, rewards: list[ValidReward], dry_run: Session | None = None
    ) -> None:
        self._transaction, self._counters = transaction, CounterUpdate(transaction)
        self._found = Found(transaction, rewards, dry_run)
        self._alive = self._counters.load(
            {(d.experiment, d.period) for d in self._found.decisions.values()}
        )
        self._changed_decisions: dict[Decision, None] = {}
        self._changed_events: dict[Event, None] = {}
        self._changed_measurements: dict[Measurement, None] = {}
        self._beside = BesideTheReward()
        self._stops: dict[Experiment, list[float]] = {}
        self.outcomes = list(map(self._outcome, rewards))

    def save(self) -> None:
        decisions.save_decisions(self._transaction, self._changed_decisions)
        decisions.save_events(self._transaction, self._changed_events)
        save_measurements(self._transaction, self._changed_measurements)
        self._counters.flush()
        self._beside.flush(self._transaction)

    def save_dry_run(self, dry_run: Session) -> None:
        decisions.save_dry_run(dry_run, self._changed_decisions)
        decisions.save_events(dry_run, self._changed_events)
        save_measurements(dry_run, self._changed_measurements)

    def _outcome(self, reward: ValidReward) -> Status | Problem:
        key = self._found.keys.get(reward)
        event = self._found.events.get((reward.experiment.id, key)) if key else None
        at = self._transaction.now if reward.at is None else reward.at
        try:
            if reward.visitor is not None and self._is_ignored(reward, event, at):
                return "ignored"
            decision = self._decision_of(reward, event)
            # The decision that holds the impression.
            first = self._found.of_visitor(decision)[0] if decision.first else decision
            if reward.value is None:
                return "duplicate" if reward.silent else self._confirm(reward, decision, first)
            if reward.metric and reward.metric > (first.metrics or 0):
                return "ignored"  # the metric was added after this decision
            new = Event(decision.experiment, key, decision.id) if key and not event else None
            status = self._reward(reward, decision, first, event or new, at)
            reward.arm = decision.arm
        except Problem as problem:
            return problem.with_traceback(None)
        if new:
            self._keep(new)
        return status

    def _keep(self, event: Event) -> None:
        self._found.events[event.experiment, event.key] = event
        self._changed_events[event] = None

    def _is_ignored(self, reward: ValidReward, event: Event | None, at: int) -> bool:
        """An order that was ignored is remembered, or its refund would count as a new one."""
        if event and not event.was_ignored:
            return False
        if event and (reward.replace or reward.at is None):
            return True
        if not self._has_nowhere_to_go(reward, at):
            if event:  # it has come again, with a time at which it does count
                event.first_value = None
                self._keep(event)
            return False
        ref = self._found.by_visitor.get(reward)
        if ref and reward.id is not None and not event:
            self._keep(Event(ref[0], self._found.keys[reward], ref[1], first_value=reward.value))
        return True

    def _has_nowhere_to_go(self, reward: ValidReward, at: int) -> bool:
        """Whether a reward by visitor comes from a visit that was served without a decision."""
        experiment, ref = reward.experiment, self._found.by_visitor.get(reward)
        if ref is None:
            return experiment.stopped
        decision = self._found.decisions[ref]
        if decision.left_at is not None and at >= decision.left_at:
            return True
        corrects = reward.replace and reward.id is None
        return (
            experiment.stopped and at > decision.window_closes(experiment.window) and not corrects
        )

    def _decision_of(self, reward: ValidReward, event: Event | None) -> Decision:
        experiment, found = reward.experiment.id, self._found
        if event:
            decision = found.decisions.get((experiment, event.decision))
        elif reward.decision is not None:
            decision = found.decisions.get((experiment, reward.decision))
            if decision and decision.arm != reward.arm:
                decision = None
        elif reward in found.by_visitor:
            decision = found.decisions[found.by_visitor[reward]]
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

    def _confirm(self, reward: ValidReward, decision: Decision, first: Decision) -> Status:
        if first.seen:
            return "duplicate"
        _check_window(reward, decision, self._transaction.now)
        self._count_impression(reward.experiment, first)
        return "counted"

    def _reward(
        self, reward: ValidReward, decision: Decision, first: Decision, event: Event | None, at: int
    ) -> Status:
        experiment, one_of_several = reward.experiment, None
        holder = self._found.holder(decision, reward.metric) if reward.metric else decision
        measure = experiment.measures[reward.metric]
        if measure.takes_several:
            if reward.id is None and not reward.replace and reward.value == holder.value:
                return "duplicate"  # all of them combined, as an export gives it
            if holder.value is not None and self._is_first_order(reward, decision, holder, event):
                return "duplicate"
            one_of_several = self._event_meant(reward, decision, event)
        amount = one_of_several or holder
        previous = amount.value
        if (
            corrections.is_superseded(amount, reward)
            if reward.replace
            else corrections.repeats(amount, reward)
        ):
            return "duplicate"
        # The refund of an order that came too late to count corrects nothing, and is late too.
        if not reward.replace or (one_of_several and reward.id is not None and previous is None):
            _check_window(reward, decision, at)
        kind, sticky = measure.kind, experiment.config.sticky
        shared = sticky and not self._found.is_alone(decision)
        before = self._earned_by_visitor(reward, decision) if shared else kind.counted(holder.value)
        if reward.replace:
            corrections.correct(amount, reward, at)
        else:
            amount.value = reward.value
        if one_of_several:
            self._combine(reward, decision, holder, one_of_several)
        if holder.rewarded_at is None:
            holder.rewarded_at = at
        after = self._earned_by_visitor(reward, decision) if shared else kind.counted(holder.value)
        if not first.seen:
            self._count_impression(experiment, first)
        if isinstance(holder, Decision):
            self._count(kind, decision, first, before, after)
            if sticky and after != before:
                self._note_return(experiment, decision, first, before, after, at)
        else:
            self._changed_measurements[holder] = None
        if reward.metric or first.cohort is not None:
            self._beside.replace_earned(experiment, first, reward.metric, before, after)
        clicked_again = after and after == before == kind.click_value
        return "duplicate" if previous == reward.value or clicked_again else "counted"

    def _is_first_order(
        self, reward: ValidReward, decision: Decision, holder: Holder, event: Event | None
    ) -> bool:
        """Whether it is the first order again, with an id that it lacked, or without its own."""
        if reward.replace or not (
            reward.in_file if reward.at is None else reward.at == holder.rewarded_at
        ):
            return False
        amounts = self._found.amounts[decision.experiment, decision.id, reward.metric]
        same = [each for each in amounts if reward.value in (each.value, each.first_value)]
        if reward.id is None:
            return bool(same)
        nameless = next((each for each in same if each.name[0] == "="), None)
        if nameless is None or event is None or event.value is not None:
            return False
        for field in ("value", "first_value", "corrected_at"):
            setattr(event, field, getattr(nameless, field))
            setattr(nameless, field, None)
        amounts[amounts.index(nameless)] = event
        self._keep(nameless)
        self._keep(event)
        return True

    def _event_meant(self, reward: ValidReward, decision: Decision, event: Event | None) -> Event:
        """A reward without an id is about the decision's only one, or else its nameless one."""
        if event and reward.id is not None:
            return event
        amounts = self._found.amounts[decision.experiment, decision.id, reward.metric]
        nameless = decisions.event_key(reward.metric, f"={decision.id}")
        if len(amounts) <= 1:
            return amounts[0] if amounts else Event(decision.experiment, nameless, decision.id)
        if not reward.replace and (found := [each for each in amounts if each.key == nameless]):
            return found[0]
        several = f"{len(amounts)} {reward.kind.words.rewards}"
        raise Problem("conflict", f"id: this decision has {several}. Say which is meant.")

    def _combine(
        self, reward: ValidReward, decision: Decision, holder: Holder, changed: Event
    ) -> None:
        amounts = self._found.amounts[decision.experiment, decision.id, reward.metric]
        if changed not in amounts:
            amounts.append(changed)
        self._keep(changed)
        values = [amount.value or 0.0 for amount in amounts]
        holder.value = reward.kind.combined(values, [1] * len(values))
        holder.rewards = len(values) if len(values) > 1 else None

    def _earned_by_visitor(self, reward: ValidReward, decision: Decision) -> float | None:
        """What is counted for all of a sticky visitor's decisions on this one's arm."""
        holders = (self._found.holder(d, reward.metric) for d in self._found.of_visitor(decision))
        return decisions.earned(reward.kind, holders)

    def _count_impression(self, experiment: Experiment, decision: Decision) -> None:
        decision.seen = True
        self._counters.add_impressions(decision.experiment, decision.period, decision.arm, 1)
        self._beside.add_impression(experiment, decision)
        self._changed_decisions[decision] = None

    def _count(
        self,
        kind: Kind,
        decision: Decision,
        first: Decision,
        before: float | None,
        after: float | None,
    ) -> None:
        """Puts what it has now earned in the place of `before`."""
        experiment, counters = decision.experiment, self._counters
        if before is not None:
            counters.add_hits(kind, experiment, decision.period, decision.arm, before, -1)
        elif after is not None:
            counters.note_delay(experiment, first.at)
        counters.add_hits(kind, experiment, decision.period, decision.arm, after, 1)
        self._changed_decisions[decision] = None

    def _note_return(
        self,
        experiment: Experiment,
        decision: Decision,
        first: Decision,
        before: float | None,
        after: float | None,
        at: int,
    ) -> None:
        """What a sticky visitor has added long after their period, or after an arm stopped."""
        cell, now = (decision.experiment, decision.period, decision.arm), self._transaction.now
        added = (after is not None) - (before is not None), (after or 0) - (before or 0)
        if at > decision.period + experiment.window:
            self._counters.note_late(cell, min(at, now), experiment.window, *added)
        last_came = min(at, decision.last_served)
        if first.at < last_came and self._an_arm_stopped(experiment, first.at, last_came):
            self._counters.note_unmatched(cell, *added)

    def _an_arm_stopped(self, experiment: Experiment, after: int, until: int) -> bool:
        if experiment not in self._stops:
            earlier = (at for _, at in experiment.status.breaks)
            lasting = experiment.served_until(self._transaction.now)
            self._stops[experiment] = sorted([*earlier, *lasting])
        stops = self._stops[experiment]
        return bisect_right(stops, after) < bisect_right(stops, until)


def _check_window(reward: ValidReward, decision: Decision, at: int) -> None:
    closed = decision.window_closes(reward.experiment.window)
    if at > closed:
        raise Problem(
            "expired",
            f"at: this decision's reward_window closed at {to_text(closed)}. If the event "
            "came earlier, give its time in at; if such delays are usual, widen the window.",
        )
