"""An experiment's features and an arm's tags, as people type them."""

from collections.abc import Mapping
from typing import Any

from ...quoting import quoted
from ...service.schemas.errors import invalid
from ..script.features import PAGE_FEATURES
from ..visit import Visit

MOST_LINES = 1000  # far more than the service accepts


def features(visit: Visit) -> dict[str, str]:
    ticked = {
        name: each.type for name, each in PAGE_FEATURES.items() if f"feature-{name}" in visit.form
    }
    typed = {name: type.lower() or "category" for name, type in _pairs(visit, "features").items()}
    return ticked | typed


def features_as_typed(features: Mapping[str, str]) -> dict[str, Any]:
    ticked = [name for name, each in PAGE_FEATURES.items() if features.get(name) == each.type]
    others = {name: type for name, type in features.items() if name not in ticked}
    return {"ticked": ticked, "features": _lines(others)}


def tags(visit: Visit) -> dict[str, str]:
    return _pairs(visit, "tags")


def tags_as_typed(tags: Mapping[str, str]) -> dict[str, str]:
    return {"tags": _lines(tags)}


def _pairs(visit: Visit, field: str) -> dict[str, str]:
    """From lines of `name: value`."""
    pairs = {}
    for line in filter(str.strip, visit.typed(field).split("\n", MOST_LINES)):
        name, _, value = map(str.strip, line.partition(":"))
        if name in pairs:
            raise invalid(f"{field}: {quoted(name)} is given twice.")
        pairs[name] = value
    return pairs


def _lines(pairs: Mapping[str, str]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in pairs.items())
