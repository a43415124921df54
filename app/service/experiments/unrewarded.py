"""A count that is cheap enough to keep at every select, and says when to look for a silence."""

WORTH_A_LOOK = 10  # hits that should have come


class Unrewarded:
    __slots__ = ("_hits", "_impressions", "_run", "has_news")

    def __init__(self) -> None:
        self._impressions = self._hits = 0.0  # in the experiment's life
        self.start_over()

    def start_over(self) -> None:
        self._run = 0.0  # impressions since the latest hit
        self.has_news = False  # whether any hit has come

    def note(self, impressions: float, hits: float) -> None:
        """So many have been added."""
        if hits:
            self._hits, self._run, self.has_news = self._hits + hits, 0.0, True
        else:
            self._run += impressions
        self._impressions += impressions

    @property
    def is_long(self) -> bool:
        return self._run * self._hits > WORTH_A_LOOK * (self._impressions - self._run)
