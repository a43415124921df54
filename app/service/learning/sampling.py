"""Gathering the bounded sample of an experiment's log that its contextual model is fitted to."""

import asyncio
from functools import partial

import numpy as np
from sqlalchemy import Table

from ...bandit.arrays import Counts, Floats, Ints
from ...bandit.context.sample import MOST_ROWS, Sample, Window
from ...bandit.tracking.stretches import TimeRanges, touching
from ...clock import NEVER
from ...store.engine.database import Database
from ...store.queries.samples import (
    PAGE,
    SOURCES,
    Page,
    Wanted,
    first_id_from,
    read_observed,
    read_page,
)
from ..experiments.state import Experiment
from .narrowing import Doubts, absent_arms, candidate_sets, comparable, read_doubts, unnarrowed


async def read_sample(
    database: Database, experiment: Experiment, arms: int, made_before: int, as_of: int
) -> Sample:
    """Of the decisions made before one time, with the rewards that had come by another."""
    wanted, left = _plan(experiment, 0, experiment.counts, as_of)
    pages, since = await _read_pages(database, experiment, wanted, left, made_before)
    pages.append(
        await database.read(partial(read_observed, wanted=wanted, first=since, before=made_before))
    )
    doubts = None
    if not experiment.targeting.dictated and any(any(page.barred) for page in pages):
        doubts = await database.read(partial(read_doubts, experiment.id, pages))
        pages = await asyncio.to_thread(comparable, pages, doubts)
    return await asyncio.to_thread(_joined, pages, arms, doubts, experiment.left_out)


async def read_metric_sample(
    database: Database, experiment: Experiment, metric: int, counts: Counts
) -> tuple[Sample, list[int]]:
    """A metric's values, for the requests that allowed every arm, and the arms that are absent.

    Carrying a gap over to the other requests is enough to rank arms, but it would give a cheap arm
    a confident, wrong cost for requests that it never takes.
    """
    wanted, left = _plan(experiment, metric, counts, NEVER)
    pages, _ = await _read_pages(database, experiment, wanted, left, NEVER)
    absent = list[int]()
    if not experiment.targeting.dictated:
        doubts = await database.read(partial(read_doubts, experiment.id, pages))
        absent = await asyncio.to_thread(absent_arms, pages, doubts)
        pages = await asyncio.to_thread(unnarrowed, pages, doubts, absent, experiment.config.sticky)
    sample = await asyncio.to_thread(_joined, pages, len(counts.hits), None, experiment.left_out)
    return sample, absent


def _plan(experiment: Experiment, metric: int, counts: Counts, as_of: int) -> tuple[Wanted, int]:
    """What to read, and from how many decisions."""
    kind = experiment.measures[metric].kind
    trials = kind.trials(counts.impressions, counts.hits)
    decisions, share = Window.of(counts.impressions.sum(), counts.hits.sum(), trials.sum())
    return Wanted(experiment.id, kind, experiment.layouts, share, as_of, metric), decisions


async def _read_pages(
    database: Database, experiment: Experiment, wanted: Wanted, left: int, made_before: int
) -> tuple[list[Page], int]:
    """Also the time that they reach back to, or 0 if that is the whole log."""
    pages, room, length = list[Page](), 1.2 * MOST_ROWS, PAGE
    left_out = experiment.left_out

    async def first_id(table: Table, time: int) -> int:
        find = partial(first_id_from, table=table, experiment=experiment.id, time=time)
        return await database.read(find)

    for table in SOURCES[:1] if wanted.metric else SOURCES:  # pruning keeps no metric
        before: int | None = NEVER
        if made_before < NEVER:
            before = await first_id(table, made_before)
        lost = [(await first_id(table, a), await first_id(table, b + 1)) for a, b in left_out]
        while before is not None and left > 0 and room > 0:
            before = next((first for first, after in lost if first < before <= after), before)
            read = partial(read_page, table=table, wanted=wanted, before=before, length=length)
            page, before = await database.read(read)
            pages.append(page)
            wasted = int(touching(page.at, page.at, left_out).sum())
            left -= (length - length * wasted // max(len(page.at), 1)) * (before is not None)
            room -= len(page.at) - wasted
            length = min(int(PAGE * length / (len(page.arm) + 1)), 4 * PAGE) + 1
    whole_log = left > 0 and room > 0
    return pages, 0 if whole_log else min(int(page.at.min(initial=NEVER)) for page in pages)


def _joined(pages: list[Page], arms: int, doubts: Doubts | None, left_out: TimeRanges) -> Sample:
    """With no `doubts`, all requests are taken to be alike."""

    def whole(field: str) -> Floats | Ints:
        return np.concatenate([getattr(page, field) for page in pages])

    at, arm = whole("at").astype(np.int64), whole("arm").astype(np.int64)
    weight = whole("weight").astype(float)
    features = {
        name: np.concatenate([page.features[name] for page in pages]) for name in pages[0].features
    }
    weight[touching(at, at, left_out)] = 0
    # Rows of one moment, such as a day's observations, share a position and so a period.
    _, moment = np.unique(at, return_inverse=True)
    position = np.append(0, np.bincount(moment, weight).cumsum())[moment].astype(np.int64)
    rows_by_arm = np.bincount(arm, minlength=arms)[:arms]
    sets = (None, {}) if doubts is None else candidate_sets(pages, doubts, rows_by_arm)
    sample = Sample(arm, whole("outcome").astype(float), weight, position, features, *sets)
    # Another worker may just have added an arm, and a return may have come to nothing.
    return sample.rows(np.flatnonzero((arm < arms) & (weight > 0)))
