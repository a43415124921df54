"""Experiments and arms as callers read them."""

from collections.abc import Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any, NotRequired, cast

from typing_extensions import TypedDict

from ...bandit.kinds import TALLIES
from ...clock import to_text
from ...store.rows import Arm
from ..schemas.specs import ArmState, Page, PolicyName, Prior, RewardSpec
from .catalog import Catalog
from .state import Experiment

if TYPE_CHECKING:

    class Tallies(TypedDict):
        impressions: int

else:  # an arm has only those of its kind
    Tallies = TypedDict(
        "Tallies", {"impressions": int} | {name: NotRequired[of] for name, of in TALLIES.items()}
    )


class ArmView(Tallies):
    """`mean` and `sd` are of the lifetime posterior, and null while nothing is known."""

    name: str
    payload: Any
    url: str | None
    prior: Prior | None
    state: ArmState
    starts_at: str | None
    ends_at: str | None
    tags: dict[str, str]
    mean: float | None
    sd: float | None
    alpha: NotRequired[float]
    beta: NotRequired[float]


class Overview(TypedDict):
    name: str
    policy: PolicyName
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
    features: dict[str, str]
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


def arm_views(experiment: Experiment, arms: Sequence[Arm]) -> list[ArmView]:
    kind, model, counts = experiment.kind, experiment.model, experiment.counts
    belief = kind.posterior(model, counts)
    arrays = counts.impressions, counts.hits, kind.totals(counts), belief.mean, belief.sd
    impressions, hits, totals, means, sds = (array.tolist() for array in arrays)
    parameters = {name: array.tolist() for name, array in kind.parameters(model, counts).items()}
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
            "tags": arm.tags,
            **kind.tallies(impressions[i], hits[i], totals[i]),
            "mean": known(means[i]),
            "sd": known(sds[i]),
            **{name: values[i] for name, values in parameters.items()},
        }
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
