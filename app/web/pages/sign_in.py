"""Signing in and out."""

from fastapi import Response

from ...service.access import sign_ins
from ..protection import local_path, set_ticket, ticket_of
from ..routing import Pages
from ..visit import Visit, redirect

FORM_BYTES = 16 << 10  # small, since anyone may send it

pages = Pages()


@pages.get("/sign-in", role=None)
async def sign_in_page(visit: Visit) -> Response:
    after = local_path(visit.typed("next") or visit.query.get("next", ""))
    return await visit.show("sign_in.html", next=after)


@pages.post("/sign-in", role=None, again=sign_in_page, max_body=FORM_BYTES)
async def sign_in(visit: Visit) -> Response:
    response = redirect(local_path(visit.typed("next")))
    set_ticket(visit.request, response, await sign_ins.sign_in(visit.service, visit.typed("key")))
    return response


@pages.post("/sign-out", "read")
async def sign_out(visit: Visit) -> Response:
    await sign_ins.sign_out(visit.service, ticket_of(visit.request) or "")
    response = redirect("/sign-in")
    set_ticket(visit.request, response, "")
    return response
