"""A worker whose draws follow from the seed and the requests alone.

A seed is not enough: what is drawn also depends on the time, on when the background happens to fit,
merge and find silences, and after a restart on the worker seed.
"""

import asyncio
from itertools import count
from types import SimpleNamespace

from highdraw.clock import DAY
from highdraw.service.learning import fitter, learner, trainer
from highdraw.service.runtime.service import Service
from highdraw.service.runtime.upkeep import Upkeep
from highdraw.service.watching import watcher
from tests.support import api

START = 20_800 * DAY
PATIENCE = 60


def make_repeatable(monkeypatch, clock):
    monkeypatch.setattr(api, "system_clock", lambda: START)
    seeds = count()
    monkeypatch.setattr(learner, "secrets", SimpleNamespace(randbits=lambda _: next(seeds)))

    # Requests wait for the fits that they want, however long those take.
    monkeypatch.setattr(Service, "page_patience", lambda _: PATIENCE)
    for name in ("FIRST_FIT_SECONDS", "CATCH_UP_SECONDS", "WAIT_PER_SELECT"):
        monkeypatch.setattr(fitter, name, PATIENCE)
    for name in ("LOAD_SECONDS", "CATCH_UP_SECONDS"):
        monkeypatch.setattr(trainer, name, PATIENCE)

    # Periods are merged and silences found after each request, and nothing runs in between.
    monkeypatch.setattr(Upkeep, "jobs", lambda _: [asyncio.sleep(0)])
    monkeypatch.setattr(watcher, "SILENCES_REST", 0)

    def handle_request(transport, request, handle=api.Transport.handle_request):
        response, worker = handle(transport, request), transport.worker
        clock.skip(milliseconds=10)
        worker.portal.call(_keep_up, worker.app.app.state.service)
        return response

    monkeypatch.setattr(api.Transport, "handle_request", handle_request)


async def _keep_up(service):
    await service.watcher.review_silences()
    await Upkeep(service)._merge_periods()
