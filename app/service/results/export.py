"""An experiment's decisions as CSV."""

from collections.abc import AsyncIterator
from functools import partial

import numpy as np

from ...files import format_rows
from ...files.writer import format_cell
from ...store.queries import decisions
from ...store.queries.decisions import Logged
from ..experiments.state import Experiment
from ..runtime.service import Service
from ..runtime.yielding import yield_to_others
from ..schemas.errors import unknown_experiment

# No heading but `decision` and `value` means anything to an upload, so it can be sent back.
HEADINGS = ("decision", "arm", "decided_at", "seen", "value", "rewarded_at", "visitor_hash")


async def decisions_csv(service: Service, experiment: Experiment) -> AsyncIterator[bytes]:
    """Those made before the call, oldest first. Storage has answered by the first part."""
    read = service.database.read
    last = await read(partial(decisions.last_decision, experiment=experiment.id))
    yield format_rows([HEADINGS]).encode()
    after, arms = 0, dict[int, str]()
    while rows := await read(
        partial(decisions.page_of_decisions, experiment=experiment.id, after=after, last=last)
    ):
        for arm in {row.arm for row in rows} - arms.keys():
            if arm >= len(experiment.arms):  # another worker has just added it
                await service.writer.refresh()
            arms[arm] = format_rows([[experiment.arms[arm].name]]).removesuffix("\r\n")
        yield _lines(service, experiment.id, arms, rows).encode()
        after = rows[-1].id
        await yield_to_others()
    if experiment.id not in service.catalog.by_id:  # so that a cut file never passes for whole
        raise unknown_experiment(experiment.name)


def _lines(service: Service, experiment: int, arms: dict[int, str], rows: list[Logged]) -> str:
    """Only an arm's name can need quotes, so the cells are simply joined."""
    token = service.signer.token
    decided, rewarded = _times([row.at for row in rows]), _times([row.rewarded_at for row in rows])
    values = {v: "" if v is None else format_cell(float(v)) for v in {row.value for row in rows}}
    return "".join(
        [
            f"{token(experiment, id, arm)},{arms[arm]},{decided[at]},{seen:d},{values[value]},"
            f"{rewarded[rewarded_at]},{'' if visitor is None else f'v{visitor % 2**64:016x}'}\r\n"
            for id, arm, at, seen, value, rewarded_at, visitor in rows
        ]
    )


def _times(micros: list[int | None]) -> dict[int | None, str]:
    known = list({time for time in micros if time is not None})
    texts = np.datetime_as_string(np.array(known, "datetime64[us]"), timezone="UTC").tolist()
    return {None: "", **dict(zip(known, texts, strict=True))}
