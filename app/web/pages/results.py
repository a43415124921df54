"""The list of experiments, and an experiment's results."""

import asyncio
from time import monotonic
from typing import Any

import numpy as np
from fastapi import Response

from ...service.experiments.state import Experiment
from ...service.results import details
from ...service.results.reports import Findings
from ..display import tastes
from ..display.charts import chart_data, colours
from ..display.creatives import searchable
from ..display.paging import Paged
from ..display.readout import Readout
from ..routing import EXPERIMENT, Pages
from ..visit import Visit

# The list opens without the leaders that would take longer than this; its refresh brings them.
PATIENCE_SECONDS = 0.3
QUICK_ARMS = 1000

pages = Pages()


async def _readout(visit: Visit, experiment: Experiment) -> tuple[Findings, Readout]:
    findings = await visit.service.reports.findings(experiment)
    return findings, await asyncio.to_thread(Readout, experiment, findings, visit.service.clock())


async def readout_of(visit: Visit, experiment: Experiment) -> Readout:
    return (await _readout(visit, experiment))[1]


def _rows_in_use(visit: Visit) -> list[str]:
    return visit.request.headers.get("x-rows", "").split()


@pages.get("/")
async def experiment_list(visit: Visit) -> Response:
    experiments = list(visit.service.catalog.by_id.values())
    page = await asyncio.to_thread(
        lambda: Paged(sorted(experiments, key=_order), visit.query, lambda each: each.name)
    )
    page.hold(_rows_in_use(visit), lambda each: each.id)
    deadline, patient = monotonic() + PATIENCE_SECONDS, "x-refresh" in visit.request.headers
    leads: dict[str, dict[str, Any]] = {}
    for experiment in sorted(page.items, key=lambda each: len(each.arms)):
        if patient or (monotonic() < deadline and len(experiment.arms) <= QUICK_ARMS):
            leads[experiment.name] = _lead(await readout_of(visit, experiment))
    return await visit.show("list.html", page=page, leads=leads, any_exist=bool(experiments))


def _order(experiment: Experiment) -> tuple[bool, int]:
    return experiment.stopped, -experiment.created_at


def _lead(readout: Readout) -> dict[str, Any]:
    """The little that the list needs, so that it does not hold every experiment's history."""
    leader = readout.front
    telling = leader is readout.leader and readout.stage not in ("alone", "faded")
    chance = readout.summary.prob_best[leader.position] if leader and telling else None
    return {"stage": readout.stage, "arm": leader, "chance": chance}


@pages.get(EXPERIMENT)
async def results(visit: Visit) -> Response:
    experiment = await visit.experiment()
    findings, readout = await _readout(visit, experiment)
    gaps = await details.gaps(visit.service, experiment.id, readout.periods)
    return await visit.show(
        "results.html",
        experiment=experiment,
        readout=readout,
        unrecorded=await visit.service.unrecorded.read(experiment.id),
        excess=await details.above_the_cap(visit.service, experiment),
        **await asyncio.to_thread(_figures, visit, readout, gaps),
        **await _tastes(visit, experiment, findings, readout),
    )


async def _tastes(
    visit: Visit, experiment: Experiment, findings: Findings, readout: Readout
) -> dict[str, Any]:
    """By the feature that the query names, or else by the most useful one."""
    names = [f["name"] for f in findings.features if f["name"] in experiment.config.features]
    if not names:
        return {"by": None, "mattering": []}
    by = visit.query["by"] if visit.query.get("by") in names else names[0]
    segments = await visit.service.reports.segments(experiment, findings, by)
    return {
        "by": by,
        "mattering": tastes.that_matter(findings.features, readout),
        "grid": await asyncio.to_thread(tastes.grid, segments if readout.leader else [], readout),
    }


def _figures(visit: Visit, readout: Readout, gaps: list[tuple[int, int]]) -> dict[str, Any]:
    page, charted = Paged(readout.ranked, visit.query, searchable), colours(readout)
    page.hold(_rows_in_use(visit), lambda arm: arm.position)
    return {
        "page": page,
        "colours": charted,
        "charts": chart_data(readout, charted, gaps) if charted else None,
        "bars": _range_bars(readout, [arm.position for arm in page.items]),
    }


def _range_bars(readout: Readout, arms: list[int]) -> dict[int, list[float]]:
    """Each tried arm's low, mean and high, as percentages of an axis that they all share."""
    summary = readout.summary
    values = np.stack([summary.low, summary.mean, summary.high], axis=1)
    arms = [i for i in arms if readout.tried[i] and np.isfinite(values[i]).all()]
    if not arms:
        return {}
    shown = values[arms] - values[arms].min()
    places = 3 + 94 * shown / (shown.max() or 1)
    return dict(zip(arms, places.round(1).tolist(), strict=True))
