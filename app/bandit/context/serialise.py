"""A model as bytes and back: a JSON outline, and NumPy's own format for the arrays."""

import io
import json
from dataclasses import fields
from typing import Any

import numpy as np

from .encoding import Encoding
from .model import Audience, ContextModel, Effects, Probes

FORMAT = 5


def to_bytes(model: ContextModel) -> bytes:
    arrays: list[Any] = []

    def set_aside(array: Any) -> list[str | int | None]:
        arrays.append(array)
        return [None, len(arrays) - 1]  # no list in a model starts with None

    parts = {field.name: getattr(model, field.name) for field in fields(model)}
    outline = json.dumps([FORMAT, parts], default=set_aside)
    buffer = io.BytesIO()
    buffer.write(f"{outline}\n".encode())
    for array in arrays:
        np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def from_bytes(data: bytes) -> ContextModel:
    """Raises ValueError for another version's bytes, after which a new fit is the remedy."""
    buffer = io.BytesIO(data)
    version, outline = json.loads(buffer.readline())
    if version != FORMAT:
        raise ValueError(f"a context model of format {version} cannot be read")
    arrays = []
    while buffer.tell() < len(data):
        arrays.append(np.load(buffer, allow_pickle=False))

    def filled(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: filled(value) for key, value in part.items()}
        if isinstance(part, list):
            return arrays[part[1]] if part[:1] == [None] else [filled(each) for each in part]
        return part

    parts = filled(outline)
    parts["encodings"] = {name: Encoding(*each) for name, each in parts["encodings"].items()}
    parts["tables"] = [Effects(*each) for each in parts["tables"]]
    parts["probes"] = Probes(*parts["probes"])
    parts["audience"] = Audience(*parts["audience"])
    return ContextModel(**parts)
