"""Finding silences in an experiment's periods, and revising them as rewards arrive."""

from collections.abc import Sequence

import numpy as np

from ...clock import NEVER
from ..arrays import HITS, IMPRESSIONS, Flags, Floats, ratio
from ..estimation.pending import STRAY_SHARE, is_silent
from ..periods import Periods
from .overdue import MISSING_IF_LONG, Delays, is_overdue
from .stretches import Silence, overlapping

LEAST_HITS = 10  # before which no rate, and no delay, is taken as known
RECENT_HITS = 100
MOST_SILENCES = 8  # no merge crosses the edge of one, and there must be room for the rest
# Shares of the usual rate. Periods below the first widen a silence, since late rewards blur its
# edges. It counts again once it has reached the second. The third shows that rewards are back.
EDGE, FILLED, BACK = 0.8, 0.5, 0.2
LEAST_BACK = 2.0  # hits beyond that share, so that strays end nothing


class History:
    """An experiment's periods, beside the silences that are known. Arms are places in the cells."""

    def __init__(self, periods: Periods, known: Sequence[Silence]) -> None:
        self._periods, self._known = periods, known
        self._shown, self._earned = periods.cells[..., IMPRESSIONS], periods.cells[..., HITS]
        self._hits = self._earned.sum(axis=1)
        self._clear = ~overlapping(periods, [each[:2] for each in known])
        self._hits_before = _sums_before(self._hits * self._clear)
        shown, barred = (_sums_before(x) for x in (self._shown.sum(1) * self._clear, ~self._clear))
        rates = ratio(self._hits_before, shown) * (self._hits_before >= LEAST_HITS)
        missing = rates[:, None] * _spans(shown) - _spans(self._hits_before) / STRAY_SHARE
        # By the first period of a run and the one after it: roughly, the hits that it lacks.
        self._missing = np.triu(missing * (_spans(barred) == 0))

    @property
    def needs_review(self) -> bool:
        return bool(self._known or self._missing.max() >= MISSING_IF_LONG)

    def unanswered_since(self) -> int:
        """The start of what may turn out to be a silence, or NEVER."""
        first = int(self._missing[:, -1].argmax())
        return int(self._periods.starts[first - 1]) if first else NEVER

    def review(self, delays: Delays) -> list[Silence]:
        """The silences as they stand now, oldest first."""
        found = [each for known in self._known if (each := self._revise(known, delays))]
        # One at a time, and none in the past once there is no room, or it would be found for ever.
        new = self._find(delays) if all(each.is_over for each in self._known) else None
        if new and (len(found) < MOST_SILENCES or new.start > found[-1].start):
            if len(found) == MOST_SILENCES:
                found.remove(min(found, key=lambda each: each.end - each.start))
            found = sorted([*found, new])
        return [each._replace(silent_arms=()) for each in found[:-1]] + found[-1:]

    def _find(self, delays: Delays) -> Silence | None:
        length, (starts, ends) = len(self._hits), (self._periods.starts, self._periods.ends)
        latest = int(self._missing[:, -1].argmax()), length
        for first, after in (latest, divmod(int(self._missing.argmax()), length + 1)):
            if self._missing[first, after] < MISSING_IF_LONG:
                continue
            patience = self._patience(first, delays)
            if not self._is_overdue(slice(first, after), self._usual_rates(first), patience):
                continue
            # The edges are sought as far as a delay reaches, but leave half of the hits.
            earliest = min(int(ends.searchsorted(starts[first] - patience)), first - 1)
            half = int(self._hits_before.searchsorted(self._hits_before[first] / 2))
            earliest = max(earliest, half, *np.flatnonzero(~self._clear[:first]) + 1)
            later = np.flatnonzero(~self._clear[after:]) + after
            return self._judge(slice(earliest, min(later, default=length)), delays, True)
        return None

    def _revise(self, known: Silence, delays: Delays) -> Silence | None:
        within = np.flatnonzero(overlapping(self._periods, [known[:2]]))
        if not len(within):
            return None
        found = self._judge(slice(within[0], within[-1] + 1), delays, not known.is_over)
        if found is None:
            return None
        if known.is_over and known is not self._known[-1]:
            found = found._replace(lost=known.lost)
        return found._replace(start=max(found.start, known.start), end=min(found.end, known.end))

    def _judge(self, within: slice, delays: Delays, may_last: bool) -> Silence | None:
        """The silence that these periods hold, if any."""
        starts, ends = self._periods.starts, self._periods.ends
        rates, patience = self._usual_rates(within.start), self._patience(within.start, delays)
        expected, hits = self._shown @ rates, self._hits
        core = _best_run(STRAY_SHARE * expected - hits, within)
        silent_arms, is_back = self._since(core, rates)
        # By half the measures that raise an alarm, so that one cannot come and go.
        least = min(patience, delays.patience(NEVER)) / 2
        lasts = may_last and not is_back and self._is_overdue(core, 2 * rates, least)
        reach = max(int(starts.searchsorted(ends[core.stop - 1] + patience)), core.stop + 1)
        whole = _best_run(EDGE * expected - hits, slice(within.start, min(within.stop, reach)))
        if lasts and within.stop == len(hits):
            return Silence(int(starts[min(whole.start, core.start)]))
        if (FILLED * expected - hits)[whole].sum() < LEAST_HITS:
            return None
        others = np.isin(np.arange(len(rates)), silent_arms, invert=True)
        theirs = (
            self._earned[core].sum(axis=0) @ others,
            self._shown[core].sum(0) @ (rates * others),
        )
        lost = not silent_arms or bool(is_silent(*theirs))
        return Silence(int(starts[whole.start]), int(ends[whole.stop - 1]), lost, silent_arms)

    def _since(self, core: slice, rates: Floats) -> tuple[tuple[int, ...], bool]:
        """After these periods: the arms that are silent alone, and whether rewards are back."""
        shown, earned = self._shown[core.stop :], self._earned[core.stop :]
        hits, expected = earned.sum(axis=0), shown.sum(axis=0) * rates
        surplus = earned.sum(axis=1) - BACK * shown @ (rates * (hits > 0))
        if not len(surplus) or surplus[_best_run(surplus, slice(0, None))].sum() < LEAST_BACK:
            return (), False
        # Each arm is held to the level at which the others now earn.
        level = np.minimum(ratio(hits.sum() - hits, expected.sum() - expected), 1)
        silent = is_silent(hits, level * expected) & self._earned[: core.start].any(axis=0)
        main = (self._shown[core].sum(axis=0) * rates).argmax()
        undecided = shown[-1, main] and not (hits[main] or silent[main]) and expected[main] > 2
        return tuple(np.flatnonzero(silent).tolist()), not undecided

    def _is_overdue(self, run: slice, rates: Floats, patience: float) -> bool:
        starts, ends, known = self._periods.starts, self._periods.ends, self._hits_before[run.start]
        expected = self._shown[run] @ rates * (1 - max(known, 1) ** -0.5)  # less a standard error
        return is_overdue(starts[run], ends[run], expected, self._hits[run].sum(), patience)

    def _patience(self, first: int, delays: Delays) -> float:
        began = max(delays.since, self._periods.starts[(self._hits > 0).argmax()])
        return delays.patience(int(self._periods.ends[max(first - 1, 0)] - began))

    def _usual_rates(self, first: int) -> Floats:
        """Each arm's hits per impression before this period, or less if they had fallen of late."""
        clear, so_far = self._clear[:first], self._hits_before[: first + 1]
        hits, shown = clear @ self._earned[:first], clear @ self._shown[:first]
        # An arm that has not been shown is expected to earn half as often as the rest.
        rates = ratio(hits + 1, shown + 2 * ratio(shown.sum(), hits.sum())) * hits.any()
        lately = clear & (so_far[1:] > so_far[-1] - RECENT_HITS)
        level = ratio(lately @ self._hits[:first], lately @ self._shown[:first] @ rates)
        lowered: Floats = rates * min(float(level), 1)
        return lowered


def _sums_before(values: Floats | Flags) -> Floats:
    return np.append(0, np.cumsum(values))


def _spans(sums_before: Floats) -> Floats:
    """The sum of every run, by its first entry and the one after it."""
    return sums_before - sums_before[:, None]


def _best_run(scores: Floats, within: slice) -> slice:
    """The neighbours with the highest sum. There is at least one."""
    spans = _spans(_sums_before(scores[within]))
    spans[np.tri(len(spans), dtype=bool)] = -np.inf
    first, after = divmod(int(spans.argmax()), len(spans))
    return slice(within.start + first, within.start + after)
