"""Addresses that are nearly a page's. They come last among the routes."""

from fastapi import Response

from ...service.schemas.errors import Problem
from ..protection import local_path
from ..routing import Pages
from ..visit import Visit, redirect

pages = Pages()


@pages.get("/dashboard", role=None)
@pages.get("/dashboard/experiments", role=None)
async def front_page(visit: Visit) -> Response:
    return redirect("/")


@pages.get("/docs/", role=None)
@pages.get("/sign-in/", role=None)
@pages.get("/sign-out/", role=None)
@pages.get("/dashboard/{rest:path}")
async def nearly(visit: Visit) -> Response:
    path = visit.request.scope["path"]
    if not path.endswith("/"):
        raise Problem("not_found", "There is no page at this address.")
    return redirect(local_path(visit.address(path.rstrip("/"))))


@pages.post("/dashboard/{rest:path}", "read")
async def no_form(visit: Visit) -> Response:
    raise Problem("not_found", "There is no form at this address. Open its page again.")
