"""An experiment's results."""

import asyncio
from typing import Any

import numpy as np
from fastapi import Response

from ...service.experiments.state import Experiment
from ...service.results import details
from ...service.results.findings import Findings
from ...service.results.lift import lift_over_time
from ..display import tastes
from ..display.charts import chart_data, colours
from ..display.creatives import searchable
from ..display.lift import describe_lift
from ..display.metrics import metric_columns
from ..display.paging import Paged, search
from ..display.readout import Readout
from ..routing import EXPERIMENT, Pages
from ..visit import Visit

pages = Pages()


async def _readout(visit: Visit, experiment: Experiment) -> tuple[Findings, Readout]:
    findings = await visit.service.reports.findings(experiment)
    return findings, await asyncio.to_thread(Readout, experiment, findings, visit.service.clock())


async def readout_of(visit: Visit, experiment: Experiment) -> Readout:
    return (await _readout(visit, experiment))[1]


@pages.get(EXPERIMENT)
async def results(visit: Visit) -> Response:
    experiment = await visit.experiment()
    findings, readout = await _readout(visit, experiment)
    gaps = await details.gaps(visit.service, experiment.id, readout.periods)
    database = visit.service.database
    points = await lift_over_time(database, experiment, visit.service.clock())
    lift = describe_lift(experiment, points, readout.measure)
    figures = await asyncio.to_thread(_figures, visit, readout, gaps)
    if lift and figures["charts"]:
        figures["charts"]["lift"] = lift.chart
    return await visit.show(
        "results.html",
        experiment=experiment,
        readout=readout,
        unrecorded=await visit.service.unrecorded.read(experiment.id),
        excess=await details.above_the_cap(visit.service, experiment),
        lift=lift,
        metrics=metric_columns(experiment, await visit.service.reports.metrics.views(experiment)),
        **figures,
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
    page, charted = (
        Paged(search(readout.ranked, visit.query, searchable), visit.query),
        colours(readout),
    )
    page.hold(visit.rows_in_use, lambda arm: arm.position)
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
