"""How callers describe experiments, arms and keys."""

import secrets
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from ...bandit.kinds import KINDS, TALLIES, kind_of
from ...bandit.policies import POLICIES
from ...clock import NEVER
from ...limits import MOST_ARMS
from .errors import invalid
from .fields import (
    LARGEST,
    Features,
    Name,
    Origin,
    Payload,
    Scale,
    Seed,
    Tags,
    Text,
    Time,
    TimeInQuery,
    Url,
    Weight,
    Whole,
)
from .validation import Spec

if TYPE_CHECKING:
    KindName = str
    PolicyName = str
else:
    KindName = Literal[*KINDS]
    PolicyName = Literal[*POLICIES]
ArmState = Literal["active", "paused", "retired"]
State = Literal["running", "stopped", "concluded"]
Role = Literal["serve", "read", "edit", "admin"]

MOST_METRICS = 16
FIXED = ("reward", "stream", "exposure", "sticky")
IS_FIXED = "is fixed at creation; create a new experiment to change it"


class Prior(Spec):
    """As if the arm had already had `alpha` successes and `beta` failures."""

    alpha: Weight
    beta: Weight


class RewardSpec(Spec):
    kind: KindName = "binary"
    sigma: Scale | None = None
    """Gaussian: the noise's standard deviation. Learned when left out."""
    prior_mean: Annotated[float, Field(ge=-LARGEST, le=LARGEST)] | None = None
    """Gaussian: the centre of the prior, 0 if only `prior_sd` is given."""
    prior_sd: Scale | None = None
    """Gaussian: the width of the prior. Flat when left out."""
    cap: Scale | None = None
    """Revenue, required: the most that one decision can count for."""

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        settings = self.of_kind()
        for setting in settings.keys() - {"kind"}:
            owners = [name for name, kind in KINDS.items() if setting in kind.settings()]
            if self.kind not in owners:
                raise ValueError(
                    f"{setting} belongs to the kind {owners[0]!r}: remove it, or change kind"
                )
        kind_of(settings).check_settings()
        return self

    def of_kind(self) -> dict[str, Any]:
        """The kind's name, and those of its settings that are given."""
        given = ((name, getattr(self, name)) for name in RewardSpec.model_fields)
        return {name: value for name, value in given if value is not None}


class MetricSpec(RewardSpec):
    min: Annotated[float, Field(ge=-LARGEST, le=LARGEST)] | None = None
    """A guardrail: an arm whose mean is surely below this is paused."""
    max: Annotated[float, Field(ge=-LARGEST, le=LARGEST)] | None = None
    """A guardrail: an arm whose mean is surely above this is paused."""


class Holdout(Spec):
    share: float = Field(gt=0, lt=1)
    """Of the traffic, as in 0.1."""
    arm: Text | None = None
    """What they always get. With null, each arm has the same chance. If left out, it stays."""


class ArmFields(Spec):
    payload: Payload = None
    """Any JSON, handed back by select."""
    url: Url | None = None
    """Where a click leads."""
    prior: Prior | None = None
    state: ArmState = "active"
    starts_at: Time | None = None
    ends_at: Time | None = None
    tags: Tags = {}  # noqa: RUF012
    """Arms that share a tag's value learn from each other."""


class ArmSpec(ArmFields):
    name: Text


def _named(value: Any) -> Any:
    return value if isinstance(value, dict) else {"name": value}


ArmOrName = Annotated[ArmSpec, BeforeValidator(_named, json_schema_input_type=ArmSpec | Text)]


class ArmPatch(ArmFields):
    """Only the fields that are sent change."""

    keep_counts: bool = False
    """Allows a new `payload` or `url` on an arm that has impressions, to fix a typo."""

    refused: ClassVar = {"name": "cannot be changed; add a new arm and retire this one"}


class Changeable(Spec):
    policy: PolicyName = "auto"
    explore: float = Field(0.0, ge=0, le=1)
    """The share of decisions that go to a uniformly random arm."""
    reward_window: Annotated[int, Field(ge=1, le=int(LARGEST)), Whole] = 604_800
    """Seconds after a decision in which its reward counts."""
    origins: list[Origin] = Field([], max_length=1000, fail_fast=True)
    """Web origins that may call without a key."""
    state: Literal["running", "stopped"] = "running"
    default_arm: Text | None = None
    """Served while stopped, and to sticky visitors while storage is down."""
    features: Features = {}  # noqa: RUF012
    """What a `context` may say about a visitor. A name's type never changes."""
    holdout: Holdout | None = None
    """Traffic that the policy does not choose for, against which the `lift` is measured."""
    metrics: Annotated[dict[Name, MetricSpec], Field(max_length=MOST_METRICS)] = {}  # noqa: RUF012
    """Measured beside the reward. A change can add one, or set its `min` and `max`."""
    ends_at: Time | None = None
    """When the experiment concludes by itself."""
    conclude_on_winner: bool = False
    """Whether it concludes by itself once a winner is final."""


class Configuration(Changeable):
    reward: RewardSpec = RewardSpec()
    seed: Seed = Field(default_factory=lambda: secrets.randbits(32))
    stream: Literal["per_request", "sequential"] = "per_request"
    """`sequential` carries one generator from request to request, as a notebook does."""
    exposure: Literal["select", "view"] = "select"
    """With `view`, a decision counts only once it is confirmed as seen."""
    sticky: bool = False
    """A visitor keeps their arm."""

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Configuration:
        """Unchecked, so that no rule for new input can keep stored data from opening."""
        reward = RewardSpec.model_construct(**stored["reward"])
        metrics = {n: MetricSpec.model_construct(**m) for n, m in stored.get("metrics", {}).items()}
        holdout = stored.get("holdout") and Holdout.model_construct(**stored["holdout"])
        values: dict[str, Any] = stored | {"reward": reward, "metrics": metrics, "holdout": holdout}
        values["explore"] = float(stored["explore"])
        return cls.model_construct(**values)

    def check_stream(self) -> None:
        simple = ", ".join(name for name, policy in POLICIES.items() if not policy.needs_fit)
        clashes = {
            f"policy {self.policy!r}: set policy to one of {simple}": POLICIES[
                self.policy
            ].needs_fit,
            "explore: set it to 0": self.explore > 0,
            "sticky: set it to false": self.sticky,
            "a holdout: set it to null": self.holdout is not None,
            "a seed past 4294967295: choose a smaller one": self.seed >= 2**32,
        }
        for clash, found in clashes.items():
            if found and self.stream == "sequential":
                raise invalid(f"stream: 'sequential' does not work with {clash}.")


class ExperimentSpec(Configuration):
    name: Name
    arms: list[ArmOrName] = Field(min_length=1, max_length=MOST_ARMS, fail_fast=True)


class ExperimentPatch(Changeable):
    """Only the fields that are sent change."""

    refused: ClassVar = {
        **dict.fromkeys(["name", "seed", *FIXED], IS_FIXED),
        "arms": "are changed one at a time, under /experiments/{name}/arms",
    }


def _without(names: Collection[str], value: Any) -> Any:
    return {k: v for k, v in value.items() if k not in names} if isinstance(value, dict) else value


class WholeArm(ArmPatch):
    name: Text

    @model_validator(mode="before")
    @classmethod
    def _ignoring_counts(cls, value: Any) -> Any:
        counts = {"impressions", *TALLIES, "mean", "sd", "alpha", "beta", "paused_by"}
        return _without(counts, _named(value))


class WholeExperiment(Configuration):
    """What `GET` gives, or any part of it. Counts and other read-only fields are ignored."""

    name: Name | None = None
    arms: list[WholeArm] = Field([], max_length=MOST_ARMS * 10, fail_fast=True)

    @model_validator(mode="before")
    @classmethod
    def _ignoring_results(cls, value: Any) -> Any:
        concluded = isinstance(value, dict) and value.get("state") == "concluded"
        read_only = {"created_at", "impressions", "arm_count", "conclusion"}
        return _without(read_only | {"state"} if concluded else read_only, value)


class DryRun(Spec):
    dry_run: bool = False
    """List what would change, and change nothing."""


class ConcludeCall(Spec):
    arm: Text | None = None
    """What everyone gets from now on. If left out, the best arm, or each visitor's own best."""

    @classmethod
    def from_json(cls, body: bytes | bytearray) -> Self:
        return super().from_json(body or b"{}")


class KeySpec(Spec):
    name: Text
    """What the key is for."""
    role: Role
    prefix: Name | None = None
    """Confines the key to the experiments whose names start so."""

    @model_validator(mode="after")
    def _admin_is_unconfined(self) -> Self:
        if self.role == "admin" and self.prefix is not None:
            raise ValueError("an admin key cannot have a prefix, since it could make other keys")
        return self


class ReportQuery(Spec):
    model_config = ConfigDict(extra="ignore")

    by: str | None = None
    """A feature, whose values the report then gives as `segments`."""


class Page(Spec):
    after: str = ""
    """List the names that sort after this one."""
    limit: int = Field(100, ge=1, le=1000)
    state: State | None = None
    prefix: str = ""
    """List only the names that start so."""


class ActivityQuery(Spec):
    experiment: Name | None = None
    before: int = Field(NEVER, ge=0, le=NEVER)
    """List the items whose `id` is below this one."""
    limit: int = Field(100, ge=1, le=1000)


class ExportQuery(Spec):
    since: TimeInQuery | None = None
    """The earliest `decided_at`. A bare date is the start of that day in UTC."""
    until: TimeInQuery | None = None
    """Decisions made at this time or later are left out."""
