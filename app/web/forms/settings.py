"""An experiment's settings, from what people type to what the service takes, and back."""

from collections.abc import Sequence
from typing import Any

from ...bandit.kinds import KINDS
from ...clock import to_text
from ...service.experiments.state import Experiment
from ...service.schemas.errors import invalid
from ...service.schemas.fields import LARGEST
from ...service.schemas.specs import Changeable, RewardSpec
from ..display.figures import UNITS, counted, in_largest_unit
from ..display.paging import whole_number
from . import context, metrics
from .changes import changes
from .entries import moments, moments_as_typed, number, share, share_as_typed
from .form import Form


def of_new(form: Form, arms: Sequence[str], now: int) -> dict[str, Any]:
    values = _for_the_service(_read(form, Changeable(), arms), now)
    # A page confirms views by itself, but a server might never.
    exposure = form.typed("exposure") or ("view" if values.get("origins") else "select")
    return values | {"reward": _reward(form), "sticky": "sticky" in form, "exposure": exposure}


def changed(form: Form, experiment: Experiment, now: int) -> dict[str, Any]:
    config, arms = experiment.config, [arm.name for arm in experiment.arms]
    saved = as_typed(config, experiment.positions)
    values = changes(form, saved, lambda fields: _read(fields, config, arms))
    if "metrics" in values:
        values["metrics"] = metrics.without_unchanged(values["metrics"], config.metrics)
    return _for_the_service(values, now)


def as_typed(config: Changeable, positions: dict[str, int]) -> Form:
    amount, unit = in_largest_unit(config.reward_window)
    holdout = config.holdout
    return Form(
        origins="\n".join(config.origins),
        policy=config.policy,
        explore=share_as_typed(config.explore),
        reward_window=str(amount),
        unit=unit,
        holdout=share_as_typed(holdout.share) if holdout else "",
        holdout_arm=str(positions[holdout.arm]) if holdout and holdout.arm else "",
        **moments_as_typed(conclude_at=config.ends_at),
        **({"conclude_on_winner": "on"} if config.conclude_on_winner else {}),
        **context.features_as_typed(config.features),
        **metrics.as_typed(config.metrics),
    )


def _read(form: Form, config: Changeable, arms: Sequence[str]) -> dict[str, Any]:
    return {
        "origins": form.typed("origins").replace(",", " ").split(maxsplit=1000),
        "features": context.features(form),
        "policy": form.typed("policy") or config.policy,
        "explore": share(form, "explore") if form.typed("explore") else 0.0,
        "reward_window": _window(form) if "reward_window" in form else config.reward_window,
        "holdout": _holdout(form, arms),
        "metrics": metrics.read(form, config.metrics),
        "conclude_on_winner": "conclude_on_winner" in form,
        **moments(form, ["conclude_at"]),
    }


def _for_the_service(values: dict[str, Any], now: int) -> dict[str, Any]:
    """The end has another name in the form, since an arm has an `ends_at` too."""
    if "conclude_at" in values:
        end = values["ends_at"] = values.pop("conclude_at")
        if end and end < to_text(now):
            raise invalid("conclude_at: has passed, so the experiment would conclude at once.")
    return values


def _reward(form: Form) -> dict[str, Any]:
    kind = form.typed("kind") or RewardSpec().kind
    given = filter(form.typed, KINDS[kind].settings()) if kind in KINDS else ()
    return {"kind": kind} | {setting: number(form, setting) for setting in given}


def _holdout(form: Form, arms: Sequence[str]) -> dict[str, Any] | None:
    position = whole_number(form.typed("holdout_arm"))
    if not (form.typed("holdout") and (held := share(form, "holdout"))):
        return None
    if held == 1:
        raise invalid("holdout: must be less than 100.")
    if position is not None and position >= len(arms):
        raise invalid("holdout_arm: is not among the arms.")
    return {"share": held, "arm": None if position is None else arms[position]}


def _window(form: Form) -> int:
    unit = form.typed("unit") if form.typed("unit") in UNITS else "day"
    seconds = round(number(form, "reward_window") * UNITS[unit])
    if seconds < 1:
        raise invalid("reward_window: must be more than 0, and no shorter than a second.")
    if seconds > LARGEST:
        raise invalid(f"reward_window: must be at most {counted(LARGEST // UNITS[unit], unit)}.")
    return seconds
