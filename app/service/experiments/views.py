"""Experiments and arms as callers read them."""

from collections.abc import Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict, cast

import numpy as np

from ...bandit.kinds import TALLIES
from ...bandit.subset import Subset
from ...clock import to_text
from ...store.rows import Arm, Conclusion
from ..schemas.specs import (
    ArmState,
    Configuration,
    Holdout,
    MetricSpec,
    Page,
    PolicyName,
    Prior,
    RewardSpec,
    State,
)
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
    """`mean` and `sd` are of the lifetime posterior, and null while nothing is known.

    `paused_by` names the metric whose guardrail has paused it.
    """

    name: str
    payload: Any
    url: str | None
    prior: Prior | None
    state: ArmState
    starts_at: str | None
    ends_at: str | None
    tags: dict[str, str]
    paused_by: str | None
    mean: float | None
    sd: float | None
    alpha: NotRequired[float]
    beta: NotRequired[float]


class Winner(TypedDict):
    """Provisional while rewards that are still to come could change it. It may be paused."""

    arm: str
    provisional: bool


class ConclusionView(TypedDict):
    """`arm` is null where each visitor goes on getting the arm that suits them."""

    arm: str | None
    reason: Literal["manual", "ends_at", "winner"]
    at: str
    winner: Winner | None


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
    state: State
    default_arm: str | None
    features: dict[str, str]
    holdout: Holdout | None
    metrics: dict[str, MetricSpec]
    ends_at: str | None
    conclude_on_winner: bool
    conclusion: ConclusionView | None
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


def _time(micros: int | None) -> str | None:
    return None if micros is None else to_text(micros)


def arm_settings(arm: Arm) -> dict[str, Any]:
    return {
        "name": arm.name,
        "payload": arm.payload,
        "url": arm.url,
        "prior": arm.prior,
        "state": arm.state,
        "starts_at": _time(arm.starts_at),
        "ends_at": _time(arm.ends_at),
        "tags": arm.tags,
    }


def settings_view(config: Configuration, concluded: bool) -> dict[str, Any]:
    metrics = config.metrics.items()
    return config.model_dump() | {
        "reward": config.reward.of_kind(),
        "metrics": {name: m.of_kind() | {"min": m.min, "max": m.max} for name, m in metrics},
        "ends_at": _time(config.ends_at),
        "state": "concluded" if concluded else config.state,
    }


def conclusion_view(conclusion: Conclusion, arms: Sequence[Arm]) -> dict[str, Any]:
    arm, reason, at, winner, provisional = conclusion
    return {
        "arm": None if arm is None else arms[arm].name,
        "reason": reason,
        "at": to_text(at),
        "winner": None
        if winner is None
        else {"arm": arms[winner].name, "provisional": provisional},
    }


def arm_views(experiment: Experiment, arms: Sequence[Arm]) -> list[ArmView]:
    # With the tracked arms, since a Gaussian arm's posterior can draw on the noise of others.
    wanted = np.array([arm.position for arm in arms], np.int64)
    positions = np.union1d(experiment.tracked.positions, wanted)
    among, kind = Subset(positions, len(experiment.arms)), experiment.kind
    model, counts = among.model(experiment.model), among.counts(experiment.counts)
    belief = kind.posterior(model, counts)
    arrays = counts.impressions, counts.hits, kind.totals(counts), belief.mean, belief.sd
    impressions, hits, totals, means, sds = (array.tolist() for array in arrays)
    parameters = {name: array.tolist() for name, array in kind.parameters(model, counts).items()}
    views = []
    for arm, i in zip(arms, among.places(wanted).tolist(), strict=True):
        view: dict[str, Any] = {
            **arm_settings(arm),
            "paused_by": arm.paused_by,
            **kind.tallies(impressions[i], hits[i], totals[i]),
            "mean": known(means[i]),
            "sd": known(sds[i]),
            **{name: values[i] for name, values in parameters.items()},
        }
        views.append(cast(ArmView, view))
    return views


def overview(experiment: Experiment) -> Overview:
    conclusion = experiment.status.conclusion
    return cast(
        Overview,
        {
            "name": experiment.name,
            **settings_view(experiment.config, conclusion is not None),
            "conclusion": conclusion and conclusion_view(conclusion, experiment.arms),
            "created_at": to_text(experiment.created_at),
            "impressions": int(experiment.counts.impressions.sum()),
            "arm_count": experiment.arm_count,
        },
    )


def experiment_view(experiment: Experiment, *, every_arm: bool = False) -> ExperimentView:
    arms = experiment.arms if every_arm else experiment.tracked_arms
    return {
        **overview(experiment),
        "arms": arm_views(experiment, list(filter(experiment.lists, arms))),
    }


def page_of(catalog: Catalog, page: Page) -> tuple[list[Experiment], str | None]:
    """Experiments by name, and the name to go on after if more follow."""
    names = [name for name in catalog.names(page.prefix, page.state) if name > page.after]
    shown = names[: page.limit]
    return [catalog.named(name) for name in shown], shown[-1] if len(names) > len(shown) else None
