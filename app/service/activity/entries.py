"""Changes, put into words for the activity. None of them holds a key, a token or a visitor."""

import json
from collections.abc import Mapping
from typing import Any

from ...store.queries.activity import Entry
from ...store.rows import KeyRow

Values = Mapping[str, Any]

LONGEST_VALUE = 60  # that a sentence spells out
# Chat services read these as links, and as calls to everyone in the channel.
_INERT = str.maketrans({"<": "\u2039", ">": "\u203a", "@": "@\N{WORD JOINER}", "[": "(", "]": ")"})


def in_quotes(name: str) -> str:
    """A user's text, on one line, and so that no chat service acts on it."""
    return f"“{' '.join(name.split()).translate(_INERT)}”"


def experiment_created(author: str | None, name: str, settings: Values, arms: int) -> Entry:
    text = f"{name} was created, with {arms:,} arm{'s' * (arms != 1)}."
    return Entry("experiment_created", name, author, text, None, settings)


def experiment_changed(author: str | None, name: str, old: Values, new: Values) -> Entry:
    before, after = _differing(old, new)
    text = f"In {name}, {_in_words(before, after)}."
    return Entry("experiment_changed", name, author, text, before, after)


def experiment_deleted(author: str | None, name: str) -> Entry:
    return Entry("experiment_deleted", name, author, f"{name} was deleted.")


def arm_added(author: str | None, experiment: str, arm: Values) -> Entry:
    text = f"The arm {in_quotes(arm['name'])} was added to {experiment}."
    return Entry("arm_added", experiment, author, text, None, arm)


def arm_changed(author: str | None, experiment: str, old: Values, new: Values) -> Entry:
    (before, after), named = _differing(old, new), {"name": new["name"]}
    text = f"For the arm {in_quotes(new['name'])} of {experiment}, {_in_words(before, after)}."
    return Entry("arm_changed", experiment, author, text, named | before, named | after)


def file_uploaded(author: str | None, experiment: str, rows: str, outcomes: Values) -> Entry:
    counts = {outcome: outcomes[outcome] for outcome in ("counted", "duplicate")}
    text = "A file of {} was uploaded to {}: {counted:,} counted, {duplicate:,} duplicate."
    return Entry(
        "upload", experiment, author, text.format(rows, experiment, **counts), None, counts
    )


def arm_deleted(author: str | None, experiment: str, arm: Values) -> Entry:
    text = f"The arm {in_quotes(arm['name'])} was deleted from {experiment}."
    return Entry("arm_deleted", experiment, author, text, arm)


def key_created(author: str | None, key: KeyRow) -> Entry:
    text = f"The {key.role} key {in_quotes(key.name)} was created."
    return Entry("key_created", None, author, text, None, _key(key))


def key_revoked(author: str | None, key: KeyRow) -> Entry:
    text = f"The {key.role} key {in_quotes(key.name)} was revoked."
    return Entry("key_revoked", None, author, text, _key(key))


def _key(key: KeyRow) -> Values:
    return {"id": key.id, "name": key.name, "role": key.role, "prefix": key.prefix}


def _differing(old: Values, new: Values) -> tuple[dict[str, Any], dict[str, Any]]:
    fields = [field for field in new if as_json(old[field]) != as_json(new[field])]
    return {field: old[field] for field in fields}, {field: new[field] for field in fields}


def as_json(value: Any) -> str:
    """For comparing, since Python takes true for 1."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _in_words(before: Values, after: Values) -> str:
    parts = []
    for field in after:
        old, new = (v if isinstance(v, str) else as_json(v) for v in (before[field], after[field]))
        short = max(len(old), len(new)) <= LONGEST_VALUE and (old + new).isprintable()
        parts.append(f"{field} went from {old} to {new}" if short else f"{field} changed")
    return ", and ".join(parts)
