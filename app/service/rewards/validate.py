"""Checking a reward against its experiment, as far as memory can."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from ...bandit.model import Kind
from ...clock import DAY, SKEW, to_text
from ..experiments.state import Experiment
from ..runtime.service import Service
from ..schemas.calls import RewardCall
from ..schemas.errors import invalid
from ..schemas.fields import PLACEHOLDERS, about_placeholder


class SentReward(NamedTuple):
    """A reward as it was sent, in JSON or as a row of a file."""

    decision: str | None = None
    experiment: str | None = None
    visitor: str | None = None
    value: float | None = None
    id: str | None = None
    at: int | None = None
    replace: bool = False
    metric: str | None = None
    day: int = 0  # not 0 if `at` is the end of a bare date
    blank: bool = False  # the file has a column of values, and this row's cell is empty

    @classmethod
    def from_call(cls, call: RewardCall) -> Self:
        named = call.decision, call.experiment, call.visitor
        return cls._make(
            (*named, call.value, call.id, call.at, call.replace, call.metric, 0, False)
        )


@dataclass(slots=True, eq=False)
class ValidReward:
    experiment: Experiment
    decision: int | None
    value: float | None  # None only confirms that the decision was seen
    arm: int | None = None
    visitor: int | None = None
    id: str | None = None
    at: int | None = None
    replace: bool = False
    silent: bool = False  # says only that no reward has come
    metric: int = 0  # the number of the one that it reports, or 0 for the reward itself
    in_file: bool = False
    latest: int | None = None  # the visitor's decision, if that has already been looked up

    @property
    def kind(self) -> Kind:
        return self.experiment.measures[self.metric].kind


def validate_reward(service: Service, sent: SentReward, now: int) -> ValidReward:
    token, name, visitor, value, id, at, replace, metric, day, blank = sent
    if visitor is not None and visitor.lower() in PLACEHOLDERS:
        raise invalid(f"visitor: {about_placeholder(visitor)}.")
    if id is not None and id.lower() in PLACEHOLDERS:
        raise invalid(f"id: {about_placeholder(id)}.")
    if token is not None and visitor is None:
        experiment, decision, arm = service.decision(token)
        if name is not None and name != experiment.name:
            raise invalid(f"experiment: this decision belongs to {experiment.name}. Leave it out.")
        reward = ValidReward(experiment, decision, None, arm, None, id, at, replace)
    elif token is None and name is not None and visitor is not None:
        if id is None and at is None and not blank:
            raise invalid("id: a reward by visitor needs id or at, so that a repeat counts once.")
        experiment = service.catalog.named(name)
        hashed = service.signer.visitor(experiment.id, visitor)
        reward = ValidReward(experiment, None, None, None, hashed, id, at, replace)
    else:
        raise invalid("decision: give either decision, or else experiment and visitor.")
    kind, measured = experiment.kind, experiment.name
    if metric is not None:
        reward.metric = experiment.metric_named(metric)
        kind, measured = reward.kind, f"the metric {experiment.measures[reward.metric].name}"
    if not blank:
        try:
            reward.value = kind.checked(value)
        except ValueError as error:
            raise invalid(str(error).format(measured)) from None
    elif replace or (id is not None and kind.click_value is None):
        raise invalid("value: is empty. Fill it in; for an order refunded in full, write 0.")
    else:
        reward.silent = True
    if at is not None:
        check_not_future(at, day, now)
    return reward


def validate_uploaded_reward(service: Service, sent: SentReward, now: int) -> ValidReward:
    reward = validate_reward(service, sent, now)
    if reward.at is None and (reward.replace or reward.visitor is not None) and not reward.silent:
        raise invalid(
            "at: an uploaded correction or reward by visitor needs its time, so that sending it "
            "again is safe."
        )
    return reward


def check_not_future(at: int, day: int, now: int) -> None:
    if at - (DAY if day else 0) > now + SKEW:
        raise invalid(
            f"at: {to_text(at)} is more than five minutes in the future. Check its time zone."
        )
