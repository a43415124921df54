"""Finding things in a worker's memory, which may be a moment behind the other workers."""

from collections.abc import Callable

from ...store.engine.writer import Writer
from ..schemas.errors import NotKnownHere


class Lookup:
    """Catches up after its first miss only, so a batch full of unknown names waits just once."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._caught_up = writer, False

    async def find[T](self, look_up: Callable[[], T]) -> T:
        try:
            return look_up()
        except NotKnownHere:
            if self._caught_up:
                raise
        self._caught_up = True
        await self._writer.refresh()
        return look_up()
