"""The base of all request models, and how their errors are put into words."""

from difflib import get_close_matches
from functools import lru_cache
from typing import Any, ClassVar, Self
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from ...quoting import quoted
from .errors import Problem, invalid

ERRORS_SHOWN = 3
ERRORS_READ = 1000


class Spec(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
    # What to say about fields that callers are known to try.
    refused: ClassVar[dict[str, str]] = {}

    @classmethod
    def from_json(cls, body: bytes | bytearray) -> Self:
        try:
            spec: Self = cls.__pydantic_validator__.validate_json(body)
        except ValidationError as error:
            raise cls.explain(error) from None
        return spec

    @classmethod
    def from_values(cls, values: Any, *, strict: bool = True) -> Self:
        """With `strict` off, text is read as numbers and flags, as a query string needs."""
        try:
            return cls.model_validate(values, strict=strict)
        except ValidationError as error:
            raise cls.explain(error) from None

    @classmethod
    def from_query(cls, query: str) -> Self:
        """An empty option is left out, but not a flag: a bare `dry_run` must never write."""
        options = {name for name, field in cls.model_fields.items() if field.annotation is not bool}
        sent = parse_qsl(query, keep_blank_values=True)
        given = {name: value for name, value in sent if value or name not in options}
        return cls.from_values(given, strict=False)

    @classmethod
    def explain(cls, error: ValidationError) -> Problem:
        if error.error_count() > ERRORS_READ:  # listing them would take seconds
            return invalid(f"body: has {error.error_count():,} unknown or wrong fields. See /docs.")
        errors = error.errors(include_url=False, include_input=False)[:ERRORS_SHOWN]
        if errors[0]["type"] == "json_invalid":
            cause = errors[0]["ctx"]["error"]
            return Problem("invalid_json", f"The body must be JSON in UTF-8, and is not: {cause}.")
        return invalid(" ".join(f"{_place(each)}: {cls._cure(each)}." for each in errors))

    @classmethod
    def _cure(cls, error: ErrorDetails) -> str:
        match error["type"]:
            case "missing":
                return "is required"
            case "bool_parsing":
                return "must be true or false"
            case "extra_forbidden":
                return cls.refused.get(field := str(error["loc"][-1])[:40]) or _unknown(field)
            case "model_type" if error["loc"] == ("reward",):
                return 'must be a JSON object, such as {"kind": "binary"}'
            case "model_type":
                return "must be a JSON object"
            case _:
                return error["msg"].removeprefix("Value error, ").replace("Input should", "must")


def _place(error: ErrorDetails) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part[:40]}" for part in error["loc"])
    return "".join(parts).removeprefix(".") or "body"


def _field_names(spec: type[Spec]) -> set[str]:
    return set(spec.model_fields).union(*map(_field_names, spec.__subclasses__()))


@lru_cache(1000)
def _unknown(field: str) -> str:
    names = _field_names(Spec)
    close = [] if field in names else get_close_matches(field.lower(), names, n=1, cutoff=0.75)
    cure = f"the nearest is {quoted(close[0])}" if close else "remove it"
    return f"is not a field here; {cure}"
