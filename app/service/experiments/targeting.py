"""Whether an experiment's arms have had such unlike visitors that only a model can compare them."""

from ...bandit.arrays import Floats
from ...store.rows import CounterRow

# Decisions cannot matter while they are this many times fewer than the root of the impressions,
# which is the scale of the noise. So a tester who asks for one arm changes nothing.
NEGLIGIBLE = 4


class Targeting:
    def __init__(self) -> None:
        self._targeted_arms: set[int] = set()
        self._forced_arms: set[int] = set()
        self._forced: dict[int, int] = {}  # impressions that had no rival, by arm
        self._all_forced = 0
        # The caller names the arm in nearly every request. No two arms have then had like traffic,
        # so there is nothing to correct by, and the caller's split is taken to be fair.
        self.dictated = False

    @property
    def needs_model(self) -> bool:
        return bool(self._targeted_arms or (self._forced_arms and not self.dictated))

    def note(self, row: CounterRow, impressions: Floats) -> bool:
        """Returns whether `needs_model` has changed. `impressions` has an entry for each arm."""
        if not (row.targeted or row.forced or self._targeted_arms or self._forced):
            return False
        was, own = self.needs_model, row.totals.impressions
        for arms, count in ((self._targeted_arms, row.targeted), (self._forced_arms, row.forced)):
            (arms.add if matters(count, own) else arms.discard)(row.arm)
        if forced := min(row.forced, own):  # some may not have been seen
            self._all_forced += forced - self._forced.get(row.arm, 0)
            self._forced[row.arm] = forced
        if self._forced:
            total = float(impressions.sum())
            self.dictated = not matters(total - self._all_forced, total)
        return was != self.needs_model


def matters(decisions: float, impressions: float) -> bool:
    return (NEGLIGIBLE * decisions) ** 2 > impressions
