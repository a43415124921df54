"""Visitors who have more than one id, since they signed in."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...clock import NEVER
from ..engine.session import Session
from ..engine.statements import insert, matching
from ..tables import aliases, experiments
from .decisions import find_latest_decisions

Visitor = tuple[int, int]  # experiment and hash

_FIND = matching(list(aliases.primary_key), list(aliases.c))
_SAVE = insert(aliases, aliases.c.keys(), replace=["same_as", "previous"])


class Alias(NamedTuple):
    same_as: int
    previous: bool


class Link(NamedTuple):
    experiment: int
    visitor: int
    previous: int


def find_aliases(session: Session, visitors: Iterable[Visitor]) -> dict[Visitor, Alias]:
    found = session.fetch(_FIND, list(visitors))
    return {(experiment, visitor): Alias(*rest) for experiment, visitor, *rest in found}


def link_visitors(session: Session, links: Sequence[Link]) -> list[None]:
    """An id is linked as the previous one only once, since a computer may be shared."""
    known = find_aliases(session, {(link.experiment, link.previous) for link in links})
    for link in dict.fromkeys(links):
        if not known.get((link.experiment, link.previous), Alias(0, False)).previous:
            _link(session, *link)
    return [None] * len(links)


def _link(session: Session, experiment: int, visitor: int, previous: int) -> None:
    known = find_aliases(session, [(experiment, visitor), (experiment, previous)])
    new, old = (known.get((experiment, id), Alias(id, False)) for id in (visitor, previous))
    alive = experiments.c.id == experiment, experiments.c.name.is_not(None)
    if (
        old.previous
        or not session.execute(experiments.update().where(*alive).values(linked=True)).rowcount
    ):
        return
    has_decision = find_latest_decisions(session, [(experiment, new.same_as, NEVER)])
    kept, lost = (new.same_as, old.same_as) if has_decision else (old.same_as, new.same_as)
    session.execute(
        aliases.update().filter_by(experiment=experiment, same_as=lost).values(same_as=kept)
    )
    rows = [(experiment, visitor, kept, new.previous), (experiment, previous, kept, True)]
    session.write(_SAVE, rows)
