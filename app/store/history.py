"""Reading an experiment's periods, and merging old ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, func, literal, select

from .session import Session
from .statements import upsertable
from .tables import cells, merged, periods
from .transaction import Transaction


class Span(NamedTuple):
    start: int
    finish: int
    revision: int


class Run(NamedTuple):
    experiment: int
    starts: Sequence[int]
    kept: bytes


def count_periods(session: Session, experiment: int) -> int:
    query = select(func.count()).where(periods.c.experiment == experiment)
    return session.execute(query).scalar_one()


def read_spans(session: Session, experiment: int) -> list[Span]:
    query = select(periods.c.start, periods.c.finish, periods.c.revision)
    return sorted(
        Span(*row) for row in session.fetch_packed(query.filter_by(experiment=experiment))
    )


def read_cells(
    session: Session, experiment: int, starts: Sequence[int], arms: int
) -> list[list[Any]]:
    """Rows of period, arm, impressions, hits and total."""
    query = select(*list(cells.c)[1:]).filter_by(experiment=experiment)
    return session.fetch_packed(query.where(cells.c.period.in_(starts), cells.c.arm < arms))


def read_kept(session: Session, experiment: int, starts: Sequence[int]) -> dict[int, bytes]:
    query = select(merged.c.period, merged.c.kept).filter_by(experiment=experiment)
    return dict(session.execute(query.where(merged.c.period.in_(starts))).all())


def merge(transaction: Transaction, runs: list[Run]) -> list[bool]:
    return [_pool(transaction, *run) for run in runs]


def _pool(transaction: Transaction, experiment: int, starts: Sequence[int], kept: bytes) -> bool:
    """Pool the periods `starts` into the first, unless another worker has rearranged them."""
    first, last, execute = starts[0], starts[-1], transaction.execute
    run = (periods.c.experiment == experiment) & periods.c.start.between(first, last)
    found = execute(select(periods).where(run).order_by(periods.c.start)).all()
    if [period.start for period in found] != list(starts):
        return False
    later = (cells.c.experiment == experiment) & cells.c.period.between(first + 1, last)
    fields = ["impressions", "hits", "total"]
    sums = [func.sum(cells.c[name]) for name in fields]
    pooled = select(literal(experiment, BigInteger), literal(first, BigInteger), cells.c.arm, *sums)
    upsert = upsertable(transaction.dialect, cells).from_select(
        list(cells.c), pooled.where(later).group_by("arm")
    )
    added = {name: cells.c[name] + upsert.excluded[name] for name in fields}
    execute(upsert.on_conflict_do_update(index_elements=cells.primary_key, set_=added))
    execute(cells.delete().where(later))
    execute(periods.delete().where(run))
    whole = found[-1]._asdict() | {"start": first, "revision": transaction.revision}
    execute(periods.insert(), whole)
    execute(merged.delete().filter_by(experiment=experiment).where(merged.c.period.in_(starts)))
    execute(merged.insert(), {"experiment": experiment, "period": first, "kept": kept})
    return True
