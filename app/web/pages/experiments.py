"""Creating, embedding, changing and deleting an experiment."""

import asyncio
from typing import Any

from fastapi import Response

from ...bandit.kinds import KINDS
from ...service.experiments import editing
from ...service.schemas.errors import invalid
from ...service.schemas.specs import Changeable, ExperimentPatch, ExperimentSpec, RewardSpec
from ..forms import entries
from ..protection import own_origin
from ..routing import EXPERIMENT, Pages
from ..templating import home
from ..visit import LONGEST_FIELD, Visit, redirect

pages = Pages()


@pages.get("/dashboard/new", "edit")
async def new_page(visit: Visit) -> Response:
    return await visit.show("new.html", settings=entries.settings_as_typed(Changeable()))


@pages.post("/dashboard/new", "edit", again=new_page, max_body=LONGEST_FIELD)
async def create(visit: Visit) -> Response:
    spec = await asyncio.to_thread(_spec, visit)
    return redirect(home(await editing.create_experiment(visit.service, spec)), done="created")


def _spec(visit: Visit) -> ExperimentSpec:
    kind = visit.typed("kind") or RewardSpec().kind
    settings = filter(visit.typed, KINDS[kind].settings()) if kind in KINDS else ()
    reward = {"kind": kind} | {setting: entries.number(visit, setting) for setting in settings}
    return ExperimentSpec.from_values(
        {
            "name": visit.typed("name"),
            "arms": entries.arm_list(visit.form.get("arms", "")),
            "reward": reward,
            "sticky": "sticky" in visit.form,
            "exposure": "view" if "on_view" in visit.form else "select",
            **entries.settings(visit),
        }
    )


@pages.get(f"{EXPERIMENT}/embed")
async def embed_page(visit: Visit) -> Response:
    origin = own_origin(visit.request)
    return await visit.show("embed.html", experiment=await visit.experiment(), origin=origin)


@pages.get(f"{EXPERIMENT}/settings")
async def settings_page(visit: Visit) -> Response:
    experiment = await visit.experiment()
    settings = entries.settings_as_typed(experiment.config)
    return await visit.show("settings.html", experiment=experiment, settings=settings)


@pages.post(f"{EXPERIMENT}/settings", "edit", again=settings_page)
async def change_settings(visit: Visit) -> Response:
    return redirect(f"{await change(visit, entries.settings(visit))}/settings", done="saved")


@pages.post(f"{EXPERIMENT}/state", "edit")
async def stop_or_resume(visit: Visit) -> Response:
    state = visit.typed("state")
    return redirect(await change(visit, {"state": state}), done=state)


async def change(visit: Visit, values: dict[str, Any]) -> str:
    """Returns the address of the experiment's page."""
    name, patch = (await visit.experiment()).name, ExperimentPatch.from_values(values)
    return home(await editing.change_experiment(visit.service, name, patch))


@pages.post(f"{EXPERIMENT}/delete", "admin", again=settings_page)
async def delete(visit: Visit) -> Response:
    name = (await visit.experiment()).name
    if visit.typed("confirm") != name:
        raise invalid(f"confirm: type {name} exactly, to show that you mean to delete it.")
    await editing.delete_experiment(visit.service, name)
    return redirect("/", done="deleted")
