"""Declaring a page or a form. Access, body limits, errors and headers are dealt with here."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from ..api.errors import as_problem
from ..service.access import sign_ins
from ..service.schemas.fields import MIB
from ..service.schemas.specs import Role
from . import protection
from .forms.complaints import complaint_about
from .visit import Visit, redirect

Handler = Callable[[Visit], Awaitable[Response]]

EXPERIMENT = "/dashboard/experiments/{name}"


class Pages:
    def __init__(self) -> None:
        self.router = APIRouter(include_in_schema=False)

    def get[AnyHandler: Handler](
        self, path: str, role: Role | None = "read"
    ) -> Callable[[AnyHandler], AnyHandler]:
        def declare(page: AnyHandler) -> AnyHandler:
            self._add(["GET", "HEAD"], path, role, page)
            return page

        return declare

    def post(
        self, path: str, role: Role | None, *, again: Handler | None = None, max_body: int = MIB
    ) -> Callable[[Handler], Handler]:
        """If the form is refused, the page `again` shows it with what was typed."""

        def declare(action: Handler) -> Handler:
            async def submit(visit: Visit) -> Response:
                try:
                    async with visit.reading_form(max_body):
                        return await action(visit)
                except Exception as error:
                    return await _refusal(visit, error, again or _error_page)

            self._add(["POST"], path, role, submit)
            self._add(["GET", "HEAD"], path, None, _page_above)  # unless it has a page already
            return action

        return declare

    def _add(self, methods: list[str], path: str, role: Role | None, page: Handler) -> None:
        async def serve(request: Request) -> Response:
            visit = Visit(request)
            try:
                response = await _admit(visit, role) or await page(visit)
            except Exception as error:
                response = await _refusal(visit, error, _error_page)
            for name, value in protection.HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        self.router.add_api_route(path, serve, methods=methods)


async def _admit(visit: Visit, role: Role | None) -> Response | None:
    """Sets the visit's key, or refuses it, or returns the way to the sign-in page."""
    request = visit.request
    if request.method == "POST":
        protection.check_same_origin(request, allow_programs=role is None)
    if role is None:
        return None
    ticket = protection.ticket_of(request)
    key = await sign_ins.signed_in(visit.service, ticket) if ticket else None
    if key is None:
        return redirect("/sign-in", next=_way_back(visit))
    visit.admit(key)
    key.require(role)
    if "done" in visit.query:
        await visit.service.writer.refresh()  # another worker may have made the change
    return None


def _way_back(visit: Visit) -> str:
    request = visit.request
    if request.method == "POST":
        page = request.headers.get("referer", "").removeprefix(protection.own_origin(request))
        return protection.local_path(page)
    return visit.address()


async def _refusal(visit: Visit, error: Exception, page: Handler) -> Response:
    problem = as_problem(error)
    visit.complaint = complaint_about(problem)
    response = await page(visit)
    response.status_code = problem.status
    return response


async def _page_above(visit: Visit) -> Response:
    return redirect(protection.local_path(quote(visit.request.scope["path"].rpartition("/")[0])))


async def _error_page(visit: Visit) -> Response:
    return await visit.show("error.html")
