"""Dates and times in any spelling that has only one meaning."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache

from ..clock import DAY, EPOCH, SECOND, to_micros
from .errors import BadCell

# Microseconds since 1970, and then 0. A bare date is that day's last microsecond in the file's
# zone, and then in UTC, which names the day whatever the zone.
Moment = tuple[int, int]

LOCAL_EPOCH = EPOCH.replace(tzinfo=None)
MICROSECOND = timedelta(microseconds=1)
LATEST = to_micros(datetime(3000, 1, 1, tzinfo=UTC))
LONGEST = 80

CLOCK_START = re.compile(r"\d\d?:\d\d")
CLOCK = re.compile(
    r"(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\b\.?)?\s*"
    r"(?:(z|utc|gmt)?\s*(?:([-+])([01]?\d):?([0-5]\d)?)?(?: \([a-z ]+\))?|([a-z]{3,5}))",
    re.IGNORECASE,
)
UNIX_TIME = re.compile(r"1\d{9}(\.\d+)?|(1\d{12})")
FILLER = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|t$)|(?<=sep)t\b|\b(at|of)\b"
)
CLEAR_FORMATS = ["%Y %m %d"] + [
    layout.replace("%b", month)
    for layout in ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
    for month in ("%b", "%B")
]
DAY_FIRST, MONTH_FIRST = ["%d %m %Y", "%d %m %y"], ["%m %d %Y", "%m %d %y"]
FORMATS = {True: DAY_FIRST, False: MONTH_FIRST, None: [*DAY_FIRST, *MONTH_FIRST, "%y %m %d"]}
SHAPES = {layout: re.sub("%[my]", "%d", layout) for layout in CLEAR_FORMATS + FORMATS[None]}
NOT_A_TIME = "is not a date or time. Write it like 2026-03-31 or 2026-03-31T14:30:00Z."


class Times:
    """Reads a column of times. `zone` and `day_first` are None where the user has not said."""

    def __init__(self, zone: tzinfo | None, day_first: bool | None) -> None:
        self.zone = zone
        self.day_first = day_first

    def __call__(self, cells: list[str]) -> list[Moment | None]:
        # A column of ISO times with offsets needs no more. One without fails the subtraction.
        with suppress(ValueError, TypeError):
            times = [(time - EPOCH) // MICROSECOND for time in map(datetime.fromisoformat, cells)]
            if min(times) >= 0 and max(times) < LATEST:
                return [(time, 0) for time in times]
        moments = {}
        for cell in filter(None, dict.fromkeys(cells)):
            try:
                moments[cell] = self._moment(cell)
            except ValueError as error:
                raise BadCell(cell, str(error)) from None
        return list(map(moments.get, cells))

    def _moment(self, cell: str) -> Moment:
        if len(cell) > LONGEST:
            raise ValueError(NOT_A_TIME)
        if clock := CLOCK_START.search(cell):
            start = clock.start()
            return self._instant(_midnight(cell[:start], self.day_first), cell[start:]), 0
        if unix := UNIX_TIME.fullmatch(cell):
            return round(float(cell) * (1000 if unix[2] else SECOND)), 0
        if compact := re.fullmatch(r"(\d{8})T(\d\d)(\d\d)(\d\d.*)", cell):
            return self._moment("{} {}:{}:{}".format(*compact.groups()))
        next_day = _midnight(cell, self.day_first) + DAY
        return next_day - _offsets(next_day, self.zone or UTC)[0] - 1, next_day - 1

    def _instant(self, midnight: int, clock: str) -> int:
        elapsed, offset, abbreviation = _clock(clock)
        local = midnight + elapsed
        if offset is not None:
            return local - offset
        if self.zone is None:
            raise ValueError(
                "has no UTC offset. Set the option timezone to where the file was made, "
                "such as Europe/Berlin or UTC."
            )
        steady = _steady_offset(midnight, self.zone)
        if steady is not None and not abbreviation:
            return local - steady
        return local - _only_offset(local, self.zone, abbreviation)


def is_time(cell: str) -> bool:
    """Whether the cell is meant as a date, though it may take an option to read it."""
    try:
        Times(UTC, None)([cell])
    except BadCell as bad:
        return bad.problem != NOT_A_TIME
    return True


@lru_cache(maxsize=4096)
def _midnight(text: str, day_first: bool | None) -> int:
    """The start of the day that `text` names, by a clock with no offset."""
    words = re.findall(r"[a-z]+|\d+|[^\s,./\-年月日]", FILLER.sub(" ", text.lower()))
    spaced = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", " ".join(words))
    days = _days(spaced, CLEAR_FORMATS + FORMATS[day_first])
    if len(days) > 1:
        raise ValueError(
            f"could be {' or '.join(f'{day.day} {day:%B %Y}' for day in sorted(days))}. Set the "
            "option day_first to true if the day comes first, or to false if the month does."
        )
    if not days and _days(spaced, FORMATS[None]):
        raise ValueError(
            f"is not a date with the option day_first set to {str(day_first).lower()}."
        )
    if not days and re.fullmatch(r"\d{5}([.,]\d+)?", text):
        raise ValueError("looks like a spreadsheet's day number. Format the column as dates.")
    if not days:
        raise ValueError(NOT_A_TIME)
    midnight = (days.pop() - EPOCH.date()).days * DAY
    if not 0 <= midnight < LATEST:
        raise ValueError("is not between the years 1970 and 2999. Correct it.")
    return midnight


def _word_shape(word: str) -> str:
    if word.isdecimal():
        return "%Y" if len(word) == 4 else "%d"
    return "%b" if len(word) == 3 else "%B"


def _days(text: str, formats: list[str]) -> set[date]:
    # strptime keeps only five formats compiled, so it is asked only about those of this shape.
    days, shape = set(), " ".join(map(_word_shape, text.split()))
    for layout in (layout for layout in formats if SHAPES[layout] == shape):
        with suppress(ValueError):
            days.add(datetime.strptime(text, layout).replace(tzinfo=UTC).date())
    return days


@lru_cache(maxsize=1 << 17)  # Room for each second of a day.
def _clock(text: str) -> tuple[int, int | None, str]:
    """The time since midnight, and the UTC offset or the zone's abbreviation if it has one."""
    clock = CLOCK.fullmatch(text)
    if not clock or int(clock[1]) > (12 if clock[5] else 23):
        raise ValueError(NOT_A_TIME)
    hour, minute, second, fraction, half, utc, sign, hours, minutes, name = clock.groups("")
    hour_of_day = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    elapsed = (hour_of_day * 3600 + int(minute) * 60 + int(second or 0)) * SECOND
    elapsed += int(fraction[:6].ljust(6, "0"))
    if sign:
        return elapsed, int(f"{sign}1") * (int(hours) * 60 + int(minutes or 0)) * 60 * SECOND, ""
    return elapsed, 0 if utc else None, name.upper()


def _readings(local: int, zone: tzinfo) -> list[datetime]:
    """A wall-clock time by the rules before and after any change of the clocks."""
    time = LOCAL_EPOCH + local * MICROSECOND
    return [time.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]


def _offsets(local: int, zone: tzinfo) -> list[int]:
    return [(time.utcoffset() or timedelta()) // MICROSECOND for time in _readings(local, zone)]


@lru_cache(maxsize=4096)
def _steady_offset(midnight: int, zone: tzinfo) -> int | None:
    """The zone's offset all through a day, or None if its clocks change then."""
    offsets = {*_offsets(midnight, zone), *_offsets(midnight + DAY, zone)}
    return offsets.pop() if len(offsets) == 1 else None


def _only_offset(local: int, zone: tzinfo, abbreviation: str) -> int:
    before, after = offsets = _offsets(local, zone)
    if before < after:
        raise ValueError(
            f"never happened in {zone}: the clocks went forward. Check the option timezone, "
            "or add the UTC offset to this time."
        )
    if abbreviation:
        names = [time.tzname() for time in _readings(local, zone)]
        if abbreviation not in names:
            raise ValueError(
                f"is not in {zone}, which was on {names[0]}. Check the option timezone."
            )
        return offsets[names.index(abbreviation)]
    if before > after:
        first, second = (f"{time:%z}" for time in _readings(local, zone))
        raise ValueError(
            f"happened twice in {zone}: the clocks went back. Add {first} to this time for the "
            f"first, or {second} for the second."
        )
    return before
