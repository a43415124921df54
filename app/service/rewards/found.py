"""Reading, in a few queries, all the rows of the log that a group of rewards touches."""

from collections import defaultdict
from typing import Any

from ...clock import NEVER, SKEW
from ...store.engine.session import Session
from ...store.queries import decisions
from ...store.queries.decisions import Decision, Event, Ref
from .validate import ValidReward


def _event_key(reward: ValidReward) -> str:
    """A reward by visitor is tied to the decision it first found, even if it has no id."""
    return f"@{reward.visitor} {reward.at}" if reward.id is None else f"#{reward.id}"


class Found:
    """Each row is one object, however it was reached. A dry run's own rows hide the stored ones."""

    def __init__(
        self, session: Session, rewards: list[ValidReward], dry_run: Session | None
    ) -> None:
        self._session, self._dry_run = session, dry_run
        experiments = {reward.experiment for reward in rewards}
        self.keys = {r: _event_key(r) for r in rewards if r.id is not None or r.visitor is not None}
        self.events = self._find_events(
            keys=list({(r.experiment.id, k) for r, k in self.keys.items()})
        )
        refs = {(r.experiment.id, r.decision) for r in rewards if r.decision is not None}
        refs.update((event.experiment, event.decision) for event in self.events.values())
        self.decisions = decisions.find_decisions(session, refs)
        self.by_visitor = self._find_by_visitor(list(self.keys))
        self.amounts = self._find_amounts(self._of({e.id for e in experiments if e.takes_several}))
        self._returns = self._find_returns(self._of({e.id for e in experiments if e.config.sticky}))
        if dry_run:
            self.decisions |= decisions.find_decisions(dry_run, self.decisions)

    def of_visitor(self, decision: Decision) -> list[Decision]:
        """All of a sticky visitor's decisions on this one's arm, with the first in front."""
        first = decision.experiment, decision.first or decision.id
        return [self.decisions[ref] for ref in (first, *self._returns.get(first, ()))]

    def _of(self, experiments: set[int]) -> list[Decision]:
        found = self.decisions.values() if experiments else ()
        return [decision for decision in found if decision.experiment in experiments]

    def _find_events(self, **wanted: Any) -> dict[tuple[int, str], Event]:
        found = decisions.find_events(self._session, **wanted)
        return found | decisions.find_events(self._dry_run, **wanted) if self._dry_run else found

    def _find_by_visitor(self, rewards: list[ValidReward]) -> dict[ValidReward, Ref]:
        found: dict[ValidReward, Ref] = {}
        for slack in (0, SKEW):
            wanted = {
                r: (r.experiment.id, r.visitor, NEVER if r.at is None else r.at + slack)
                for r in rewards
                if r.visitor is not None and r not in found
            }
            latest = decisions.find_latest_decisions(self._session, set(wanted.values()))
            for reward, visitor in wanted.items():
                if decision := latest.get(visitor):
                    found[reward] = self._add(decision)
        return found

    def _find_amounts(self, wanted: list[Decision]) -> dict[Ref, list[Event]]:
        """The events that hold a decision's several rewards."""
        amounts, refs = defaultdict(list), [(each.experiment, each.id) for each in wanted]
        for key, event in self._find_events(of_decisions=refs).items():
            if event.value is not None:
                amounts[event.experiment, event.decision].append(self.events.setdefault(key, event))
        return amounts

    def _find_returns(self, wanted: list[Decision]) -> dict[Ref, list[Ref]]:
        firsts = {(each.experiment, each.first or each.id) for each in wanted}
        missing = [ref for ref in firsts if ref not in self.decisions]
        self.decisions |= decisions.find_decisions(self._session, missing)
        returns = decisions.find_returns(self._session, firsts)
        return {first: list(map(self._add, later)) for first, later in returns.items()}

    def _add(self, decision: Decision) -> Ref:
        ref = decision.experiment, decision.id
        self.decisions.setdefault(ref, decision)
        return ref
