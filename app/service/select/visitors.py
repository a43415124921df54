"""What the log says about the sticky visitors in one group of picks, inside the transaction."""

from dataclasses import replace

from ...clock import NEVER
from ...store.engine.transaction import Transaction
from ...store.queries import decisions
from ...store.queries.aliases import find_aliases
from ...store.queries.decisions import Decision
from .draw import Pick


class StickyVisitors:
    def __init__(self, transaction: Transaction, picks: list[Pick]) -> None:
        refs = {
            pick: (pick.experiment.id, pick.visitor, NEVER)
            for pick in picks
            if pick.visitor is not None and pick.experiment.config.sticky
        }
        self._refs, self._latest = (
            refs,
            decisions.find_latest_decisions(transaction, set(refs.values())),
        )
        moving = {
            (experiment, visitor, pick.arm)
            for pick, (experiment, visitor, _) in refs.items()
            if (latest := self.latest(pick)) and not may_keep(pick, latest.arm)
        }
        self._on_arms = decisions.find_latest_on_arms(transaction, moving)

    def __contains__(self, pick: Pick) -> bool:
        return pick in self._refs

    def latest(self, pick: Pick) -> Decision | None:
        return self._latest.get(self._refs[pick])

    def earlier_on(self, pick: Pick, arm: int) -> Decision | None:
        """The visitor's latest decision on this arm, even if they have had another since."""
        (experiment, visitor, _), latest = self._refs[pick], self.latest(pick)
        return (
            latest
            if latest and latest.arm == arm
            else self._on_arms.get((experiment, visitor, arm))
        )

    def note(self, pick: Pick, decision: Decision) -> None:
        """A later pick in the same group may be for the same visitor."""
        (experiment, visitor, _), latest = self._refs[pick], self.latest(pick)
        if latest:
            self._on_arms[experiment, visitor, latest.arm] = latest
        self._latest[self._refs[pick]] = decision


def may_keep(pick: Pick, arm: int) -> bool:
    added_elsewhere = arm >= len(pick.experiment.arms)  # the change feed will bring it
    return isinstance(pick.candidates, slice) or added_elsewhere or arm in pick.candidates


def own_arm(pick: Pick, latest: Decision | None) -> int:
    return latest.arm if latest and may_keep(pick, latest.arm) else pick.arm


def under_aliases(transaction: Transaction, picks: list[Pick]) -> tuple[list[Pick], set[Pick]]:
    """The picks, with the hash that each visitor's decisions are under.

    Also those whose caller has no key, and only the id from before someone signed in.
    """
    aliases = find_aliases(
        transaction, {(p.experiment.id, p.visitor) for p in picks if p.visitor is not None}
    )
    resolved, signed_out = [], set()
    for pick in picks:
        if alias := aliases.get((pick.experiment.id, pick.visitor or 0)):
            pick = replace(pick, visitor=alias.same_as)
            if alias.previous and pick.keyless and pick.experiment.config.sticky:
                signed_out.add(pick)
        resolved.append(pick)
    return resolved, signed_out


def own_arms(transaction: Transaction, picks: list[Pick]) -> list[int]:
    """The arm that each sticky visitor already has, or else the pick's. Records nothing."""
    picks, _ = under_aliases(transaction, picks)
    visitors = StickyVisitors(transaction, picks)
    return [own_arm(pick, visitors.latest(pick)) for pick in picks]
