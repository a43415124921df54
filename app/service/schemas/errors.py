"""Every way in which a request can be refused."""

from http import HTTPStatus
from typing import TypedDict

from ...quoting import quoted
from ...store.engine.session import DriverError, Refusal
from .fields import MIB

STATUSES = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "unknown_experiment": 404,
    "unknown_arm": 404,
    "unknown_decision": 404,
    "unknown_visitor": 404,
    "unknown_key": 404,
    "no_url": 404,
    "method_not_allowed": 405,
    "name_taken": 409,
    "arm_has_impressions": 409,
    "no_eligible_arm": 409,
    "conflict": 409,
    "expired": 410,
    "too_large": 413,
    "invalid_json": 422,
    "invalid_request": 422,
    "invalid_file": 422,
    "rate_limit": 429,
    "head_too_large": 431,
    "internal_error": 500,
    "storage": 503,
}


class ProblemDocument(TypedDict):
    """An error, as in RFC 9457. `code` is stable; `detail` names the field and the cure."""

    type: str
    title: str
    status: int
    code: str
    detail: str


class Problem(Refusal):
    def __init__(self, code: str, detail: str, retry_after: int | None = None) -> None:
        self.code, self.detail, self.retry_after = code, detail, retry_after
        self.status = STATUSES[code]

    def document(self) -> ProblemDocument:
        return {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": self.detail,
        }


class NotKnownHere(Problem):
    """Something is missing from this worker's memory, where it may simply not have arrived yet."""


def invalid(detail: str) -> Problem:
    return Problem("invalid_request", detail)


def too_large(limit: int, *, unzipped: bool = False) -> Problem:
    where = "here, once unzipped" if unzipped else "here"
    size = f"{limit // MIB} MiB" if limit >= MIB else f"{limit >> 10} KiB"
    return Problem("too_large", f"body: must be at most {size} {where}. Send it in parts.")


def unknown_experiment(name: str) -> Problem:
    return NotKnownHere(
        "unknown_experiment",
        f"experiment: none is named {quoted(name)}. Check its spelling and letter case, or create "
        "it with POST /experiments.",
    )


def unknown_arm(experiment: str, name: str, field: str) -> Problem:
    detail = f"{field}: {experiment} has no arm named {quoted(name)}. Check the spelling."
    return NotKnownHere("unknown_arm", detail)


def unknown_decision() -> Problem:
    return NotKnownHere(
        "unknown_decision",
        "decision: not found. Send the token exactly as select gave it; it lasts until its "
        "experiment is deleted or the decision is pruned.",
    )


def storage_problem(error: Exception) -> Problem:
    cause = "the server's log says why" if isinstance(error, DriverError) else error
    return Problem("storage", f"Storage is unavailable ({cause}). Send it again.", retry_after=1)
