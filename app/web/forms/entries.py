"""Numbers, times and an arm's fields, from what people type to what the service takes, and back."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from math import isfinite
from typing import Any

from pydantic_core import from_json

from ...clock import to_micros, to_text
from ...files import FileError, Options
from ...quoting import quoted
from ...service.schemas.errors import invalid
from ...store.rows import Arm
from ..display.creatives import CONTENT
from . import context
from .form import Form

SCHEDULE = ("starts_at", "ends_at")


def number(form: Form, field: str, place: str = "") -> float:
    try:
        if isfinite(value := float(form.typed(field))) and abs(value) < 1e100:
            return value
    except ValueError:
        pass
    raise invalid(f"{place or field}: must be a number, such as 7 or 2.5.")


def share(form: Form, field: str, place: str = "") -> float:
    """From a percentage."""
    if not 0 <= (percent := number(form, field, place)) <= 100:
        raise invalid(f"{place or field}: must be between 0 and 100.")
    return float(f"{percent / 100:.14g}")


def share_as_typed(share: float) -> str:
    return f"{100 * share:.12g}"


def arm(form: Form) -> dict[str, Any]:
    return {**_creative(form), **moments(form, SCHEDULE), "tags": context.tags(form)}


def arm_as_typed(arm: Arm) -> Form:
    times = moments_as_typed(starts_at=arm.starts_at, ends_at=arm.ends_at)
    return Form(_creative_as_typed(arm) | times | context.tags_as_typed(arm.tags))


def check_image(address: str, place: str = "") -> None:
    if address and not re.fullmatch(r"(https?://[^\s/]|/)\S*", address, re.IGNORECASE):
        raise invalid(
            f"{place}image: {quoted(address)} is no address. Give one without spaces that starts "
            "with https://, or with / for a file on the same site."
        )


def content(parts: dict[str, str]) -> dict[str, str] | None:
    return {field: text for field, text in parts.items() if text} or None


def _creative(form: Form) -> dict[str, Any]:
    payload: Any = content({field: form.typed(field) for field in CONTENT})
    if custom := form.typed("payload"):
        if payload:
            raise invalid("payload: takes the place of the text and image. Clear one or the other.")
        try:
            payload = from_json(custom)
        except ValueError as error:
            raise invalid(f"payload: is not valid JSON ({error}).") from None
    return {"payload": payload, "url": form.typed("url") or None}


def _creative_as_typed(arm: Arm) -> dict[str, str]:
    """A payload that the plain fields would alter is shown as JSON."""
    payload, typed = arm.payload, {"url": arm.url or ""}
    if payload and isinstance(payload, dict) and all(map(_fits_a_field, payload.items())):
        return typed | dict.fromkeys(CONTENT, "") | payload
    custom = "" if payload is None else json.dumps(payload, ensure_ascii=False, indent=2)
    return typed | {"payload": custom}


def _fits_a_field(part: tuple[str, Any]) -> bool:
    field, text = part
    plain = isinstance(text, str) and text == text.strip() != ""
    return (
        field in CONTENT
        and plain
        and not re.search(r"[\0\r]" if field == "text" else r"[\0\r\n]", text)
    )


def moments(form: Form, fields: Iterable[str]) -> dict[str, str | None]:
    """In UTC, so that one moment reads the same whichever zone it was typed in."""
    return {field: _moment(form, field) if form.typed(field) else None for field in fields}


def moments_as_typed(**times: int | None) -> dict[str, str]:
    return {field: to_text(time)[:16] for field, time in times.items() if time is not None}


def _moment(form: Form, field: str) -> str:
    try:
        zone = Options(timezone=form.typed("timezone")).zone() or UTC
        moment = datetime.fromisoformat(form.typed(field))
    except FileError:
        name = quoted(form.typed("timezone"))
        raise invalid(f"timezone: {name} is unknown. Give one such as Europe/Berlin.") from None
    except ValueError:
        raise invalid(f"{field}: must be a date and a time, such as 2027-01-31 09:30.") from None
    moment = moment.replace(tzinfo=moment.tzinfo or zone)
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise invalid(f"{field}: the clocks change at that hour. Choose another, or use UTC.")
    return to_text(to_micros(moment)) if 1 < moment.year < 9999 else moment.isoformat()
