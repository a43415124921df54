"""Putting an upload's rewards in the order of their decisions.

In any other order, each would cost pages read from and written to the disk. Rows for one decision
keep their order, and so do those that an id ties together.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from functools import partial
from itertools import compress, islice
from typing import IO, Any

from ...files import FileError
from ...files.rows import Skipped
from ..experiments.state import Experiment
from ..rewards.found import look_up_visitors
from ..rewards.validate import SentReward, ValidReward
from ..runtime.service import Service
from ..runtime.yielding import yield_to_others
from .spool import Numbered, RowBlock, Sorter

Check = Callable[[list[Numbered]], Awaitable[list[tuple[int, ValidReward]]]]

STEP = 5000
ID, BLANK = (SentReward._fields.index(name) for name in ("id", "blank"))


class RewardOrder:
    """`skipped` is None unless the rows are a file's."""

    def __init__(
        self, service: Service, scratch: IO[bytes], check: Check, skipped: Skipped | None
    ) -> None:
        self._service, self._scratch, self._check, self._skipped = service, scratch, check, skipped
        self._by_decision, self._by_id = Sorter(scratch), Sorter(scratch)
        self._experiments: dict[int, Experiment] = {}
        self._has_ids = False

    async def add(self, block: RowBlock) -> None:
        rows = list(zip(block.numbers, zip(*block.columns, strict=True), strict=True))
        self._has_ids |= any(block.columns[ID])
        if any(compress(block.columns[ID], block.columns[BLANK])):
            # These wait, since another row may have the same order's total.
            self._by_id.add((row[ID], 1, n, row) for n, row in rows if row[ID] and row[BLANK])
            rows = [(n, row) for n, row in rows if not (row[ID] and row[BLANK])]
        checked = await self._place(rows, zip(block.numbers, block.texts, strict=False))
        if self._has_ids:
            self._by_id.add((r.id, 0, r.decision or r.latest or 0, 0) for _, r in checked if r.id)

    @property
    def _may_need_ids(self) -> bool:
        """Whether a decision might have several rewards here, with no ids to tell them apart."""
        measures = (measure for e in self._experiments.values() for measure in e.measures)
        return not self._has_ids and any(each.takes_several for each in measures)

    async def _place(
        self, rows: list[Numbered], texts: Iterable[tuple[int, str]] = ()
    ) -> list[tuple[int, ValidReward]]:
        checked = await self._check(rows)
        if by_visitor := [reward for _, reward in checked if reward.visitor is not None]:
            await yield_to_others()
            await self._service.writer.run(partial(look_up_visitors, rewards=by_visitor))
        self._experiments.update((e.id, e) for e in {reward.experiment for _, reward in checked})
        hashes = {n: hash(text.rstrip()) for n, text in texts} if self._may_need_ids else {}
        self._by_decision.add(
            [
                (
                    r.decision or r.latest or 0,
                    number,
                    hashes.get(number),
                    r.experiment.id,
                    r.value,
                    r.arm,
                    r.visitor,
                    r.id,
                    r.at,
                    r.replace,
                    r.silent,
                    r.metric,
                )
                for number, r in checked
            ]
        )
        return checked

    def _rewards(self, rows: Iterable[Any]) -> Iterator[tuple[int, ValidReward]]:
        experiments, in_file = self._experiments, self._skipped is not None
        for decision, number, _, of, value, arm, visitor, id, at, replace, silent, metric in rows:
            e, named, latest = experiments[of], decision, None
            if visitor is not None:
                named, latest = None, decision
            yield (
                number,
                ValidReward(
                    e, named, value, arm, visitor, id, at, replace, silent, metric, in_file, latest
                ),
            )

    async def rewards(self) -> Iterator[tuple[int, ValidReward]]:
        tied = await self._compare_ids()
        if self._skipped and self._may_need_ids:
            await self._refuse_several_without_ids()
        if not tied:
            return self._rewards(self._by_decision)
        in_order = Sorter(self._scratch)
        async for rows in _steps(self._by_decision):
            in_order.add((0 if row[0] in tied else row[0], row[1], row) for row in rows)
        return self._rewards(row for _, _, row in in_order)

    async def _compare_ids(self) -> set[int]:
        """Skips an order's further lines, and gives the decisions that share an id."""
        tied, last_id, last_decision = set(), None, 0
        async for entries in _steps(self._by_id):
            unmatched = []
            for id, blank, number, row in entries:  # with a value, `number` is the decision's
                if not blank:
                    if id == last_id and number != last_decision:
                        tied |= {number, last_decision}
                    last_id, last_decision = id, number
                elif id == last_id and self._skipped:
                    self._skipped.add(number)
                else:
                    unmatched.append((number, row))
            await self._place(unmatched)
        return tied

    async def _refuse_several_without_ids(self) -> None:
        firsts: dict[int, Any] = {}
        async for rows in _steps(self._by_decision):
            for row in rows:
                decision, number, hashed, experiment, value, *_, replace, _, metric = row
                measure = self._experiments[experiment].measures[metric]
                if not decision or value is None or replace or not measure.takes_several:
                    continue
                if (first := firsts.get(metric)) is None or first[0] != decision:
                    firsts[metric] = row
                elif first[2] != hashed:
                    raise FileError(
                        f"line {first[1]} is for the same decision, so each needs an id to count "
                        "once. Choose the column of ids with columns=id:HEADING.",
                        number,
                    )


async def _steps(rows: Iterable[Any]) -> AsyncIterator[list[Any]]:
    remaining = iter(rows)
    while step := list(islice(remaining, STEP)):
        yield step
        await yield_to_others()
