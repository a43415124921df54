"""Reading, in a few queries, all the rows of the log that a group of rewards touches."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ...clock import NEVER, SKEW
from ...store.engine.session import Session
from ...store.queries import decisions
from ...store.queries.aliases import find_aliases
from ...store.queries.decisions import Decision, Event, Ref
from ...store.queries.metrics import Measurement, MetricRef, find_measurements
from .validate import ValidReward


def _event_key(reward: ValidReward) -> str:
    """A reward by visitor is tied to the decision it first found, even if it has no id."""
    name = f"@{reward.visitor} {reward.at}" if reward.id is None else f"#{reward.id}"
    return decisions.event_key(reward.metric, name)


def look_up_visitors(session: Session, rewards: Iterable[ValidReward]) -> None:
    """Sets `latest` on those by visitor that lack it, where there is such a decision."""
    own = {
        r: (r.experiment.id, r.visitor) for r in rewards if r.visitor is not None and not r.latest
    }
    if not own:
        return
    aliases = find_aliases(session, set(own.values()))
    linked = {r: (ref[0], aliases[ref].same_as) for r, ref in own.items() if ref in aliases}
    for slack, visitors in ((0, linked), (0, own), (SKEW, linked), (SKEW, own)):
        wanted = {
            r: (*visitor, NEVER if r.at is None else r.at + slack)
            for r, visitor in visitors.items()
            if not r.latest
        }
        latest = decisions.find_latest_ids(session, set(wanted.values()))
        for reward, visitor in wanted.items():
            reward.latest = latest[visitor]


class Found:
    """Each row is one object, however it was reached. A dry run's own rows hide the stored ones."""

    def __init__(
        self, session: Session, rewards: list[ValidReward], dry_run: Session | None
    ) -> None:
        self._session, self._dry_run = session, dry_run
        self.keys = {r: _event_key(r) for r in rewards if r.id is not None or r.visitor is not None}
        self.events = self._find_events(
            keys=list({(r.experiment.id, k) for r, k in self.keys.items()})
        )
        refs = [(r.experiment.id, r.decision) for r in rewards if r.decision is not None]
        refs += ((event.experiment, event.decision) for event in self.events.values())
        look_up_visitors(session, self.keys)
        self.by_visitor = {r: (r.experiment.id, r.latest) for r in self.keys if r.latest}
        refs += self.by_visitor.values()
        self.decisions = decisions.find_decisions(session, refs)
        measured = {(reward.experiment, reward.metric) for reward in rewards}
        self._returns = self._find_returns(self._of({e.id for e, _ in measured if e.config.sticky}))
        with_metrics = self._of({e.id for e, metric in measured if metric})
        refs = [(decision.experiment, decision.id) for decision in with_metrics]
        self._measurements = find_measurements(session, refs)
        if dry_run:
            self.decisions |= decisions.find_decisions(dry_run, self.decisions)
            self._measurements |= find_measurements(dry_run, refs)
        several = {e.id for e, metric in measured if e.measures[metric].takes_several}
        self.amounts = self._find_amounts(several)

    def holder(self, decision: Decision, metric: int) -> Decision | Measurement:
        """What holds the decision's value for a metric or, with 0, its reward."""
        if not metric:
            return decision
        if (ref := (decision.experiment, decision.id, metric)) not in self._measurements:
            self._measurements[ref] = Measurement(*ref)
        return self._measurements[ref]

    def is_alone(self, decision: Decision) -> bool:
        """Whether it is a sticky visitor's only decision on its arm."""
        return not decision.first and (decision.experiment, decision.id) not in self._returns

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

    def _find_amounts(self, experiments: set[int]) -> dict[MetricRef, list[Event]]:
        """The events that hold a decision's several rewards, or several values of a metric."""
        refs = {(d.experiment, d.id) for d in self._of(experiments) if d.value is not None}
        refs.update(ref[:2] for ref in self._measurements if ref[0] in experiments)
        amounts = defaultdict(list)
        for key, event in self._find_events(of_decisions=list(refs)).items():
            if event.value is not None:
                ref = event.experiment, event.decision, event.metric
                amounts[ref].append(self.events.setdefault(key, event))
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
