"""Experiments and arms as callers read them."""

from collections.abc import Sequence
from math import isfinite
from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from ...bandit.beliefs import posterior
from ...bandit.evidence import Kind
from ...clock import to_text
from ..schemas.specs import ArmState, Page, Policy, Prior, RewardSpec
from .arm import Arm
from .catalog import Catalog
from .state import Experiment


class Tallies(TypedDict):
    """Binary rewards have `successes`, Gaussian ones `observations`, and revenue the others."""

    impressions: int
    successes: NotRequired[int]
    observations: NotRequired[int]
    purchases: NotRequired[int]
    revenue: NotRequired[float]


class ArmView(Tallies):
    """`mean` and `sd` are of the lifetime posterior, and null while nothing is known."""

    name: str
    payload: Any
    url: str | None
    prior: Prior | None
    state: ArmState
    starts_at: str | None
    ends_at: str | None
    mean: float | None
    sd: float | None
    alpha: NotRequired[float]
    beta: NotRequired[float]


class Overview(TypedDict):
    name: str
    policy: Policy
    reward: RewardSpec
    explore: float
    seed: int
    stream: str
    reward_window: int
    exposure: str
    sticky: bool
    origins: list[str]
    state: str
    default_arm: str | None
    created_at: str
    impressions: int
    arm_count: int


class ExperimentView(Overview):
    arms: list[ArmView]


class ExperimentList(TypedDict):
    """`next` is the address of the next page, if there is one."""

    items: list[Overview]
    next: str | None


def known(value: float) -> float | None:
    return value if isfinite(value) else None


def tallies(kind: Kind, impressions: float, hits: float, total: float) -> Tallies:
    if kind == "binary":
        return {"impressions": int(impressions), "successes": int(hits)}
    if kind == "gaussian":
        return {"impressions": int(impressions), "observations": int(hits)}
    # Rounded, since the last digits of a float would show as fractions of a cent.
    revenue = float(f"{total:.14g}") if hits else 0.0
    return {"impressions": int(impressions), "purchases": int(hits), "revenue": revenue}


def arm_views(experiment: Experiment, arms: Sequence[Arm]) -> list[ArmView]:
    model, counts = experiment.model, experiment.counts
    belief = posterior(model, counts)
    impressions, hits, totals, means, sds = (
        array.tolist()
        for array in (
            counts.impressions,
            counts.hits,
            counts.hits * counts.mean,
            belief.mean,
            belief.sd,
        )
    )
    views = []
    for arm in arms:
        i = arm.position
        view: dict[str, Any] = {
            "name": arm.name,
            "payload": arm.payload,
            "url": arm.url,
            "prior": arm.prior,
            "state": arm.state,
            "starts_at": None if arm.starts_at is None else to_text(arm.starts_at),
            "ends_at": None if arm.ends_at is None else to_text(arm.ends_at),
            **tallies(model.kind, impressions[i], hits[i], totals[i]),
            "mean": known(means[i]),
            "sd": known(sds[i]),
        }
        if model.kind == "binary":
            view["alpha"] = float(model.alpha[i]) + hits[i]
            view["beta"] = float(model.beta[i]) + (impressions[i] - hits[i])
        views.append(cast(ArmView, view))
    return views


def overview(experiment: Experiment) -> Overview:
    return cast(
        Overview,
        {
            "name": experiment.name,
            **experiment.config.model_dump(),
            "reward": experiment.config.reward.model_dump(exclude_none=True),
            "created_at": to_text(experiment.created_at),
            "impressions": int(experiment.counts.impressions.sum()),
            "arm_count": len(experiment.arms),
        },
    )


def experiment_view(experiment: Experiment) -> ExperimentView:
    return {**overview(experiment), "arms": arm_views(experiment, experiment.arms)}


def page_of(catalog: Catalog, page: Page) -> tuple[list[Experiment], str | None]:
    """Experiments by name, and the name to go on after if more follow."""
    names = sorted(name for name in catalog.by_name if name > page.after)
    shown = names[: page.limit]
    return [catalog.by_name[name] for name in shown], shown[-1] if len(names) > len(shown) else None
