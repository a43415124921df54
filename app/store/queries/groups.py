"""Who is inside and outside a holdout, and the sums from which the two are compared.

A cohort is one of the two groups among those who first came in one stretch of constant share.
The sums are over units: a visitor with all of their decisions, or else a single decision.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from decimal import Decimal
from itertools import groupby, starmap
from typing import NamedTuple

from ...bandit.analysis.lift import Group
from ...bandit.model import Kind
from ...bandit.tracking.stretches import TimeRanges
from ..engine.session import Session
from ..engine.statements import insert, matching
from ..tables import cohorts, members
from ..totals import EXACT

STEPS_PER_DOUBLING = 5  # in bits: so many rows are kept for each doubling of a holdout's age

Unit = tuple[int, int, float]  # impressions, trials and total reward
CohortSums = list[Decimal]  # of impressions, n, y, n n, n y and y y, for trials n and totals y

_MEMBERS = matching(list(members.primary_key), list(members.c))
_SAVE_MEMBERS = insert(members, members.c.keys(), replace=["impressions", "hits", "total"])
_SUMS = matching(list(cohorts.primary_key), list(cohorts.c))
_ALL_SUMS = matching([cohorts.c.experiment], list(cohorts.c["until", "cohort", "sums"]), pack=True)
_SAVE_SUMS = insert(cohorts, cohorts.c.keys(), replace=["sums"])


def cohort_of(stretch: int, held: bool) -> int:
    return 2 * stretch + held


def stretch_of(cohort: int) -> int:
    return cohort // 2


def is_held(cohort: int | None) -> bool:
    return cohort is not None and cohort % 2 == 1


@dataclass(slots=True, eq=False)
class Member:
    experiment: int
    visitor: int
    cohort: int
    impressions: int = 0
    hits: int = 0
    total: float = 0.0


class Grouping(NamedTuple):
    """What the sums need to know of an experiment."""

    experiment: int
    kind: Kind
    sticky: bool
    began: int

    def step_end(self, at: int) -> int:
        """Steps lengthen with age, so that there are few rows however long it runs."""
        age = max(at - self.began, 0)
        step = 1 << max(age.bit_length() - 1 - STEPS_PER_DOUBLING, 20)
        return self.began + age - age % step + step

    def unit(self, impressions: int, hits: int, total: float) -> Unit:
        if self.sticky and impressions > 1:  # they moved to another arm, and are still one visitor
            total = self.kind.combined([total / hits] * hits, [1] * hits) if hits else 0.0
            impressions, hits = 1, min(hits, 1)
        return impressions, self.kind.trials(impressions, hits), total


def find_members(
    session: Session, visitors: Iterable[tuple[int, int]]
) -> dict[tuple[int, int], Member]:
    found = starmap(Member, session.fetch(_MEMBERS, list(visitors)))
    return {(member.experiment, member.visitor): member for member in found}


def save_members(session: Session, changed: Iterable[Member]) -> None:
    session.write(_SAVE_MEMBERS, list(map(astuple, changed)))


class CohortChange(NamedTuple):
    """An impression is counted or taken back, or what it has earned changes. None is no hit."""

    grouping: Grouping
    cohort: int
    visitor: int | None
    at: int
    impressions: int
    before: float | None = None
    after: float | None = None


def add_to_groups(session: Session, changes: Sequence[CohortChange]) -> None:
    if not changes:
        return
    known = find_members(
        session, {(c.grouping.experiment, c.visitor) for c in changes if c.visitor is not None}
    )
    units: dict[tuple[int, int, int], Counter[Unit]] = defaultdict(Counter)
    for grouping, cohort, visitor, at, impressions, before, after in changes:
        was_hit, is_hit = int(before is not None), int(after is not None)
        if member := known.get((grouping.experiment, visitor or 0)):
            old = member.impressions, member.hits, member.total
            member.impressions += impressions
            member.hits += is_hit - was_hit
            member.total = member.total - (before or 0) + (after or 0) if member.hits else 0.0
            new = member.impressions, member.hits, member.total
        else:
            old = int(impressions <= 0), was_hit, before or 0.0
            new = int(impressions >= 0), is_hit, after or 0.0
        counts = units[grouping.experiment, grouping.step_end(at), cohort]
        counts[grouping.unit(*old)] -= 1
        counts[grouping.unit(*new)] += 1
    stored = {row[:3]: row[3] for row in session.fetch(_SUMS, list(units))}
    rows = [
        (*key, " ".join(map(str, _with_units(_parse(stored.get(key)), counts))))
        for key, counts in units.items()
    ]
    session.write(_SAVE_SUMS, rows)
    save_members(session, known.values())


def _parse(text: str | None) -> CohortSums:
    return list(map(Decimal, text.split())) if text else [Decimal(0)] * 6


def _with_units(sums: CohortSums, units: Counter[Unit]) -> CohortSums:
    for (impressions, n, total), times in units.items():
        y = Decimal(repr(total))
        terms: list[int | Decimal] = [impressions, n, y, n * n]
        terms += EXACT.multiply(n, y), EXACT.multiply(y, y)
        sums = [EXACT.fma(term, times, own) for term, own in zip(terms, sums, strict=True)]
    return sums


def read_groups(
    session: Session, grouping: Grouping, first_stretch: int, silences: TimeRanges
) -> list[tuple[int, dict[int, CohortSums]]]:
    """For each time in turn, each cohort's sums up to then.

    The steps that touch a silence add only to the squares and products. Those tie a visitor's
    steps together, so none can be left out, and keeping them errs towards more doubt.
    """
    rows = sorted(session.fetch_packed(_ALL_SUMS, [(grouping.experiment,)]))
    lost = [tuple(map(grouping.step_end, each)) for each in silences if each[1] >= grouping.began]
    wanted = (row for row in rows if stretch_of(row[1]) >= first_stretch)
    sums: dict[int, CohortSums] = {}
    steps = []
    for until, added in groupby(wanted, key=lambda row: row[0]):
        is_lost = any(first <= until <= last for first, last in lost)
        for _, cohort, text in added:
            more = _parse(None)[:3] + _parse(text)[3:] if is_lost else _parse(text)
            sums[cohort] = list(map(EXACT.add, sums.get(cohort) or _parse(None), more, strict=True))
        steps.append((until, sums.copy()))
    return steps


def in_pairs(sums: dict[int, CohortSums]) -> list[tuple[Group, Group]]:
    """Outside and inside the holdout, for each stretch in which both have a trial."""
    groups = {cohort: _group(*own) for cohort, own in sums.items() if own[1] > 0}
    stretches = sorted(set(map(stretch_of, groups)))
    pairs = ([groups.get(cohort_of(s, held)) for held in (False, True)] for s in stretches)
    return [(outside, inside) for outside, inside in pairs if outside and inside]


def _group(
    impressions: Decimal, n: Decimal, y: Decimal, nn: Decimal, ny: Decimal, yy: Decimal
) -> Group:
    mean = EXACT.divide(y, n)
    scatter = EXACT.fma(mean, EXACT.fma(mean, nn, EXACT.multiply(ny, -2)), yy)
    units = float(n) ** 2 / float(max(nn, n))
    return Group(
        float(impressions), float(n), units, float(mean), max(float(scatter), 0), float(yy)
    )
