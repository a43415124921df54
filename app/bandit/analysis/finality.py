"""When a winner is final: the states of the evidence in which it must also have won."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Flags, Floats, Ints
from ..periods import Periods

LOOKS_PER_WINDOW = 8


class LateCells(NamedTuple):
    """Some of what sticky visitors added to the periods of their first visits."""

    times: Ints
    periods: Ints  # the start of the period that each belongs to, which may since have merged
    arms: Ints
    cells: Floats  # (entries, 3)

    def take(self, which: Flags) -> Self:
        return type(self)(
            self.times[which], self.periods[which], self.arms[which], self.cells[which]
        )

    def undo(self, periods: Periods) -> Periods:
        """The periods without these. They are the same object if there are none."""
        if not len(self.times):
            return periods
        return replace(periods, cells=self.taken_from(periods.cells, periods.starts))

    def holders(self, starts: Ints | list[int]) -> Ints:
        """Which of the periods with these starts each of them lies in."""
        return np.searchsorted(starts, self.periods, side="right") - 1

    def taken_from(self, cells: Floats, starts: Ints | list[int]) -> Floats:
        cells = cells.copy()
        np.subtract.at(cells, (self.holders(starts), self.arms), self.cells)
        return cells


class Finality(NamedTuple):
    """A decision is settled once it is a window old, since no more rewards can come for it.

    A sticky visitor can return and earn for ever. There a win must also have held for a window.
    """

    now: int
    window: int
    late: LateCells | None = None  # if sticky: added in the last window, over a window late
    resumed: Flags | bool = False  # by arm. The visitors that it lost meanwhile do not come back
    # The periods, less what sticky visitors earned on visits after an arm of their time stopped.
    matched: Periods | None = None

    def looks(self, periods: Periods) -> Iterator[tuple[Periods, Flags]]:
        """The periods as they stood at each time that matters, and which were settled by then."""
        for then in self._times():
            settled = periods.ends < then - self.window
            late = None if then == self.now else self.late
            yield late.take(late.times > then).undo(periods) if late else periods, settled

    def stage(self, periods: Periods) -> tuple[int, ...]:
        """Changes whenever the mere passing of time changes the `looks`."""
        times = self._times()
        settled = (periods.ends < times[:, None] - self.window).sum(axis=1)
        since = () if self.late is None else (self.late.times > times[:, None]).sum(axis=1)
        return *settled, *since

    def _times(self) -> Ints:
        back = np.arange(1 if self.late is None else LOOKS_PER_WINDOW + 1)
        return self.now - back * (self.window // LOOKS_PER_WINDOW)
