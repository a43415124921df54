"""Saving only what a person changed, so that what others changed meanwhile stands.

A form carries the fields that it opened with in `was`. That, what was typed and what is saved now
are merged, as versions of a text are.
"""

import json
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...service.schemas.errors import Problem, invalid
from ..display.figures import counted
from .form import Form

Values = dict[str, Any]
Path = tuple[str, ...]

ABSENT = object()
_FIELDS = TypeAdapter(dict[str, str])


def changes(form: Form, saved: Form, read: Callable[[Form], Values]) -> Values:
    """Raises a conflict where both changed one thing, until the form comes again unchanged."""
    mine, theirs = read(form), read(saved)
    before = read(_opened_with(form)) if "was" in form else theirs
    clashes: list[Path] = []
    merged = {key: _merge(before.get(key), mine[key], theirs[key], (key,), clashes) for key in mine}
    if clashes:
        fields = dict.fromkeys(_field(path, saved) for path in clashes)
        detail = " ".join(_clash(field, saved) for field in fields)
        shown = sha256(detail.encode()).hexdigest()
        if form.get("clash") != shown:
            form["clash"] = shown
            raise Problem("conflict", f"{detail} Nothing was saved. Save again to use yours.")
    return {key: value for key, value in merged.items() if not _same(value, theirs[key])}


def _opened_with(form: Form) -> Form:
    try:
        return Form(_FIELDS.validate_json(form["was"]))
    except ValidationError:
        raise invalid("This form is damaged. Open its page again.") from None


def _same(one: Any, other: Any) -> bool:
    """As JSON, in which 1 is not true."""
    texts = {json.dumps(value, sort_keys=True, default=repr) for value in (one, other)}
    return len(texts) == 1


def _merge(before: Any, mine: Any, theirs: Any, path: Path, clashes: list[Path]) -> Any:
    if _same(mine, before):
        return theirs
    if _same(theirs, before) or _same(theirs, mine):
        return mine
    versions = [before, mine, theirs]
    if path == ("payload",):  # which is null when all its parts are empty
        versions = [{} if version is None else version for version in versions]
    if not all(isinstance(version, dict) for version in versions):
        clashes.append(path)
        return mine
    merged = {}
    for key in versions[2] | versions[1]:
        was, own, other = (version.get(key, ABSENT) for version in versions)
        if (value := _merge(was, own, other, (*path, key), clashes)) is not ABSENT:
            merged[key] = value
    return merged


def _field(path: Path, saved: Form) -> str:
    """A part of a value may have a field of its own, as a payload's text has."""
    own = [*path[1:2], "_".join(path[:2])]
    return next((field for field in own if field in saved), path[0])


def _clash(field: str, saved: Form) -> str:
    theirs = saved.typed(field)[:500]
    if field in ("holdout_arm", "metrics"):
        return f"{field}: someone else made a different change while this form was open."
    if field == "reward_window":
        theirs = counted(int(theirs), saved["unit"])
    elif theirs and field.endswith("_at"):
        theirs = f"{theirs.replace('T', ' ')} UTC"
    change = f"changed it to “{theirs}”" if theirs else "cleared it"
    return f"{field}: someone else {change} while this form was open."
