"""Metrics and their guardrails, as people type them. A rate's limits are percentages."""

from collections.abc import Mapping
from typing import Any

from ...bandit.kinds import KINDS
from ...quoting import quoted
from ...service.schemas.errors import invalid
from ...service.schemas.specs import MetricSpec
from .entries import number, share, share_as_typed
from .form import Form

NEW_ROWS = 3
# A metric need not be something good, so a kind's own name could mislead.
KIND_LABELS = {"binary": "Yes or no", "revenue": "An amount, or nothing", "gaussian": "Any number"}
LIMITS = ("min", "max")

Values = dict[str, dict[str, Any]]


def read(form: Form, declared: Mapping[str, MetricSpec]) -> Values:
    metrics = {
        name: spec.of_kind() | _limits(form, f"metric:{name}", name, spec.kind)
        for name, spec in declared.items()
    }
    for row in (f"new-metric:{i}" for i in range(NEW_ROWS)):
        name, kind = form.typed(f"{row}:name"), form.typed(f"{row}:kind") or MetricSpec().kind
        if name in metrics:
            raise invalid(f"metrics: there is already one named {quoted(name)}.")
        if name and kind in KINDS:
            metrics[name] = {"kind": kind} | _limits(form, row, name, kind)
            if "cap" in KINDS[kind].settings():
                if not form.typed(f"{row}:cap"):
                    raise invalid(f"metrics.{name}: give the most that it counts for a visit.")
                metrics[name]["cap"] = number(form, f"{row}:cap", f"metrics.{name}")
        elif name or any(form.typed(f"{row}:{field}") for field in (*LIMITS, "cap")):
            raise invalid("metrics: a new one needs a name and a kind.")
    return metrics


def as_typed(declared: Mapping[str, MetricSpec]) -> dict[str, str]:
    return {
        f"metric:{name}:{end}": _limit_as_typed(limit, spec.kind)
        for name, spec in declared.items()
        for end in LIMITS
        if (limit := getattr(spec, end)) is not None
    }


def without_unchanged(metrics: Values, declared: Mapping[str, MetricSpec]) -> Values:
    """A limit may come back rounded, and a changed guardrail would pause resumed arms again."""
    saved = read(Form(as_typed(declared)), declared)
    return {name: metric for name, metric in metrics.items() if metric != saved.get(name)}


def _is_rate(kind: str) -> bool:
    return KINDS[kind].words.style == "%"


def _limits(form: Form, row: str, name: str, kind: str) -> dict[str, float | None]:
    read = share if _is_rate(kind) else number
    fields = [f"{row}:{end}" for end in LIMITS]
    low, high = (read(form, f, f"metrics.{name}") if form.typed(f) else None for f in fields)
    if low is not None and high is not None and low > high:
        raise invalid(f"metrics.{name}: the lower limit must not be above the upper one.")
    return {"min": low, "max": high}


def _limit_as_typed(limit: float, kind: str) -> str:
    return share_as_typed(limit) if _is_rate(kind) else f"{limit:.15g}"
