"""Which stored observation a row repeats.

| Key                 | Is                                                                     |
| `@ARM TIME`         | an arm's traffic at a time. A bare date's TIME is its end in UTC        |
| `#ID`               | the first row that had this id                                          |
| `+TIME ID`          | a row of another time, where the id may be an ad's and not the row's    |
| `&CONTEXT KEY`      | the part of such traffic that had this context                          |
| `?KEY`              | no traffic, but a note of the features by which a file divided it       |
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...clock import DAY, SECOND
from ...store.engine.session import Session
from ...store.queries import observations
from ...store.queries.observations import ObservationRef, Observed

QUARTER_HOUR = 900 * SECOND  # every zone's offset is a multiple
FURTHEST_AHEAD = 55 * QUARTER_HOUR


class Keys(NamedTuple):
    experiment: int
    timed: str | None  # `@` or `+`
    by_id: str | None
    part: str | None
    note: str | None
    at: int
    day: int  # the end in UTC of a bare date, or 0
    dated: bool  # whether the id names the row only together with its time

    @property
    def own(self) -> str:
        """The same for rows of one upload that are about the same traffic."""
        return self.part or (self.timed if self.dated else self.by_id) or self.timed or ""

    def day_ends(self) -> range:
        """The times at which its date ends in some zone.

        Zones span 25 hours. The two remotest, where a time could end either of two dates, are
        taken only if the row itself is from there.
        """
        first = min(max(self.day - FURTHEST_AHEAD, self.at - DAY + QUARTER_HOUR), self.at)
        return range(first, first + DAY, QUARTER_HOUR)


class Known:
    """The stored rows that a group of rows may repeat, and those that it has changed."""

    def __init__(self, sources: Sequence[Session], wanted: Sequence[Keys]) -> None:
        refs = {(keys.experiment, key) for keys in wanted for key in keys[1:5] if key}
        self.stored: dict[ObservationRef, Observed] = {}
        self.changed: dict[ObservationRef, Observed] = {}
        self._in_zone: dict[ObservationRef, str] = {}
        for source in sources:
            self.stored |= observations.find(source, refs)
        self._find_in_zones(sources, (keys for keys in wanted if keys.day and not keys.by_id))

    def _find_in_zones(self, sources: Sequence[Session], days: Iterable[Keys]) -> None:
        """Format 0001 keyed a bare date by its end in the upload's zone."""
        ranges = {}
        for keys in days:
            if keys.timed and not self.find(keys, keys.timed):
                arm, ends = keys.timed.partition(" ")[0], keys.day_ends()
                ranges[keys.experiment, f"{arm} {ends[0]}"] = (
                    f"{arm} {ends[-1]}",
                    arm,
                    ends,
                    keys.timed,
                )
        wanted = [(*start, last) for start, (last, *_) in ranges.items()]
        for source in sources:
            for first, row in observations.find_day_ends(source, wanted):
                _, arm, ends, key = ranges[row.experiment, first]
                its_arm, _, time = row.key.partition(" ")
                if its_arm == arm and int(time) in ends:
                    self.stored[row.experiment, row.key] = row
                    self._in_zone[row.experiment, key] = row.key

    def find(self, keys: Keys, key: str | None) -> Observed | None:
        ref = keys.experiment, key or ""
        return self.changed.get(ref) or self.stored.get(ref)

    def whole(self, keys: Keys, numbers: tuple[int, int, float]) -> Observed | None:
        """The same traffic, not divided by context. `numbers` are arm, impressions and value."""
        if found := self.find(keys, keys.timed):
            return found
        if keys.by_id is None:
            return self.find(keys, self._in_zone.get((keys.experiment, keys.timed or "")))
        first = self.find(keys, keys.by_id)
        return first if first and (not keys.dated or _is_of_time(first, keys, numbers)) else None

    def new_key(self, keys: Keys) -> str:
        is_first = keys.by_id and not keys.part and not self.find(keys, keys.by_id)
        return keys.by_id if keys.by_id and is_first else keys.own


def _is_of_time(stored: Observed, keys: Keys, numbers: tuple[int, int, float]) -> bool:
    if not keys.day:
        return stored.at == keys.at
    if (stored.at + 1) % QUARTER_HOUR == 0:
        return stored.at in keys.day_ends()
    # It has the time of its upload: it came before its day was over, or else with no date.
    same_numbers = (stored.arm, stored.impressions, stored.value) == numbers
    return stored.at > keys.at - DAY and (stored.at <= keys.at or same_numbers)
