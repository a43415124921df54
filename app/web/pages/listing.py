"""The list of experiments."""

import asyncio
from collections import Counter
from time import monotonic
from typing import Any

from fastapi import Response

from ...service.experiments.catalog import Listed
from ...service.experiments.state import Experiment
from ...service.schemas.specs import State
from ..display.paging import Paged, search
from ..display.readout import Readout
from ..routing import Pages
from ..visit import Visit
from .results import readout_of

# The list opens without the leaders that would take longer than this; its refresh brings them.
PATIENCE_SECONDS = 0.3
QUICK_ARMS = 1000
FILTERS: dict[str, tuple[State, ...]] = {
    "live": ("running", "stopped"),
    "running": ("running",),
    "stopped": ("stopped",),
    "concluded": ("concluded",),
    "all": ("running", "stopped", "concluded"),
}

pages = Pages()


@pages.get("/")
async def experiment_list(visit: Visit) -> Response:
    catalog = visit.service.catalog
    experiments = catalog.listed()
    chosen = visit.query["state"] if visit.query.get("state") in FILTERS else "live"
    page, tallies = await asyncio.to_thread(_page, visit, experiments, chosen)
    shown = list(filter(None, (catalog.with_id(each.id) for each in page.items)))
    deadline, patient = monotonic() + PATIENCE_SECONDS, "x-refresh" in visit.request.headers
    leads: dict[str, dict[str, Any]] = {}
    for experiment in sorted(shown, key=lambda each: len(each.arms)):
        if patient or (monotonic() < deadline and len(experiment.arms) <= QUICK_ARMS):
            leads[experiment.name] = _lead(experiment, await readout_of(visit, experiment))
    return await visit.show(
        "list.html",
        page=page,
        shown=shown,
        chosen=chosen,
        tallies=tallies,
        leads=leads,
        any_exist=bool(experiments),
    )


def _page(
    visit: Visit, experiments: list[Listed], chosen: str
) -> tuple[Paged[Listed], dict[str, int]]:
    """Also how many the search finds under each filter."""
    found = search(experiments, visit.query, lambda each: each.name)
    states = Counter(each.state for each in found)
    shown = sorted((each for each in found if each.state in FILTERS[chosen]), key=_order)
    page = Paged(shown, visit.query)
    page.hold(visit.rows_in_use, lambda each: each.id)
    return page, {name: sum(states[state] for state in own) for name, own in FILTERS.items()}


def _order(experiment: Listed) -> tuple[int, int]:
    return FILTERS["all"].index(experiment.state), -experiment.created_at


def _lead(experiment: Experiment, readout: Readout) -> dict[str, Any]:
    """The little that the list needs, so that it does not hold every experiment's history."""
    if conclusion := experiment.status.conclusion:
        served = None if readout.suits_each else readout.served_when_stopped
        won = served and conclusion.winner == served.position
        stage = (
            "kept" if won else "served" if served else "suited" if readout.suits_each else "empty"
        )
        return {"stage": stage, "arm": served, "chance": None}
    leader = readout.front
    telling = leader is readout.leader and readout.stage not in ("alone", "faded")
    chance = readout.summary.prob_best[leader.position] if leader and telling else None
    return {"stage": readout.stage, "arm": leader, "chance": chance}
