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
    concluded: bool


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


def _link(session: Session, experiment: int, visitor: int, previous: int, concluded: bool) -> None:
    known = find_aliases(session, [(experiment, visitor), (experiment, previous)])
    new, old = (known.get((experiment, id), Alias(id, False)) for id in (visitor, previous))
    decided = find_latest_decisions(
        session, {(experiment, each.same_as, NEVER) for each in (new, old)}
    )
    # A link is pruned with its decisions, so one that will never have any would stay for good.
    if old.previous or (concluded and not decided):
        return
    alive = experiments.c.id == experiment, experiments.c.name.is_not(None)
    if not session.execute(experiments.update().where(*alive).values(linked=True)).rowcount:
        return
    kept, lost = new.same_as, old.same_as
    if (experiment, kept, NEVER) not in decided:
        kept, lost = lost, kept
    session.execute(
        aliases.update().filter_by(experiment=experiment, same_as=lost).values(same_as=kept)
    )
    rows = [(experiment, visitor, kept, new.previous), (experiment, previous, kept, True)]
    session.write(_SAVE, rows)
