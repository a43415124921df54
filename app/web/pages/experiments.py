"""Creating, embedding, changing and deleting an experiment."""

import asyncio
import secrets
from hashlib import sha256
from typing import Any

from fastapi import Response

from ...service.experiments import editing
from ...service.schemas.errors import Problem, invalid
from ...service.schemas.specs import Changeable, ExperimentPatch, ExperimentSpec
from ..display.paging import whole_number
from ..forms import settings
from ..forms.form import Form
from ..forms.pasted import Pasted, read_arms
from ..protection import own_origin
from ..routing import EXPERIMENT, Pages
from ..templating import home
from ..visit import LONGEST_FIELD, Visit, redirect
from . import results

pages = Pages()


@pages.get("/dashboard/new", "edit")
async def new_page(visit: Visit, pasted: Pasted | None = None) -> Response:
    saved, nonce = settings.as_typed(Changeable(), {}), secrets.token_hex(8)
    return await visit.show("new.html", settings=saved, pasted=pasted, nonce=nonce)


@pages.post("/dashboard/new", "edit", again=new_page, max_body=LONGEST_FIELD)
async def create(visit: Visit) -> Response:
    """Cells from a spreadsheet are first shown as they were read."""
    form = visit.form
    pasted = await asyncio.to_thread(read_arms, form.get("arms", ""))
    spec = await asyncio.to_thread(_spec, form, pasted, visit.service.clock())
    if pasted.is_table and form.get("previewed") != (digest := _digest(form["arms"]).hex()):
        form["previewed"] = digest
        return await new_page(visit, pasted)
    try:
        experiment = await editing.create_experiment(visit.service, spec)
    except Problem as problem:
        if problem.code != "name_taken":
            raise
        experiment = await visit.service.experiment(spec.name)
        if experiment.config.seed != spec.seed:
            raise
    return redirect(home(experiment), done="created")


def _spec(form: Form, pasted: Pasted, now: int) -> ExperimentSpec:
    values = settings.of_new(form, [arm["name"] for arm in pasted.arms], now)
    values |= {"name": form.typed("name"), "arms": pasted.arms}
    if "nonce" in form:  # by its seed, an experiment is known if its form comes a second time
        values["seed"] = int.from_bytes(_digest(repr(form))[:4])
    return ExperimentSpec.from_values(values)


def _digest(text: str) -> bytes:
    return sha256(text.encode()).digest()


@pages.get(f"{EXPERIMENT}/embed")
async def embed_page(visit: Visit) -> Response:
    origin = own_origin(visit.request)
    return await visit.show("embed.html", experiment=await visit.experiment(), origin=origin)


@pages.get(f"{EXPERIMENT}/settings")
async def settings_page(visit: Visit) -> Response:
    experiment = await visit.experiment()
    saved = settings.as_typed(experiment.config, experiment.positions)
    readout = await results.readout_of(visit, experiment)
    return await visit.show("settings.html", experiment=experiment, settings=saved, readout=readout)


@pages.post(f"{EXPERIMENT}/settings", "edit", again=settings_page)
async def change_settings(visit: Visit) -> Response:
    await visit.service.writer.refresh()
    values = settings.changed(visit.form, await visit.experiment(), visit.service.clock())
    return redirect(f"{await change(visit, values)}/settings", done="saved")


@pages.post(f"{EXPERIMENT}/state", "edit")
async def stop_or_resume(visit: Visit) -> Response:
    """Either would reopen an experiment that has concluded since the page was shown."""
    await visit.service.writer.refresh()
    if (await visit.experiment()).ended:
        raise Problem(
            "conflict", "This experiment has concluded meanwhile, so nothing was changed."
        )
    state = visit.typed("state")
    return redirect(await change(visit, {"state": state}), done=state)


@pages.get(f"{EXPERIMENT}/conclude", "edit")
async def conclude_page(visit: Visit) -> Response:
    experiment = await visit.experiment()
    readout = await results.readout_of(visit, experiment)
    return await visit.show("conclude.html", experiment=experiment, readout=readout)


@pages.post(f"{EXPERIMENT}/conclude", "edit", again=conclude_page)
async def conclude(visit: Visit) -> Response:
    experiment, position = await visit.experiment(), whole_number(visit.typed("arm"))
    if position is not None and position >= len(experiment.arms):
        raise invalid("arm: is not among the arms.")
    arm = None if position is None else experiment.arms[position].name
    await editing.conclude(visit.service, experiment.name, arm)
    return redirect(home(experiment), done="concluded")


@pages.post(f"{EXPERIMENT}/reopen", "edit")
async def reopen(visit: Visit) -> Response:
    return redirect(await change(visit, {"state": "running"}), done="running")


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
