"""Rendering any error as a problem document."""

import logging

from fastapi import Response
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from ..service.schemas.errors import Problem, invalid, storage_problem
from ..store.engine.session import StorageError

log = logging.getLogger("highdraw")
MEDIA_TYPE = "application/problem+json"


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
