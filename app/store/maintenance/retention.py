"""Pruning old decisions into per-arm totals, so that the counters still add up."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Table, exists, select

from ...bandit.context.sample import MOST_ROWS
from ...bandit.kinds import kind_of
from ...bandit.model import Kind
from ..engine.session import Session
from ..engine.statements import delete, insert, update
from ..engine.transaction import Transaction
from ..queries.decisions import (
    Decision,
    delete_decisions,
    earned,
    find_decisions,
    find_events,
    find_returns,
)
from ..queries.definitions import read_settings
from ..queries.metrics import Measurement, MetricRef, find_measurements, read_metric_totals
from ..tables import (
    aliases,
    archived,
    decisions,
    events,
    experiments,
    measurements,
    members,
    metrics_archived,
    retained,
)
from ..totals import Totals
from .deletion import SLICE

_DELETE_EVENTS, _DELETE_MEASUREMENTS = (
    delete(list(table.primary_key)) for table in (events, measurements)
)
_SET_RETAINED = update(retained, ["value"])
_SAVE_ARCHIVED, _SAVE_METRICS = (
    insert(table, table.c.keys(), replace=["impressions", "hits", "sums"])
    for table in (archived, metrics_archived)
)


def read_totals(session: Session, table: Table, experiment: int) -> dict[int, Totals]:
    """By arm, from `counters` or `archived`."""
    totals: dict[int, Totals] = defaultdict(Totals)
    for row in session.execute(select(table).filter_by(experiment=experiment)):
        totals[row.arm] = Totals.decode(row.impressions, row.hits, row.sums)
    return totals


def has_decision_before(session: Session, experiment: int, before: int) -> bool:
    first = select(decisions.c.at).filter_by(experiment=experiment).order_by(decisions.c.id)
    return any(at < before for at in session.execute(first.limit(1)).scalars())


def with_old_decisions(session: Session, before: int) -> set[int]:
    first = select(decisions.c.at).where(decisions.c.experiment == experiments.c.id)
    is_old = first.order_by(decisions.c.id).limit(1).scalar_subquery() < before
    return set(session.execute(select(experiments.c.id).where(is_old)).scalars())


class Pruning(NamedTuple):
    experiment: int
    kind: Kind
    after: int
    before: int
    retains: bool  # whether the contextual model needs what is pruned


def prune(transaction: Transaction, parts: list[Pruning]) -> list[int | None]:
    return [_prune_slice(transaction, *part) for part in parts]


def _prune_slice(
    transaction: Transaction, experiment: int, kind: Kind, after: int, before: int, retains: bool
) -> int | None:
    """Archive decisions past the id `after` that were last used before this time.

    Returns the id to go on from, or None on reaching decisions that are too young.
    """
    own = decisions.c.experiment == experiment
    query = select(decisions.c.id, decisions.c.at).where(own, decisions.c.id > after)
    rows = transaction.execute(query.order_by(decisions.c.id).limit(SLICE)).all()
    found = find_decisions(transaction, [(experiment, row.id) for row in rows])
    firsts = {ref: decision for ref, decision in found.items() if decision.first is None}
    returns, totals = (
        find_returns(transaction, firsts),
        read_totals(transaction, archived, experiment),
    )
    pruned, outcomes = [], []
    for ref, first in firsts.items():
        together = [first, *returns[ref]]  # a sticky visitor's decisions go all at once, or stay
        if max(decision.last_served for decision in together) < before:
            totals[first.arm].impressions += first.seen
            totals[first.arm].add_hits(kind, counted := earned(kind, together), 1)
            outcomes += [(*ref, counted)] * first.seen
            pruned.append(together)
    ids = [decision.id for together in pruned for decision in together]
    _archive_metrics(transaction, experiment, [each for each in pruned if each[0].metrics])
    if retains:
        _retain(transaction, experiment, outcomes)
    delete_decisions(transaction, [(experiment, id) for id in ids])
    if visitors := [first.visitor for first, *_ in pruned if first.visitor is not None]:
        _forget(transaction, experiment, visitors)
    # Senders' own ids stay, or one sent again could credit its visitor's next decision.
    theirs = find_events(transaction, of_decisions=[(experiment, id) for id in ids])
    transaction.write(_DELETE_EVENTS, [ref for ref, e in theirs.items() if e.name[0] != "#"])
    transaction.write(
        _SAVE_ARCHIVED, [(experiment, arm, *each.encode()) for arm, each in totals.items()]
    )
    return rows[-1].id if len(rows) == SLICE and any(row.at < before for row in rows) else None


def _forget(transaction: Transaction, experiment: int, visitors: list[int]) -> None:
    """The groups and the other ids of those of these who have no decision left."""
    for table, visitor in ((members, members.c.visitor), (aliases, aliases.c.same_as)):
        left = exists().where(decisions.c.experiment == experiment, decisions.c.visitor == visitor)
        own = table.c.experiment == experiment, visitor.in_(visitors)
        transaction.execute(table.delete().where(*own, ~left))


def _archive_metrics(
    transaction: Transaction, experiment: int, pruned: list[list[Decision]]
) -> None:
    if not pruned:
        return
    kinds = metric_kinds(transaction, experiment)
    totals = read_metric_totals(transaction, metrics_archived, experiment)
    found = find_measurements(transaction, [(experiment, d.id) for ds in pruned for d in ds])
    for together in pruned:
        totals[together[0].metrics or 0, together[0].arm].impressions += together[0].seen
        add_measured(totals, kinds, together, found)
    transaction.write(_DELETE_MEASUREMENTS, list(found))
    transaction.write(_SAVE_METRICS, [(experiment, *key, *t.encode()) for key, t in totals.items()])


def metric_kinds(session: Session, experiment: int) -> list[Kind]:
    return list(map(kind_of, read_settings(session, experiment).get("metrics", {}).values()))


def add_measured(
    totals: dict[tuple[int, int], Totals],
    kinds: Sequence[Kind],
    together: Sequence[Decision],
    found: Mapping[MetricRef, Measurement],
) -> None:
    """Adds the hits of a decision, or of a sticky visitor on one arm, by metric and arm."""
    first = together[0]
    for metric, kind in enumerate(kinds, start=1):
        refs = ((first.experiment, decision.id, metric) for decision in together)
        if own := [found[ref] for ref in refs if ref in found]:
            totals[metric, first.arm].add_hits(kind, earned(kind, own), 1)


def _retain(
    transaction: Transaction, experiment: int, outcomes: list[tuple[int, int, float | None]]
) -> None:
    """Keeps the newest few, without their visitors."""
    names, ids = retained.c.keys(), [id for _, id, _ in outcomes]
    rows = select(*decisions.c[*names]).where(
        decisions.c.experiment == experiment, decisions.c.id.in_(ids)
    )
    transaction.execute(retained.insert().from_select(names, rows))
    transaction.write(_SET_RETAINED, outcomes)
    own = retained.c.experiment == experiment
    too_old = select(retained.c.id).where(own).order_by(retained.c.id.desc()).offset(MOST_ROWS)
    transaction.execute(
        retained.delete().where(own, retained.c.id <= too_old.limit(1).scalar_subquery())
    )
