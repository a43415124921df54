"""The kinds of value that requests are made of."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
)

from ...clock import to_micros
from ...files.header import fold
from ...store.rows import to_json_text

MIB = 1 << 20
LARGEST = 1e12
LONGEST_TEXT = 200
LONGEST_VISITOR = 320  # the longest e-mail address
PAYLOAD_BYTES = 64 << 10
PAYLOAD_DEPTH = 32
# What programs and spreadsheets write where they have no id.
PLACEHOLDERS = {"undefined", "null", "none", "nil", "nan", "n/a", "#n/a", "[object object]", "--"}


def checked_text(value: object, longest: int = LONGEST_TEXT) -> str:
    if type(value) is int:
        value = str(value)
    if type(value) is not str or not 0 < len(value) <= longest:
        raise ValueError(f"must be text of 1 to {longest} characters")
    if "\0" in value:
        raise ValueError("must not hold the character U+0000")
    return value


def checked_visitor(value: object) -> str:
    if (text := plain_visitor(value)).lower() in PLACEHOLDERS:
        raise ValueError(about_placeholder(text))
    return text


def plain_visitor(value: object) -> str:
    text = checked_text(value.strip() if type(value) is str else value, LONGEST_VISITOR)
    return text.lower() if "@" in text else text


def plain_id(value: object) -> str:
    """1001.0 is 1001, as it is in a file."""
    text = checked_text(_whole(value))
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() and text.isascii() else text


def about_placeholder(text: str) -> str:
    return (
        f"{text!r} is a placeholder for a missing id, and all who have it would count as one. "
        "Give the real id, or none"
    )


def checked_amount(value: object) -> float:
    """True and false stay as they are, since only binary rewards may use them."""
    if not isinstance(value, int | float) or not abs(value) <= LARGEST:
        raise ValueError("must be a number, without quotes, between -1e12 and 1e12")
    return value if type(value) is bool else float(value)


def _time(value: object) -> int:
    try:
        moment = datetime.fromisoformat(value.upper() if type(value) is str else "")
        if moment.tzinfo:
            return to_micros(moment.astimezone(UTC))
    except ValueError, OverflowError:
        pass
    raise ValueError("must be an RFC 3339 time with its offset, such as 2027-01-31T09:30:00Z")


def _time_in_query(value: object) -> int:
    """A plus sign that was not escaped arrives as a space."""
    text = re.sub(r"(?<=:\d\d)([.\d]*) (?=\d\d:?\d\d$)", r"\1+", str(value))
    return _time(f"{text}T00:00Z" if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else text)


def _whole(value: object) -> object:
    return int(value) if type(value) is float and value.is_integer() else value


def _name(value: str) -> str:
    if not re.fullmatch(NAME_PATTERN, value):
        raise ValueError(
            "must be 1 to 64 letters, digits, _ . or -, and start with a letter or digit, as in "
            "spring-sale"
        )
    return value


def _payload(value: Any) -> Any:
    level = [value]
    for _ in range(PAYLOAD_DEPTH):
        level = [
            item
            for parent in level
            if isinstance(parent, dict | list)
            for item in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            break
    if any(isinstance(item, dict | list) for item in level):
        raise ValueError(f"must not be nested more than {PAYLOAD_DEPTH} deep")
    try:
        size = len(to_json_text(value).encode())
    except ValueError:
        raise ValueError("must not hold NaN or an infinity") from None
    if size > PAYLOAD_BYTES:
        raise ValueError("must be at most 64 KiB of JSON: link to large content instead")
    return value


def _parsed_url(value: str) -> HttpUrl | None:
    try:
        plain = re.fullmatch(r"https?://[^\s\0-\x1f\x7f/\\][^\s\0-\x1f\x7f]*", value, re.IGNORECASE)
        return HttpUrl(value) if plain else None
    except ValidationError:
        return None


def _url(value: str) -> str:
    if _parsed_url(value) is None:
        raise ValueError("must be a full http or https address without spaces, up to 2,083 long")
    return value


def _origin(value: str) -> str:
    """Spelled as a browser sends it: lower case, no default port and no final slash."""
    url = _parsed_url(value)
    if url is None or "*" in str(url) or urlsplit(str(url))[2:] != ("/", "", "") or url.username:
        raise ValueError(
            "must start with https:// or http://, and have no path or *, as in https://example.com"
        )
    return str(url).removesuffix("/")


def _distinct(features: dict[str, str]) -> dict[str, str]:
    """A file's headings are matched without their case, hyphens and underscores."""
    if len({fold(name) for name in features}) < len(features):
        raise ValueError("two names differ only in letter case, - or _. Rename one")
    return features


def _text_schema(longest: int) -> WithJsonSchema:
    return WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": longest})


NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
Name = Annotated[
    str, AfterValidator(_name), WithJsonSchema({"type": "string", "pattern": f"^{NAME_PATTERN}$"})
]
Text = Annotated[str, PlainValidator(checked_text), _text_schema(LONGEST_TEXT)]
Id = Annotated[str, PlainValidator(plain_id), _text_schema(LONGEST_TEXT)]
Visitor = Annotated[str, PlainValidator(checked_visitor), _text_schema(LONGEST_VISITOR)]
Amount = Annotated[
    float,
    PlainValidator(checked_amount),
    WithJsonSchema({"type": ["number", "boolean"], "minimum": -LARGEST, "maximum": LARGEST}),
]
Time = Annotated[
    int, PlainValidator(_time), WithJsonSchema({"type": "string", "format": "date-time"})
]
TimeInQuery = Annotated[int, PlainValidator(_time_in_query), WithJsonSchema({"type": "string"})]
Whole = BeforeValidator(_whole)
Seed = Annotated[int, Field(ge=0, lt=2**63), Whole]
Weight = Annotated[float, Field(ge=1 / LARGEST, le=LARGEST)]
Scale = Annotated[float, Field(ge=1e-50, le=LARGEST)]  # smaller ones underflow when squared twice
Payload = Annotated[Any, AfterValidator(_payload)]
Url = Annotated[str, AfterValidator(_url)]
Origin = Annotated[str, AfterValidator(_origin)]
Features = Annotated[
    dict[Name, Literal["category", "number"]], Field(max_length=64), AfterValidator(_distinct)
]
Tags = Annotated[dict[Name, Text], Field(max_length=16)]
# Checked against the experiment's features, since a page's mistakes are dropped and not refused.
Context = Annotated[
    Any,
    WithJsonSchema(
        {
            "type": ["object", "null"],
            "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
        }
    ),
]
