"""Managing experiments and their arms, and reading their results."""

from typing import Annotated, Any, TypedDict
from urllib.parse import urlencode

from fastapi import Path, Query, Response
from pydantic_core import to_json
from starlette.convertors import PathConvertor, register_url_convertor

from ..service.experiments import editing, views
from ..service.experiments.views import ArmView, ExperimentList, ExperimentView
from ..service.results.views import HistoryView, Report
from ..service.schemas.fields import MIB
from ..service.schemas.specs import (
    ArmPatch,
    ArmSpec,
    ConcludeCall,
    DryRun,
    ExperimentPatch,
    ExperimentSpec,
    Page,
    ReportQuery,
    WholeExperiment,
)
from .call import Caller
from .endpoint import Endpoints

endpoints = Endpoints("Experiments")
NameInPath = Annotated[str, Path(examples=["ads"])]


class AnyText(PathConvertor):
    regex = "(?s:.+)"  # an arm's name may hold slashes and line breaks


register_url_convertor("text", AnyText())

ADS = {
    "name": "ads",
    "arms": [
        {"name": "red", "payload": {"text": "Red shoes"}, "url": "https://example.com/red"},
        {"name": "blue", "payload": {"text": "Blue shoes"}, "url": "https://example.com/blue"},
    ],
}
PRICES = {"name": "prices", "arms": ["19", "29"], "reward": {"kind": "revenue", "cap": 500}}


@endpoints.add(
    "POST",
    "/experiments",
    "edit",
    status=201,
    max_body=16 * MIB,
    examples={"Ads": ADS, "Prices": PRICES | {"sticky": True}},
)
async def create_experiment(call: Caller, body: ExperimentSpec) -> ExperimentView:
    """Create an experiment.

    The other examples on this page use the one called `ads`, so start here.
    """
    return views.experiment_view(await editing.create_experiment(call.service, body))


@endpoints.add("GET", "/experiments", "read")
async def list_experiments(call: Caller, query: Annotated[Page, Query()]) -> ExperimentList:
    """List experiments by name, without their arms."""
    experiments, last = views.page_of(call.service.catalog, query)
    asked = query.model_dump(exclude_defaults=True) | {"after": last, "limit": query.limit}
    more = last and f"/experiments?{urlencode(asked)}"
    return {"items": [views.overview(experiment) for experiment in experiments], "next": more}


@endpoints.add("GET", "/experiments/{name}", "read")
async def read_experiment(call: Caller, name: NameInPath) -> ExperimentView:
    """Read an experiment, with its arms and their counts."""
    return views.experiment_view(await call.service.experiment(name), every_arm=True)


@endpoints.add("PATCH", "/experiments/{name}", "edit", examples={"Explore": {"explore": 0.05}})
async def change_experiment(
    call: Caller, name: NameInPath, body: ExperimentPatch
) -> ExperimentView:
    """Change, stop or resume an experiment.

    No change resets a count.
    """
    return views.experiment_view(await editing.change_experiment(call.service, name, body))


class PlannedChange(TypedDict):
    kind: str
    text: str
    before: Any
    after: Any


class Plan(TypedDict):
    changes: list[PlannedChange]


@endpoints.add(
    "PUT",
    "/experiments/{name}",
    "edit",
    max_body=16 * MIB,
    examples={"Ads": ADS},
    response_model=ExperimentView | Plan,
    responses={201: {"model": ExperimentView, "description": "Created"}},
)
async def put_experiment(
    call: Caller, name: NameInPath, query: Annotated[DryRun, Query()], body: WholeExperiment
) -> Response | Plan:
    """Create an experiment, or bring it in line with a file.

    All of it is applied, or none. Fields and arms that are left out stay as they are.
    """
    draft = await editing.put_experiment(call.service, name, body, query.dry_run)
    if query.dry_run:
        changes = [
            PlannedChange(kind=e.kind, text=e.text, before=e.before, after=e.after)
            for e in draft.entries
        ]
        return {"changes": changes}
    view = views.experiment_view(editing.saved(call.service, draft))
    return Response(to_json(view), 201 if draft.is_new else 200, media_type="application/json")


@endpoints.add("POST", "/experiments/{name}/conclude", "edit", examples={"The best arm": {}})
async def conclude(call: Caller, name: NameInPath, body: ConcludeCall) -> ExperimentView:
    """End an experiment, which then serves one arm for good and records nothing.

    To reopen it, change its `state` to `running`.
    """
    return views.experiment_view(await editing.conclude(call.service, name, body.arm))


@endpoints.add("DELETE", "/experiments/{name}", "admin", status=204)
async def delete_experiment(call: Caller, name: NameInPath) -> None:
    """Delete an experiment and its log, for good."""
    await editing.delete_experiment(call.service, name)


@endpoints.add(
    "POST",
    "/experiments/{name}/arms",
    "edit",
    status=201,
    examples={"Green": {"name": "green", "url": "https://example.com/green"}},
)
async def add_arm(call: Caller, name: NameInPath, body: ArmSpec) -> ArmView:
    """Add an arm."""
    experiment, arm = await editing.add_arm(call.service, name, body)
    return views.arm_views(experiment, [arm])[0]


@endpoints.add(
    "PATCH", "/experiments/{name}/arms/{arm:text}", "edit", examples={"Pause": {"state": "paused"}}
)
async def change_arm(
    call: Caller, name: NameInPath, arm: Annotated[str, Path(examples=["red"])], body: ArmPatch
) -> ArmView:
    """Pause, retire, schedule or correct an arm."""
    experiment, changed = await editing.change_arm(call.service, name, arm, body)
    return views.arm_views(experiment, [changed])[0]


@endpoints.add("DELETE", "/experiments/{name}/arms/{arm:text}", "edit", status=204)
async def delete_arm(
    call: Caller, name: NameInPath, arm: Annotated[str, Path(examples=["green"])]
) -> None:
    """Delete an arm that has no impressions."""
    await editing.delete_arm(call.service, name, arm)


@endpoints.add("GET", "/experiments/{name}/report", "read")
async def report(call: Caller, name: NameInPath, query: Annotated[ReportQuery, Query()]) -> Report:
    """See which arm leads, and whether it has won."""
    experiment = await call.service.experiment(name)
    findings = await call.service.reports.findings(experiment)
    unrecorded = await call.service.unrecorded.read(experiment.id)
    view = await call.service.reports.view(experiment, findings, unrecorded)
    if query.by is not None:
        view["segments"] = await call.service.reports.segments(experiment, findings, query.by)
    return view


@endpoints.add("GET", "/experiments/{name}/history", "read")
async def history(call: Caller, name: NameInPath) -> HistoryView:
    """Read each arm's counts, period by period."""
    return await call.service.reports.history(await call.service.experiment(name))
