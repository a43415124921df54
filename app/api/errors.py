"""Rendering any error as a problem document."""

import logging

from fastapi import Request, Response
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.routing import Match

from ..service.schemas.errors import Problem, invalid, storage_problem
from ..store.engine.session import StorageError

log = logging.getLogger("highdraw")
MEDIA_TYPE = "application/problem+json"
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


def with_every_method(error: Exception, request: Request) -> Exception:
    """The router's own 405 allows only the methods of the first route at the address."""
    if not isinstance(error, HTTPException) or error.status_code != 405:
        return error
    scope = {"type": "http", "path": request.scope["path"], "headers": []}
    routes = request.app.routes
    allowed = [
        method
        for method in METHODS
        if any(route.matches(scope | {"method": method})[0] is Match.FULL for route in routes)
    ]
    is_mounted = request.method in allowed  # a folder of files matches any, and refuses for itself
    return error if is_mounted else HTTPException(405, headers={"Allow": ", ".join(allowed)})


def as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case StorageError():
            return storage_problem(error)
        case HTTPException(status_code=404):
            return Problem("not_found", "Nothing is at this address. /docs lists the calls.")
        case HTTPException(status_code=405):
            allowed = (error.headers or {}).get("Allow", "GET")
            return Problem("method_not_allowed", f"This address takes {allowed}. See /docs.")
        case HTTPException():
            return invalid(str(error.detail))
    log.error("A request failed", exc_info=error)
    return Problem("internal_error", "This is a fault in Highdraw. The server's log has the cause.")


def problem_response(error: Exception) -> Response:
    problem = as_problem(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if problem.retry_after:
        headers["Retry-After"] = str(problem.retry_after)
    if problem.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return Response(to_json(problem.document()), problem.status, headers, MEDIA_TYPE)
