"""Adding, previewing and changing an arm."""

from typing import Any

from fastapi import Response

from ...service.experiments import editing
from ...service.experiments.state import Experiment
from ...service.schemas.errors import NotKnownHere
from ...service.schemas.specs import ArmPatch, ArmSpec
from ...store.rows import Arm
from ..display.creatives import Preview
from ..display.metrics import metric_columns
from ..display.paging import whole_number
from ..display.readout import arm_status
from ..forms import entries
from ..forms.changes import changes
from ..protection import POLICY_WITH_OUTSIDE_IMAGES, local_path
from ..routing import EXPERIMENT, Pages
from ..templating import home
from ..visit import Visit, redirect
from . import experiments, results

# By position, since a browser would rewrite a name such as ".." or one with a line break.
ARM = f"{EXPERIMENT}/arms/{{position}}"

pages = Pages()


@pages.get(f"{EXPERIMENT}/arms", "edit")
async def new_arm_page(visit: Visit) -> Response:
    return await visit.show("new_arm.html", experiment=await visit.experiment())


@pages.post(f"{EXPERIMENT}/arms", "edit", again=new_arm_page)
async def add(visit: Visit) -> Response:
    entries.check_image(visit.typed("image"))
    state = "paused" if "paused" in visit.form else "active"
    spec = ArmSpec.from_values(
        entries.arm(visit.form) | {"name": visit.typed("name"), "state": state}
    )
    name = (await visit.experiment()).name
    return redirect(_page(*await editing.add_arm(visit.service, name, spec)), done="added")


@pages.get(ARM)
async def arm_page(visit: Visit) -> Response:
    experiment, arm = await _arm(visit)
    image_wanted = visit.query.get("image") == "load"
    response = await visit.show(
        "arm.html",
        experiment=experiment,
        arm=arm,
        address=_page(experiment, arm),
        readout=await results.readout_of(visit, experiment),
        metrics=metric_columns(experiment, await visit.service.reports.metrics.views(experiment)),
        saved=entries.arm_as_typed(arm),
        preview=Preview.of(arm.payload),
        image_wanted=image_wanted,
    )
    if image_wanted:
        response.headers["Content-Security-Policy"] = POLICY_WITH_OUTSIDE_IMAGES
    return response


@pages.post(ARM, "edit", again=arm_page)
async def save(visit: Visit) -> Response:
    await visit.service.writer.refresh()
    saved = entries.arm_as_typed((await _arm(visit))[1])
    values = changes(visit.form, saved, entries.arm)
    if "payload" in values and visit.typed("image") != saved.typed("image"):
        entries.check_image(visit.typed("image"))
    values["keep_counts"] = "keep_counts" in visit.form
    return redirect(_page(*await _change(visit, values)), done="saved")


@pages.post(f"{ARM}/state", "edit", again=arm_page)
async def change_state(visit: Visit) -> Response:
    experiment, arm = await _change(visit, {"state": visit.typed("state")})
    page = local_path(visit.typed("next") or _page(experiment, arm))
    return redirect(page, done=arm_status(arm, visit.service.clock()))


@pages.post(f"{ARM}/default", "edit", again=arm_page)
async def change_default(visit: Visit) -> Response:
    experiment, arm = await _arm(visit)
    await experiments.change(visit, {"default_arm": arm.name if visit.typed("default") else None})
    return redirect(_page(experiment, arm), done="default")


@pages.post(f"{ARM}/delete", "edit", again=arm_page)
async def delete(visit: Visit) -> Response:
    experiment, arm = await _arm(visit)
    await editing.delete_arm(visit.service, experiment.name, arm.name)
    return redirect(home(experiment), done="arm-deleted")


async def _arm(visit: Visit) -> tuple[Experiment, Arm]:
    experiment = await visit.experiment()
    position = whole_number(visit.request.path_params["position"])

    def look_up() -> Arm:
        found = [] if position is None else experiment.arms[position : position + 1]
        if not (found and experiment.lists(found[0])):
            raise NotKnownHere("unknown_arm", f"There is no such arm in {experiment.name}.")
        return found[0]

    return experiment, await visit.service.find(look_up)


async def _change(visit: Visit, values: dict[str, Any]) -> tuple[Experiment, Arm]:
    experiment, arm = await _arm(visit)
    patch = ArmPatch.from_values(values)
    return await editing.change_arm(visit.service, experiment.name, arm.name, patch)


def _page(experiment: Experiment, arm: Arm) -> str:
    return f"{home(experiment)}/arms/{arm.position}"
