"""Changes that follow from what a worker has seen. Every worker may see it, so each change first
checks in its transaction that it is still needed."""

from collections.abc import Callable

from ...store.engine.transaction import Transaction
from ...store.engine.writer import Writer
from ..experiments.record import Draft
from ..experiments.state import Experiment
from ..schemas.errors import unknown_experiment


class Changes:
    def __init__(self, writer: Writer, has_webhook: bool) -> None:
        self._writer, self._has_webhook = writer, has_webhook

    async def make(
        self, experiment: Experiment, change: Callable[[Draft], None], author: str | None = None
    ) -> None:
        def run(transaction: Transaction) -> None:
            draft = Draft.open(transaction, experiment.name, author)
            if draft.id != experiment.id:  # the name has passed to another
                raise unknown_experiment(experiment.name)
            change(draft)
            draft.save(post_notices=self._has_webhook)

        await self._writer.run(run)
