"""How many selects were served but not counted, by reason."""

from collections.abc import Mapping

from sqlalchemy import select

from ..engine.session import Session
from ..engine.statements import insert, matching
from ..tables import experiments, unrecorded

_ADD = insert(unrecorded, unrecorded.c.keys(), add=["count"])
_NAMES = matching([experiments.c.id], [experiments.c.id, experiments.c.name])


def add(session: Session, counts: Mapping[tuple[int, str], int]) -> None:
    found = session.fetch(_NAMES, list({(id,) for id, _ in counts}))
    alive = {id for id, name in found if name is not None}
    session.write(_ADD, [(id, reason, n) for (id, reason), n in counts.items() if id in alive])


def read(session: Session, experiment: int) -> dict[str, int]:
    query = select(unrecorded.c.reason, unrecorded.c["count"]).filter_by(experiment=experiment)
    return dict(session.execute(query).all())
