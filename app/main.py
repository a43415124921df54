"""Putting the application together."""

import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute
from uvicorn.config import STARTUP_FAILURE

from .api import documentation, experiments, operations, serving, uploads
from .api.addresses import Addresses
from .api.errors import problem_response, with_every_method
from .api.gateway import Gateway
from .clock import Clock, system_clock
from .service.runtime.lifetime import can_reach_storage, running
from .settings import Settings
from .web import dashboard
from .web.script.route import router as script_router

ENDPOINTS = [*experiments.endpoints, *serving.endpoints, *uploads.endpoints, *operations.endpoints]


@cache
def _api_routes() -> list[BaseRoute]:
    """They hold no state, and their schemas are most of the work of making an application."""
    holder = FastAPI(openapi_url=None)
    for endpoint in ENDPOINTS:
        endpoint.add_to(holder)
    return holder.routes


def create_app(settings: Settings, clock: Clock = system_clock) -> Gateway:
    """Storage must have been made ready by `service.runtime.lifetime.prepare`."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with running(settings, clock) as app.state.service:
            yield

    async def render_error(request: Request, error: Exception) -> Response:
        return problem_response(with_every_method(error, request))

    app = FastAPIOffline(
        title="Highdraw",
        version=version("highdraw"),
        description=documentation.DESCRIPTION,
        redoc_url=None,
        redirect_slashes=False,
        static_url="/docs/assets",
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        separate_input_output_schemas=False,
        lifespan=lifespan,
        exception_handlers={HTTPException: render_error},
    )
    app.router.routes += _api_routes()
    app.include_router(script_router)
    app.include_router(dashboard.router)
    generate = app.openapi
    app.openapi = lambda: documentation.complete(generate())  # type: ignore[method-assign]
    return Gateway(app, ENDPOINTS, Addresses(settings.trusted_proxies))


def worker() -> Gateway:
    """What uvicorn calls in each worker process."""
    # A busy thread may keep the GIL from the event loop this long, at every turn.
    sys.setswitchinterval(0.001)
    settings = Settings.from_environment()
    if not can_reach_storage(settings):
        sys.exit(STARTUP_FAILURE)
    app = create_app(settings)
    # Requests make many short-lived objects and hardly any cycles.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    return app
