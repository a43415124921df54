"""Adding, previewing and changing an arm."""

import json
import re
from typing import Any, NamedTuple

from fastapi import Response

from ...service.experiments import editing
from ...service.experiments.state import Experiment
from ...service.schemas.errors import NotKnownHere
from ...service.schemas.specs import ArmPatch, ArmSpec
from ...store.rows import Arm
from ..display.paging import whole_number
from ..display.readout import arm_status
from ..forms import context, entries
from ..protection import POLICY_WITH_OUTSIDE_IMAGES, local_path
from ..routing import EXPERIMENT, Pages
from ..templating import home
from ..visit import Visit, redirect
from . import experiments

# By position, since a browser would rewrite a name such as ".." or one with a line break.
ARM = f"{EXPERIMENT}/arms/{{position}}"

pages = Pages()


class Preview(NamedTuple):
    """What highdraw.js would show of a payload, and the JSON of any other payload."""

    text: str
    image: str
    alt: str
    image_host: str | None  # None if the image's address is not a full web address
    custom: str

    @classmethod
    def of(cls, payload: Any) -> "Preview":
        parts = payload if isinstance(payload, dict) else {"text": payload}
        text, image, alt = (_as_text(parts.get(field)) for field in entries.CONTENT)
        host = re.match(r"https?://(?:[^/\\?#]*@)?([^/\\?#\s]+)", image, re.IGNORECASE)
        all_shown = payload is None or ((text or image) and parts.keys() <= set(entries.CONTENT))
        custom = "" if all_shown else json.dumps(payload, ensure_ascii=False, indent=2)
        return cls(text, image, alt, host[1] if host else None, custom)


def _as_text(value: Any) -> str:
    return str(value) if type(value) in (str, int, float) else ""


@pages.get(f"{EXPERIMENT}/arms", "edit")
async def new_arm_page(visit: Visit) -> Response:
    return await visit.show("new_arm.html", experiment=await visit.experiment())


@pages.post(f"{EXPERIMENT}/arms", "edit", again=new_arm_page)
async def add(visit: Visit) -> Response:
    values = {"name": visit.typed("name"), **entries.creative(visit), **entries.schedule(visit)}
    state = "paused" if "paused" in visit.form else "active"
    spec = ArmSpec.from_values(values | {"state": state, "tags": context.tags(visit)})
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
        status=arm_status(arm, visit.service.clock()),
        saved=entries.creative_as_typed(arm)
        | entries.schedule_as_typed(arm)
        | context.tags_as_typed(arm.tags),
        preview=Preview.of(arm.payload),
        image_wanted=image_wanted,
    )
    if image_wanted:
        response.headers["Content-Security-Policy"] = POLICY_WITH_OUTSIDE_IMAGES
    return response


@pages.post(f"{ARM}/state", "edit", again=arm_page)
async def change_state(visit: Visit) -> Response:
    state = visit.typed("state")
    page = await _change(visit, {"state": state})
    return redirect(local_path(visit.typed("next") or page), done=state)


@pages.post(f"{ARM}/schedule", "edit", again=arm_page)
async def change_schedule(visit: Visit) -> Response:
    return redirect(await _change(visit, entries.schedule(visit)), done="saved")


@pages.post(f"{ARM}/creative", "edit", again=arm_page)
async def change_creative(visit: Visit) -> Response:
    values = entries.creative(visit) | {"keep_counts": "keep_counts" in visit.form}
    return redirect(await _change(visit, values), done="saved")


@pages.post(f"{ARM}/tags", "edit", again=arm_page)
async def change_tags(visit: Visit) -> Response:
    return redirect(await _change(visit, {"tags": context.tags(visit)}), done="saved")


@pages.post(f"{ARM}/default", "edit", again=arm_page)
async def change_default(visit: Visit) -> Response:
    experiment, arm = await _arm(visit)
    await experiments.change(visit, {"default_arm": arm.name if visit.typed("default") else None})
    return redirect(_page(experiment, arm), done="saved")


async def _arm(visit: Visit) -> tuple[Experiment, Arm]:
    experiment = await visit.experiment()
    position = whole_number(visit.request.path_params["position"])

    def look_up() -> Arm:
        if position is None or position >= len(experiment.arms):
            raise NotKnownHere("unknown_arm", f"There is no such arm in {experiment.name}.")
        return experiment.arms[position]

    return experiment, await visit.service.find(look_up)


async def _change(visit: Visit, values: dict[str, Any]) -> str:
    experiment, arm = await _arm(visit)
    patch = ArmPatch.from_values(values)
    return _page(*await editing.change_arm(visit.service, experiment.name, arm.name, patch))


def _page(experiment: Experiment, arm: Arm) -> str:
    return f"{home(experiment)}/arms/{arm.position}"
