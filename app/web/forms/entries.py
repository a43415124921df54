"""Turning what people type into the values that the service takes, and back."""

import json
import re
from datetime import UTC, datetime
from itertools import islice
from math import isfinite
from typing import Any

from pydantic_core import from_json

from ...clock import to_text
from ...files import FileError, Options
from ...limits import MOST_ARMS
from ...quoting import quoted
from ...service.schemas.errors import invalid
from ...service.schemas.specs import Changeable
from ...store.rows import Arm
from ..display.figures import UNITS, in_largest_unit
from ..visit import Visit
from . import context

CONTENT = ("text", "image", "alt")  # the payload that highdraw.js shows
SCHEDULE = ("starts_at", "ends_at")


def number(visit: Visit, field: str) -> float:
    try:
        if isfinite(value := float(visit.typed(field))) and abs(value) < 1e100:
            return value
    except ValueError:
        pass
    raise invalid(f"{field}: must be a number, such as 7 or 2.5.")


def settings(visit: Visit) -> dict[str, Any]:
    """Of the settings that can change, those that the form has."""
    values: dict[str, Any] = {}
    if "origins" in visit.form:
        values["origins"] = visit.typed("origins").replace(",", " ").split(maxsplit=1000)
    if "features" in visit.form:
        values["features"] = context.features(visit)
    if "policy" in visit.form:
        values["policy"] = visit.typed("policy")
    if "explore" in visit.form:
        values["explore"] = number(visit, "explore") / 100 if visit.typed("explore") else 0
        if not 0 <= values["explore"] <= 1:
            raise invalid("explore: must be between 0 and 100.")
    if "reward_window" in visit.form:
        unit = UNITS.get(visit.typed("unit"), UNITS["day"])
        values["reward_window"] = round(number(visit, "reward_window") * unit)
    return values


def settings_as_typed(config: Changeable) -> dict[str, Any]:
    amount, unit = in_largest_unit(config.reward_window)
    return {
        "origins": "\n".join(config.origins),
        "policy": config.policy,
        "explore": f"{100 * config.explore:.12g}",
        "reward_window": amount,
        "unit": unit,
        **context.features_as_typed(config.features),
    }


def arm_list(text: str) -> list[dict[str, Any]]:
    """An arm on each line. Cells pasted from a spreadsheet are its name, link, text and image."""
    lines = (line[0] for line in re.finditer(r"[^\n]+", text) if not line[0].isspace())
    arms = []
    for index, line in enumerate(islice(lines, MOST_ARMS + 1)):
        name, url, words, image, extra = (c.strip() for c in f"{line}\t\t\t\t".split("\t", 4))
        if extra:
            raise invalid(f"arms[{index}]: has more columns than name, link, text and image.")
        payload = _content({"text": words, "image": image})
        arms.append({"name": name, "url": url or None, "payload": payload})
    if not 0 < len(arms) <= MOST_ARMS:
        raise invalid(f"arms: list 1 to {MOST_ARMS:,} arms, one on each line.")
    return arms


def _content(parts: dict[str, str]) -> dict[str, str] | None:
    return {field: text for field, text in parts.items() if text} or None


def creative(visit: Visit) -> dict[str, Any]:
    payload: Any = _content({field: visit.typed(field) for field in CONTENT})
    if custom := visit.typed("payload"):
        if payload:
            raise invalid("payload: takes the place of the text and image. Clear one or the other.")
        try:
            payload = from_json(custom)
        except ValueError as error:
            raise invalid(f"payload: is not valid JSON ({error}).") from None
    return {"payload": payload, "url": visit.typed("url") or None}


def creative_as_typed(arm: Arm) -> dict[str, str]:
    """A payload that the plain fields would alter is shown as JSON."""
    payload, typed = arm.payload, {"url": arm.url or ""}
    if payload and isinstance(payload, dict) and all(map(_fits_a_field, payload.items())):
        return typed | payload
    custom = "" if payload is None else json.dumps(payload, ensure_ascii=False, indent=2)
    return typed | {"payload": custom}


def _fits_a_field(part: tuple[str, Any]) -> bool:
    field, text = part
    plain = isinstance(text, str) and text == text.strip() != ""
    return field in CONTENT and plain and not re.search(r"[\0\r\n]", text)


def schedule(visit: Visit) -> dict[str, str | None]:
    return {field: _moment(visit, field) if visit.typed(field) else None for field in SCHEDULE}


def schedule_as_typed(arm: Arm) -> dict[str, str]:
    times = zip(SCHEDULE, (arm.starts_at, arm.ends_at), strict=True)
    return {field: to_text(time)[:16] for field, time in times if time is not None}


def _moment(visit: Visit, field: str) -> str:
    try:
        zone = Options(timezone=visit.typed("timezone")).zone() or UTC
        moment = datetime.fromisoformat(visit.typed(field))
    except FileError:
        name = quoted(visit.typed("timezone"))
        raise invalid(f"timezone: {name} is unknown. Give one such as Europe/Berlin.") from None
    except ValueError:
        raise invalid(f"{field}: must be a date and a time, such as 2027-01-31 09:30.") from None
    moment = moment.replace(tzinfo=moment.tzinfo or zone)
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise invalid(f"{field}: the clocks change at that hour. Choose another, or use UTC.")
    return moment.isoformat()
