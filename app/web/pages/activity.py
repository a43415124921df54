"""What has happened, to one experiment or to all."""

from fastapi import Response

from ...service.activity.listing import list_activity
from ...service.experiments.state import Experiment
from ...service.schemas.specs import ActivityQuery
from ..routing import EXPERIMENT, Pages
from ..visit import Visit

PAGE_SIZE = 50

pages = Pages()


@pages.get("/dashboard/activity")
async def of_all(visit: Visit) -> Response:
    return await _show(visit, None)


@pages.get(f"{EXPERIMENT}/activity")
async def of_one(visit: Visit) -> Response:
    return await _show(visit, await visit.experiment())


async def _show(visit: Visit, experiment: Experiment | None) -> Response:
    values = {"experiment": experiment and experiment.name, "limit": PAGE_SIZE}
    before = {"before": visit.query["before"]} if "before" in visit.query else {}
    query = ActivityQuery.from_values(values | before, strict=False)
    items, older = await list_activity(visit.service, query)
    return await visit.show("activity.html", experiment=experiment, items=items, older=older)
