"""The parts of the OpenAPI document that FastAPI cannot work out from the endpoints."""

from typing import Any

from pydantic import TypeAdapter

from ..service.schemas.errors import STATUSES, ProblemDocument
from .errors import MEDIA_TYPE

DESCRIPTION = (
    "[Back to the dashboard](/)\n\n"
    "Ask `/select` which arm to show, and tell `/reward` what came of it. To try a call, press "
    "**Authorize** and paste a key; the first is in `admin.key`, in the data folder."
)
# Not "4XX", which the page at /docs would show as undocumented.
_STATUSES = [str(status) for status in sorted(set(STATUSES.values()) - {500})]
# A generated client would send their defaults, and so reset every field that its caller left out.
_CHANGES = ("ExperimentPatch", "ArmPatch", "WholeExperiment", "WholeArm", "MetricSpec")
_PROBLEM = {
    "description": "Refused, and nothing has changed",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}},
}


def complete(document: dict[str, Any]) -> dict[str, Any]:
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    components["schemas"]["ProblemDocument"] = TypeAdapter(ProblemDocument).json_schema()
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    for name in _CHANGES:
        for field in components["schemas"][name]["properties"].values():
            field.pop("default", None)
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= dict.fromkeys(_STATUSES, _PROBLEM)
    return document
