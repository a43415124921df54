"""An experiment's features and an arm's tags, as people type them."""

import json
from collections.abc import Mapping
from contextlib import suppress

from pydantic_core import from_json

from ...quoting import quoted
from ...service.schemas.errors import invalid
from ..script.features import PAGE_FEATURES
from .form import Form

MOST_LINES = 1000  # far more than the service accepts


def features(form: Form) -> dict[str, str]:
    ticked = {name: each.type for name, each in PAGE_FEATURES.items() if f"feature-{name}" in form}
    typed = {name: type.lower() or "category" for name, type in _pairs(form, "features").items()}
    return ticked | typed


def features_as_typed(features: Mapping[str, str]) -> dict[str, str]:
    ticked = [name for name, each in PAGE_FEATURES.items() if features.get(name) == each.type]
    others = {name: type for name, type in features.items() if name not in ticked}
    return {f"feature-{name}": "on" for name in ticked} | {"features": _lines(others)}


def tags(form: Form) -> dict[str, str]:
    return _pairs(form, "tags")


def tags_as_typed(tags: Mapping[str, str]) -> dict[str, str]:
    return {"tags": _lines(tags)}


def _pairs(form: Form, field: str) -> dict[str, str]:
    """From lines of `name: value`."""
    pairs = {}
    for line in filter(str.strip, form.typed(field).split("\n", MOST_LINES)):
        name, _, value = map(str.strip, line.partition(":"))
        if name in pairs:
            raise invalid(f"{field}: {quoted(name)} is given twice.")
        pairs[name] = _unquoted(value)
    return pairs


def _lines(pairs: Mapping[str, str]) -> str:
    return "\n".join(f"{name}: {_on_one_line(value)}" for name, value in pairs.items())


def _on_one_line(value: str) -> str:
    """In quotes, as JSON, if it would otherwise not be read back as it is."""
    plain = value == _unquoted(value.strip()) and "\n" not in value and "\r" not in value
    return value if plain else json.dumps(value, ensure_ascii=False)


def _unquoted(value: str) -> str:
    with suppress(ValueError):
        if value.startswith('"'):
            return str(from_json(value))
    return value
