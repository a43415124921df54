"""How much one address may record in one experiment without a key."""

from dataclasses import dataclass
from math import ceil
from time import monotonic

from cachetools import FIFOCache

from ...settings import Settings
from ..schemas.errors import Problem

REMEMBERED = 100_000  # the oldest are forgotten first, which only ever lets more through


@dataclass(slots=True)
class Window:
    closes: float
    used: int = 0


class RateLimit:
    def __init__(self, limit: int, seconds: float) -> None:
        self.limit, self._seconds = limit, seconds
        self._windows: FIFOCache[tuple[int, str], Window] = FIFOCache(REMEMBERED)

    def window(self, key: tuple[int, str]) -> Window:
        window, now = self._windows.get(key), monotonic()
        if window is None or window.closes <= now:
            window = self._windows[key] = Window(now + self._seconds)
        return window

    def is_spent(self, key: tuple[int, str]) -> bool:
        return key in self._windows and self.window(key).used >= self.limit


class RateLimits:
    def __init__(self, settings: Settings) -> None:
        self._decisions = RateLimit(settings.decisions_per_minute, 60)
        self._rewards = RateLimit(settings.rewards_per_hour, 3600)

    def take_decisions(self, experiment: int, address: str, count: int) -> bool:
        """An address that can no longer reward records nothing, or all it saw would be misses."""
        key = experiment, address
        window = self._decisions.window(key)
        if window.used + count > self._decisions.limit or self._rewards.is_spent(key):
            return False
        window.used += count
        return True

    def take_reward(self, experiment: int, address: str) -> Window:
        """Taken in advance, so that rewards sent together cannot overrun it."""
        window = self._rewards.window((experiment, address))
        if window.used >= self._rewards.limit:
            detail = "This address has used up its rewards for the hour. Wait, or send a key."
            raise Problem("rate_limit", detail, retry_after=ceil(window.closes - monotonic()))
        window.used += 1
        return window
